/* apply.c: applies a parsed statement to the tables and databases of the schema history.
 *
 * The history has all the tables of a listed database (see database.h). So a name that such a
 * database lacks is a view, a temporary table or nothing, and DDL on it changes nothing. In any
 * other database, the name may be that of a table that was never seen. */
#include "source/mysql/ddl/apply.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/alter.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/temporary.h"

struct ddl_apply_state {
    const struct mysql_ddl *parsed;
    struct history *h;
    const struct mysql_server_info *server;
    char *error;
};

static const char unseen[] = "the table may have existed before, and was never seen";

static void set_unknown(struct ddl_apply_state *state, struct table_name name, const char *why)
{
    char *reason = xasprintf("a statement on it could not be followed: %s", why);
    mysql_table_store_unknown(state->h, state->server, name, TABLE_UNKNOWN, reason);
    if (!state->error)
        state->error = xasprintf("the definition of %s.%s is not known, since %s", name.schema,
                                 name.table, reason);
    free(reason);
}

/* Makes a known table unknown. Leaves an unknown or skipped table, or an absent name, unchanged. */
static void invalidate(struct ddl_apply_state *state, struct table_name name, const char *why)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, name);
    if (t && t->def.state == TABLE_KNOWN)
        set_unknown(state, name, why);
    mysql_table_free(t);
}

static void invalidate_all(struct ddl_apply_state *state, const char *why)
{
    for (size_t i = 0; i < state->parsed->table_count; i++)
        invalidate(state, state->parsed->tables[i], why);
}

static void store_altered(struct ddl_apply_state *state, const struct mysql_ddl *p,
                          const struct mysql_table *old, struct table_name name)
{
    char *charset;
    const char *error;
    mysql_database_load(state->h, state->server, name.schema, &charset);
    struct mysql_table *t = mysql_ddl_alter_table(p, old, charset, &error);
    if (t)
        mysql_table_store(state->h, state->server, name, t);
    else
        set_unknown(state, name, error);
    mysql_table_free(t);
    free(charset);
}

static void copy_table(struct ddl_apply_state *state, struct table_name from, struct table_name to)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, from);
    bool shadowed = state->parsed->in->query->thread_specific &&
                    mysql_temporary_exists(state->parsed, state->h, from);
    if (t && t->def.state == TABLE_KNOWN && !shadowed) {
        table_inherit_ids(&t->def, &(struct table){ 0 }, NULL); /* a new table counts from 1 */
        store_altered(state, state->parsed, t, to);
    } else {
        set_unknown(state, to, "it copies a table whose definition is not known");
    }
    mysql_table_free(t);
}

static void create_table(struct ddl_apply_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    struct table_name name = p->tables[0];
    if (p->conditional && mysql_table_exists(state->h, state->server, name))
        return;
    if (p->conditional && !mysql_database_is_listed(state->h, state->server, name.schema)) {
        set_unknown(state, name, unseen);
    } else if (p->lexer.at.error) {
        set_unknown(state, name, p->lexer.at.error);
    } else if (p->table_count > 1) {
        copy_table(state, p->tables[1], name);
    } else {
        struct mysql_table *t = mysql_table_new();
        if (!p->hides_charset)
            mysql_database_load(state->h, state->server, name.schema, &t->charset);
        store_altered(state, p, t, name);
        mysql_table_free(t);
    }
}

static void rename_table(struct ddl_apply_state *state, struct table_name from,
                         struct table_name to)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, from);
    if (t) {
        mysql_table_drop(state->h, state->server, from);
        mysql_table_store(state->h, state->server, to, t);
    } else if (!mysql_database_is_listed(state->h, state->server, from.schema) &&
               !(state->parsed->conditional && mysql_table_exists(state->h, state->server, to))) {
        set_unknown(state, to, "it renames a table that was never seen");
    }
    mysql_table_free(t);
}

static void apply_clauses(struct ddl_apply_state *state, const struct mysql_ddl *p,
                          struct table_name name)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, name);
    if (t && t->def.state == TABLE_KNOWN)
        store_altered(state, p, t, name);
    mysql_table_free(t);
}

static void alter_tables(struct ddl_apply_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (p->lexer.at.error)
        invalidate(state, p->tables[0], p->lexer.at.error);
    else
        apply_clauses(state, p, p->tables[0]);
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        rename_table(state, p->tables[0], p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_FROM_PARTITION)
        copy_table(state, p->tables[0], p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION)
        mysql_table_drop(state->h, state->server, p->tables[1]);
}

static void create_database(struct ddl_apply_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (p->conditional && mysql_database_is_recorded(state->h, state->server, p->database))
        return;
    const char *charset = p->charset;
    if (!charset || strcmp(charset, "default") == 0)
        charset = mysql_server_charset(state->server, p->in->query->server_collation);
    mysql_database_erase(state->h, state->server, p->database);
    mysql_database_store(state->h, state->server, p->database, p->lexer.at.error ? NULL : charset);
}

static void alter_database(struct ddl_apply_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (!(p->charset || p->lexer.at.error) ||
        !mysql_database_is_listed(state->h, state->server, p->database))
        return;
    /* Servers differ on what DEFAULT means here. */
    bool known = !p->lexer.at.error && mysql_charset_max_bytes(p->charset) > 0;
    mysql_database_store(state->h, state->server, p->database, known ? p->charset : NULL);
}

/* DROP SEQUENCE IF EXISTS is logged even if it skipped an ordinary table of that name. */
static void drop_table(struct ddl_apply_state *state, struct table_name name)
{
    struct mysql_table *t =
        state->parsed->drops_sequences ? mysql_table_load(state->h, state->server, name) : NULL;
    if (!t || t->def.state != TABLE_KNOWN || mysql_table_column(t, "next_not_cached_value"))
        mysql_table_drop(state->h, state->server, name);
    mysql_table_free(t);
}

static void change_tables(struct ddl_apply_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    for (size_t i = 0; i < p->table_count; i++) {
        if (p->verb == MYSQL_DDL_DROP)
            drop_table(state, p->tables[i]);
        else if (p->verb == MYSQL_DDL_OPTIMIZE)
            apply_clauses(state, p, p->tables[i]);
        else if (i % 2 == 1)
            rename_table(state, p->tables[i - 1], p->tables[i]);
    }
}

char *mysql_ddl_apply(const struct mysql_ddl *p, struct history *h)
{
    struct ddl_apply_state state = { p, h, p->in->server, NULL };
    switch (p->verb) {
    case MYSQL_DDL_NONE:
        break;
    case MYSQL_DDL_CREATE:
        create_table(&state);
        break;
    case MYSQL_DDL_ALTER:
        alter_tables(&state);
        break;
    case MYSQL_DDL_RENAME:
    case MYSQL_DDL_DROP:
    case MYSQL_DDL_OPTIMIZE:
    case MYSQL_DDL_UNPARSED:
        if (p->lexer.at.error)
            invalidate_all(&state, p->lexer.at.error);
        else
            change_tables(&state);
        break;
    case MYSQL_DDL_CREATE_DATABASE:
        create_database(&state);
        break;
    case MYSQL_DDL_ALTER_DATABASE:
        alter_database(&state);
        break;
    case MYSQL_DDL_DROP_DATABASE:
        mysql_database_erase(h, state.server, p->database);
        break;
    }
    return state.error;
}
