#include "db/db.h"

#include <assert.h>
#include <strings.h>

#include "protocol/alloc.h"
#include "schema/value.h"

enum {
    TUPLE_HEAD_BYTES = 5
};

size_t tuple_begin(struct buf *tuple)
{
    buf_reserve(tuple, TUPLE_HEAD_BYTES);
    return tuple->size += TUPLE_HEAD_BYTES;
}

void tuple_end(struct buf *tuple, size_t data_start, enum db_value_form form)
{
    uint8_t *head = tuple->data + data_start - TUPLE_HEAD_BYTES;
    size_t size = tuple->size - data_start;
    head[0] = (uint8_t)form;
    for (int i = TUPLE_HEAD_BYTES - 1; i > 0; i--, size >>= 8)
        head[i] = (uint8_t)size;
}

void tuple_add(struct buf *tuple, struct db_value value)
{
    size_t data_start = tuple_begin(tuple);
    buf_add_span(tuple, value.data);
    tuple_end(tuple, data_start, value.form);
}

struct db_value tuple_take(struct span *tuple)
{
    assert(tuple->size >= TUPLE_HEAD_BYTES);
    const uint8_t *head = tuple->data;
    size_t size = 0;
    for (int i = 1; i < TUPLE_HEAD_BYTES; i++)
        size = size << 8 | head[i];
    assert(size <= tuple->size - TUPLE_HEAD_BYTES);
    *tuple = (struct span){ head + TUPLE_HEAD_BYTES + size, tuple->size - TUPLE_HEAD_BYTES - size };
    return (struct db_value){ (enum db_value_form)head[0], { head + TUPLE_HEAD_BYTES, size } };
}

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
