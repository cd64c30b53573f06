/* apply.c: the history after a statement.
 *
 * A name that a listed database lacks is no table: it is a view, a temporary table, or nothing.
 * DDL on it changes nothing. In any other database it may be a table that was never seen. */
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

static void lose(struct ddl_apply_state *w, struct table_name name, const char *why)
{
    char *reason = xasprintf("a statement on it could not be followed: %s", why);
    mysql_table_store_unknown(w->h, w->server, name, TABLE_UNKNOWN, reason);
    if (!w->error)
        w->error = xasprintf("the structure of %s.%s is not known, since %s", name.schema,
                             name.table, reason);
    free(reason);
}

/* Leaves a table that is unknown or skipped already as it is, and a name that is no table. */
static void doubt(struct ddl_apply_state *w, struct table_name name, const char *why)
{
    struct mysql_table *t = mysql_table_load(w->h, w->server, name);
    if (t && t->def.state == TABLE_KNOWN)
        lose(w, name, why);
    mysql_table_free(t);
}

static void doubt_all(struct ddl_apply_state *w, const char *why)
{
    for (size_t i = 0; i < w->parsed->table_count; i++)
        doubt(w, w->parsed->tables[i], why);
}

static void store_altered(struct ddl_apply_state *w, const struct mysql_ddl *p,
                          const struct mysql_table *old, struct table_name name)
{
    char *charset;
    const char *error;
    mysql_database_load(w->h, w->server, name.schema, &charset);
    struct mysql_table *t = mysql_ddl_alter_table(p, old, charset, &error);
    if (t)
        mysql_table_store(w->h, w->server, name, t);
    else
        lose(w, name, error);
    mysql_table_free(t);
    free(charset);
}

static void copy_table(struct ddl_apply_state *w, struct table_name from, struct table_name to)
{
    struct mysql_table *t = mysql_table_load(w->h, w->server, from);
    bool hidden =
        w->parsed->in->query->thread_specific && mysql_temporary_exists(w->parsed, w->h, from);
    if (t && t->def.state == TABLE_KNOWN && !hidden) {
        table_inherit_ids(&t->def, &(struct table){ 0 }, NULL); /* a new table counts from 1 */
        store_altered(w, w->parsed, t, to);
    } else {
        lose(w, to, "it copies a table whose structure is not known");
    }
    mysql_table_free(t);
}

static void create_table(struct ddl_apply_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    struct table_name name = p->tables[0];
    if (p->conditional && mysql_table_exists(w->h, w->server, name))
        return;
    if (p->conditional && !mysql_database_is_listed(w->h, w->server, name.schema)) {
        lose(w, name, unseen);
    } else if (p->lexer.at.error) {
        lose(w, name, p->lexer.at.error);
    } else if (p->table_count > 1) {
        copy_table(w, p->tables[1], name);
    } else {
        struct mysql_table *t = mysql_table_new();
        if (!p->hides_charset)
            mysql_database_load(w->h, w->server, name.schema, &t->charset);
        store_altered(w, p, t, name);
        mysql_table_free(t);
    }
}

static void rename_table(struct ddl_apply_state *w, struct table_name from, struct table_name to)
{
    struct mysql_table *t = mysql_table_load(w->h, w->server, from);
    if (t) {
        mysql_table_drop(w->h, w->server, from);
        mysql_table_store(w->h, w->server, to, t);
    } else if (!mysql_database_is_listed(w->h, w->server, from.schema) &&
               !(w->parsed->conditional && mysql_table_exists(w->h, w->server, to))) {
        lose(w, to, "it renames a table that was never seen");
    }
    mysql_table_free(t);
}

static void reshape_table(struct ddl_apply_state *w, const struct mysql_ddl *p,
                          struct table_name name)
{
    struct mysql_table *t = mysql_table_load(w->h, w->server, name);
    if (t && t->def.state == TABLE_KNOWN)
        store_altered(w, p, t, name);
    mysql_table_free(t);
}

static void alter_tables(struct ddl_apply_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    if (p->lexer.at.error)
        doubt(w, p->tables[0], p->lexer.at.error);
    else
        reshape_table(w, p, p->tables[0]);
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        rename_table(w, p->tables[0], p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_FROM_PARTITION)
        copy_table(w, p->tables[0], p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION)
        mysql_table_drop(w->h, w->server, p->tables[1]);
}

static void create_database(struct ddl_apply_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    if (p->conditional && mysql_database_is_recorded(w->h, w->server, p->database))
        return;
    const char *charset = p->charset;
    if (!charset || strcmp(charset, "default") == 0)
        charset = mysql_server_charset(w->server, p->in->query->server_collation);
    mysql_database_erase(w->h, w->server, p->database);
    mysql_database_store(w->h, w->server, p->database, p->lexer.at.error ? NULL : charset);
}

static void alter_database(struct ddl_apply_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    if (!(p->charset || p->lexer.at.error) ||
        !mysql_database_is_listed(w->h, w->server, p->database))
        return;
    /* Servers differ on what DEFAULT means here. */
    bool known = !p->lexer.at.error && mysql_charset_max_bytes(p->charset) > 0;
    mysql_database_store(w->h, w->server, p->database, known ? p->charset : NULL);
}

/* DROP SEQUENCE IF EXISTS is logged also when it has passed over an ordinary table. */
static void drop_table(struct ddl_apply_state *w, struct table_name name)
{
    struct mysql_table *t =
        w->parsed->drops_sequences ? mysql_table_load(w->h, w->server, name) : NULL;
    if (!t || t->def.state != TABLE_KNOWN || mysql_table_column(t, "next_not_cached_value"))
        mysql_table_drop(w->h, w->server, name);
    mysql_table_free(t);
}

static void change_tables(struct ddl_apply_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    for (size_t i = 0; i < p->table_count; i++) {
        if (p->verb == MYSQL_DDL_DROP)
            drop_table(w, p->tables[i]);
        else if (p->verb == MYSQL_DDL_OPTIMIZE)
            reshape_table(w, p, p->tables[i]);
        else if (i % 2 == 1)
            rename_table(w, p->tables[i - 1], p->tables[i]);
    }
}

char *mysql_ddl_apply(const struct mysql_ddl *p, struct history *h)
{
    struct ddl_apply_state w = { p, h, p->in->server, NULL };
    switch (p->verb) {
    case MYSQL_DDL_NONE:
        break;
    case MYSQL_DDL_CREATE:
        create_table(&w);
        break;
    case MYSQL_DDL_ALTER:
        alter_tables(&w);
        break;
    case MYSQL_DDL_RENAME:
    case MYSQL_DDL_DROP:
    case MYSQL_DDL_OPTIMIZE:
    case MYSQL_DDL_UNPARSED:
        if (p->lexer.at.error)
            doubt_all(&w, p->lexer.at.error);
        else
            change_tables(&w);
        break;
    case MYSQL_DDL_CREATE_DATABASE:
        create_database(&w);
        break;
    case MYSQL_DDL_ALTER_DATABASE:
        alter_database(&w);
        break;
    case MYSQL_DDL_DROP_DATABASE:
        mysql_database_erase(h, w.server, p->database);
        break;
    }
    return w.error;
}
