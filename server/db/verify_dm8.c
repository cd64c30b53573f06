/* DM8 as a source: its tables as the reader's catalog has them, and its rows through ODBC. */
#include <stdlib.h>
#include <strings.h>

#include "db/dialect.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/table_list.h"

struct verify_dm8_table {
    const struct dm8_table *table;
    bool wanted;
    uint64_t estimate;
};

struct verify_dm8_conn {
    struct db_conn side;
    struct cancel *cancel;
    struct dm8_session server;
    struct map tables;  /* see dm8_catalog_read */
    struct map members; /* see name_key */
    struct buf key;
};

struct verify_dm8_fetch {
    const struct db_query *query;
    db_visit *visit;
    void *arg;
    struct db_value *cells;
    bool refused; /* by visit */
};

static bool take_row(void *arg, const struct odbc_value *row, struct error *err)
{
    struct verify_dm8_fetch *f = arg;
    for (size_t i = 0; i < f->query->count; i++) {
        enum db_value_form form = db_kind_form(f->query->columns[i]->kind);
        f->cells[i] = (struct db_value){ row[i].null ? DB_VALUE_NULL : form, row[i].text };
    }
    f->refused = !f->visit(f->arg, f->cells, err);
    return !f->refused;
}

static void classify_failure(struct verify_dm8_conn *d, struct error *err)
{
    d->side.type_error = strncmp(odbc_conn_state(d->server.conn), "22", 2) == 0;
    if (odbc_conn_timed_out(d->server.conn))
        error_hint(err, "If the database is only slow, raise --timeout.");
    err->transient = !dm8_session_alive(&d->server);
}

static bool query(struct db_conn *s, struct db_query *q, db_visit *visit, void *arg,
                  struct error *err)
{
    struct verify_dm8_conn *d = (struct verify_dm8_conn *)s;
    struct buf parameters = { 0 };
    enum odbc_column *columns = xcalloc(q->count + 1, sizeof *columns);
    for (size_t i = 0; visit && i < q->count; i++)
        columns[i] = db_kind_is_bytes(q->columns[i]->kind) ? ODBC_BYTES : ODBC_TEXT;
    for (struct span rest = buf_span(&q->parameters); rest.size > 0;) {
        struct db_value c = tuple_take(&rest);
        struct odbc_param parameter = { c.data, c.form == DB_VALUE_BYTES ? ODBC_AS_BYTES
                                                                         : ODBC_AS_VARCHAR };
        buf_add(&parameters, &parameter, sizeof parameter);
    }
    struct odbc_query query = { .sql = buf_text(&q->sql),
                                .columns = columns,
                                .parameters = (const void *)parameters.data,
                                .parameter_count = parameters.size / sizeof *query.parameters };
    struct verify_dm8_fetch f = { q, visit, arg, xcalloc(q->count + 1, sizeof *f.cells), false };
    bool good = odbc_conn_query(d->server.conn, &query, take_row, &f, err);
    s->type_error = false;
    if (!good && !f.refused)
        classify_failure(d, err);
    free(f.cells);
    free(columns);
    buf_free(&parameters);
    return good;
}

/* JDBC's other type numbers are ODBC's. */
static enum db_kind kind_of(const struct column *c)
{
    return c->type.sql_type == JDBC_BLOB              ? DB_KIND_BYTES
           : c->type.sql_type == JDBC_ZONED_TIME      ? DB_KIND_TIME
           : c->type.sql_type == JDBC_ZONED_TIMESTAMP ? DB_KIND_INSTANT
                                                      : dialect_kind(c->type.sql_type);
}

/* Sizes are read from a type such as BINARY(16), DECIMAL(10,2) or TIMESTAMP(6). */
static void add_column(struct verify_table *column_types, const struct column *from)
{
    struct verify_column *c = verify_table_add_column(column_types, from->name, kind_of(from));
    const char *open = strchr(from->type.text, '('), *comma = strchr(from->type.text, ',');
    c->size = open ? (unsigned)strtoul(open + 1, NULL, 10) : 0;
    c->scale = comma                       ? (unsigned)strtoul(comma + 1, NULL, 10)
               : c->kind == DB_KIND_NUMBER ? 0
                                           : c->size;
    c->has_time = strcasecmp(from->type.text, "DATE") != 0;
    c->not_null = from->key;
    if (from->key)
        verify_table_add_key(column_types, c);
}

static struct span name_key(struct verify_dm8_conn *d, const char *schema, const char *name)
{
    d->key.size = 0;
    buf_add(&d->key, schema, strlen(schema) + 1);
    buf_add_text(&d->key, name);
    return buf_span(&d->key);
}

static bool describe(struct db_conn *s, struct verify_table *column_types, struct error *err)
{
    struct verify_dm8_conn *d = (struct verify_dm8_conn *)s;
    const struct verify_dm8_table *m =
        map_get(&d->members, name_key(d, column_types->schema, column_types->name));
    for (size_t i = 0; i < m->table->def.column_count; i++)
        add_column(column_types, &m->table->def.columns[i]);
    column_types->estimate = m->estimate;
    return m->table->def.state == TABLE_KNOWN || error_set(err, "%s", m->table->def.unknown_reason);
}

static bool list(struct db_conn *s, db_visit_name *visit, void *arg, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&((struct verify_dm8_conn *)s)->members, &w);) {
        const struct verify_dm8_table *m = w.value;
        if (m->wanted &&
            !visit(arg, (struct table_name){ m->table->def.schema, m->table->def.name }, err))
            return false;
    }
    return true;
}

static void end(struct db_conn *s)
{
    struct verify_dm8_conn *d = (struct verify_dm8_conn *)s;
    dm8_session_close(&d->server);
    cancel_free(d->cancel);
    map_clear(&d->members, free);
    map_clear(&d->tables, dm8_table_free);
    buf_free(&d->key);
    free(d);
}

static void note_member(void *side, const struct listed_table *listed)
{
    struct verify_dm8_conn *d = side;
    struct verify_dm8_table *m =
        map_get(&d->members, name_key(d, listed->name.schema, listed->name.table));
    if (m)
        *m = (struct verify_dm8_table){ m->table, !listed->system, listed->estimate };
}

/* The catalog also has partitions and the server's own tables, which the roster tells apart. */
static bool read_catalog(struct verify_dm8_conn *d, const struct filter *filter, struct error *err)
{
    bool good = dm8_catalog_read(&d->server, 0, &d->tables, err);
    for (struct map_walk w = { 0 }; map_next(&d->tables, &w);) {
        struct verify_dm8_table *m = xcalloc(1, sizeof *m);
        m->table = w.value;
        free(map_put(&d->members, name_key(d, m->table->def.schema, m->table->def.name), m));
    }
    return good && dm8_list_tables(&d->server, filter, note_member, d, err);
}

struct db_conn *db_open_dm8(const struct instance_settings *settings, const struct filter *filter,
                            int64_t timeout_seconds, struct error *err)
{
    static const struct db_ops ops = { query, describe, list, end, NULL };
    struct verify_dm8_conn *d = xmalloc(sizeof *d);
    *d = (struct verify_dm8_conn){ .side = { .ops = &ops, .dialect = DIALECT_DM8, .quote = '"' },
                                   .cancel = cancel_new() };
    if (!dm8_session_open(&d->server, settings, d->cancel, err) ||
        !dm8_preflight_encoding(&d->server, err) || !read_catalog(d, filter, err)) {
        end(&d->side);
        return NULL;
    }
    odbc_conn_set_limits(d->server.conn, d->cancel, timeout_seconds);
    return &d->side;
}
