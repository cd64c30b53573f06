/* apply.c: the history after a statement.
 *
 * A name that a listed database lacks is no table: it is a view, a temporary table, or nothing.
 * DDL on it changes nothing. In any other database it may be a table that was never seen. */
#include "source/mysql/ddl/apply.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/alter.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/temporary.h"

struct work {
    const struct parsed *parsed;
    struct history *h;
    const struct server *server;
    char *trouble;
};

static const char unseen[] = "the table may have existed before, and was never seen";

static void lose(struct work *w, struct table_name name, const char *why)
{
    char *reason = xasprintf("a statement on it could not be followed: %s", why);
    table_store_unknown(w->h, w->server, name, TABLE_UNKNOWN, reason);
    if (!w->trouble)
        w->trouble = xasprintf("the structure of %s.%s is not known, since %s", name.schema,
                               name.table, reason);
    free(reason);
}

/* Leaves a table that is unknown or skipped already as it is, and a name that is no table. */
static void doubt(struct work *w, struct table_name name, const char *why)
{
    struct table *t = table_load(w->h, w->server, name);
    if (t && t->state == TABLE_KNOWN)
        lose(w, name, why);
    table_free(t);
}

static void doubt_all(struct work *w, const char *why)
{
    for (size_t i = 0; i < w->parsed->table_count; i++)
        doubt(w, w->parsed->tables[i], why);
}

static void store_altered(struct work *w, const struct parsed *p, const struct table *old,
                          struct table_name name)
{
    char *charset;
    const char *trouble;
    database_load(w->h, w->server, name.schema, &charset);
    struct table *t = alter_table(p, old, charset, &trouble);
    if (t)
        table_store(w->h, w->server, name, t);
    else
        lose(w, name, trouble);
    table_free(t);
    free(charset);
}

static void copy_table(struct work *w, struct table_name from, struct table_name to)
{
    struct table *t = table_load(w->h, w->server, from);
    bool hidden = w->parsed->in->query->thread_specific && temporary_exists(w->parsed, w->h, from);
    if (t && t->state == TABLE_KNOWN && !hidden)
        store_altered(w, w->parsed, t, to);
    else
        lose(w, to, "it copies a table whose structure is not known");
    table_free(t);
}

static void create_table(struct work *w)
{
    const struct parsed *p = w->parsed;
    struct table_name name = p->tables[0];
    if (p->conditional && table_exists(w->h, w->server, name))
        return;
    if (p->conditional && !database_is_listed(w->h, w->server, name.schema)) {
        lose(w, name, unseen);
    } else if (p->lexer.at.trouble) {
        lose(w, name, p->lexer.at.trouble);
    } else if (p->table_count > 1) {
        copy_table(w, p->tables[1], name);
    } else {
        struct table *t = table_new();
        if (!p->hides_charset)
            database_load(w->h, w->server, name.schema, &t->charset);
        store_altered(w, p, t, name);
        table_free(t);
    }
}

static void rename_table(struct work *w, struct table_name from, struct table_name to)
{
    struct table *t = table_load(w->h, w->server, from);
    if (t) {
        table_drop(w->h, w->server, from);
        table_store(w->h, w->server, to, t);
    } else if (!database_is_listed(w->h, w->server, from.schema) &&
               !(w->parsed->conditional && table_exists(w->h, w->server, to))) {
        lose(w, to, "it renames a table that was never seen");
    }
    table_free(t);
}

static void reshape_table(struct work *w, const struct parsed *p, struct table_name name)
{
    struct table *t = table_load(w->h, w->server, name);
    if (t && t->state == TABLE_KNOWN)
        store_altered(w, p, t, name);
    table_free(t);
}

static void alter_tables(struct work *w)
{
    const struct parsed *p = w->parsed;
    if (p->lexer.at.trouble)
        doubt(w, p->tables[0], p->lexer.at.trouble);
    else
        reshape_table(w, p, p->tables[0]);
    if (p->second == SECOND_NEW_NAME)
        rename_table(w, p->tables[0], p->tables[1]);
    else if (p->second == SECOND_FROM_PARTITION)
        copy_table(w, p->tables[0], p->tables[1]);
    else if (p->second == SECOND_TO_PARTITION)
        table_drop(w->h, w->server, p->tables[1]);
}

static void create_database(struct work *w)
{
    const struct parsed *p = w->parsed;
    if (p->conditional && database_is_recorded(w->h, w->server, p->database))
        return;
    const char *charset = p->charset;
    if (!charset || strcmp(charset, "default") == 0)
        charset = server_charset(w->server, p->in->query->server_collation);
    database_erase(w->h, w->server, p->database);
    database_store(w->h, w->server, p->database, p->lexer.at.trouble ? NULL : charset);
}

static void alter_database(struct work *w)
{
    const struct parsed *p = w->parsed;
    if (!(p->charset || p->lexer.at.trouble) || !database_is_listed(w->h, w->server, p->database))
        return;
    /* Servers differ on what DEFAULT means here. */
    bool known = !p->lexer.at.trouble && encoding_width(p->charset) > 0;
    database_store(w->h, w->server, p->database, known ? p->charset : NULL);
}

/* DROP SEQUENCE IF EXISTS is logged also when it has passed over an ordinary table. */
static void drop_table(struct work *w, struct table_name name)
{
    struct table *t = w->parsed->drops_sequences ? table_load(w->h, w->server, name) : NULL;
    if (!t || t->state != TABLE_KNOWN || table_column(t, "next_not_cached_value"))
        table_drop(w->h, w->server, name);
    table_free(t);
}

static void change_tables(struct work *w)
{
    const struct parsed *p = w->parsed;
    for (size_t i = 0; i < p->table_count; i++) {
        if (p->verb == VERB_DROP)
            drop_table(w, p->tables[i]);
        else if (p->verb == VERB_OPTIMIZE)
            reshape_table(w, p, p->tables[i]);
        else if (i % 2 == 1)
            rename_table(w, p->tables[i - 1], p->tables[i]);
    }
}

char *apply_forward(const struct parsed *p, struct history *h)
{
    struct work w = { p, h, p->in->server, NULL };
    switch (p->verb) {
    case VERB_NONE:
        break;
    case VERB_CREATE:
        create_table(&w);
        break;
    case VERB_ALTER:
        alter_tables(&w);
        break;
    case VERB_RENAME:
    case VERB_DROP:
    case VERB_OPTIMIZE:
    case VERB_OBSCURE:
        if (p->lexer.at.trouble)
            doubt_all(&w, p->lexer.at.trouble);
        else
            change_tables(&w);
        break;
    case VERB_CREATE_DATABASE:
        create_database(&w);
        break;
    case VERB_ALTER_DATABASE:
        alter_database(&w);
        break;
    case VERB_DROP_DATABASE:
        database_erase(h, w.server, p->database);
        break;
    }
    return w.trouble;
}
