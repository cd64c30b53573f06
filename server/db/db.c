#include "db/db.h"

#include <strings.h>

#include "protocol/alloc.h"
#include "schema/value.h"

void db_close(struct db_conn *conn)
{
    if (conn)
        conn->ops->close(conn);
}

bool db_run(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
            struct error *err)
{
    bool good = conn->ops->query(conn, query, visit, arg, err);
    buf_free(&query->sql);
    buf_free(&query->parameters);
    return good;
}

struct db_table db_table_named(const char *schema, const char *name)
{
    return (struct db_table){ .def = { .schema = xstrdup(schema), .name = xstrdup(name) } };
}

void db_table_clear(struct db_table *t)
{
    table_clear(&t->def);
    db_key_clear(&t->key);
    *t = (struct db_table){ 0 };
}

static bool equal_ignoring_case(const char *a, const char *b)
{
    return strcasecmp(a, b) == 0;
}

const struct column *db_table_column(const struct db_table *t, const char *name)
{
    const struct column *c = table_find_column(&t->def, name, NULL);
    return c ? c : table_find_column(&t->def, name, equal_ignoring_case);
}

enum db_value_form db_value_form(const struct type *type)
{
    if (value_domain(type) == DOMAIN_BYTES)
        return DB_VALUE_BYTES;
    return value_is_numeric(type) ? DB_VALUE_NUMBER : DB_VALUE_TEXT;
}

bool db_is_collated(const struct column *c)
{
    return c->type.charset && c->type.collation && !type_has_labels(&c->type);
}

const struct mysql_charset *db_actual_charset(const struct db_conn *conn, const struct column *c)
{
    if (conn->latin1 && c->type.charset && strcmp(c->type.charset, "latin1") == 0)
        return conn->latin1;
    return NULL;
}

struct span db_actual_text(const struct db_conn *conn, const struct column *c, struct span read,
                           struct buf *scratch)
{
    const struct mysql_charset *actual = db_actual_charset(conn, c);
    return actual ? mysql_charset_reinterpret(actual, read, scratch) : read;
}
