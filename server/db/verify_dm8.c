/* DM8 as a source: its tables as the reader's catalog has them, and its rows through ODBC. */
#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/table_list.h"
#include "db/dialect.h"

enum {
    JDBC_BLOB = 2004,
    JDBC_ZONED_TIME = 2013,
    JDBC_ZONED_TIMESTAMP = 2014,
};

struct member {
    const struct dm8_table *table;
    bool wanted;
    uint64_t estimate;
};

struct dm8_side {
    struct side side;
    struct stop *stop;
    struct dm8_server server;
    struct map tables;  /* see dm8_catalog_read */
    struct map members; /* see name_key */
    struct buf key;
};

struct fetch {
    const struct side_query *query;
    side_visit *visit;
    void *arg;
    struct cell *cells;
    bool refused; /* by visit */
};

static bool take_row(void *arg, const struct dm8_cell *row, struct error *err)
{
    struct fetch *f = arg;
    for (size_t i = 0; i < f->query->count; i++) {
        enum cell_form form = kind_form(f->query->columns[i]->kind);
        f->cells[i] = (struct cell){ row[i].null ? CELL_NULL : form, row[i].text };
    }
    f->refused = !f->visit(f->arg, f->cells, err);
    return !f->refused;
}

static void classify_failure(struct dm8_side *d, struct error *err)
{
    d->side.misfit = strncmp(dm8_link_state(d->server.link), "22", 2) == 0;
    if (dm8_link_timed_out(d->server.link))
        error_hint(err, "If the database is only slow, raise --timeout.");
    err->transient = !dm8_server_answers(&d->server);
}

static bool query(struct side *s, struct side_query *q, side_visit *visit, void *arg,
                  struct error *err)
{
    struct dm8_side *d = (struct dm8_side *)s;
    struct buf shape = { 0 }, parameters = { 0 };
    for (size_t i = 0; visit && i < q->count; i++)
        buf_add_byte(&shape, kind_is_bytes(q->columns[i]->kind) ? 'b' : 't');
    for (struct span rest = buf_span(&q->parameters); rest.size > 0;) {
        struct cell c = tuple_take(&rest);
        struct dm8_parameter parameter = { c.data,
                                           c.form == CELL_BYTES ? DM8_AS_BYTES : DM8_AS_VARCHAR };
        buf_add(&parameters, &parameter, sizeof parameter);
    }
    struct dm8_query query = { .sql = buf_text(&q->sql),
                               .shape = buf_text(&shape),
                               .parameters = (const void *)parameters.data,
                               .parameter_count = parameters.size / sizeof *query.parameters };
    struct fetch f = { q, visit, arg, xcalloc(q->count + 1, sizeof *f.cells), false };
    bool good = dm8_link_query(d->server.link, &query, take_row, &f, err);
    s->misfit = false;
    if (!good && !f.refused)
        classify_failure(d, err);
    free(f.cells);
    buf_free(&shape);
    buf_free(&parameters);
    return good;
}

/* JDBC's other type numbers are ODBC's. */
static enum kind kind_of(const struct dm8_column *c)
{
    return c->sql_type == JDBC_BLOB              ? KIND_BYTES
           : c->sql_type == JDBC_ZONED_TIME      ? KIND_TIME
           : c->sql_type == JDBC_ZONED_TIMESTAMP ? KIND_INSTANT
                                                 : dialect_kind(c->sql_type);
}

/* Sizes are read from a type such as BINARY(16), DECIMAL(10,2) or TIMESTAMP(6). */
static void add_column(struct shape *shape, const struct dm8_column *from)
{
    struct shape_column *c = shape_add(shape, from->name, kind_of(from));
    const char *open = strchr(from->type, '('), *comma = strchr(from->type, ',');
    c->size = open ? (unsigned)strtoul(open + 1, NULL, 10) : 0;
    c->scale = comma                    ? (unsigned)strtoul(comma + 1, NULL, 10)
               : c->kind == KIND_NUMBER ? 0
                                        : c->size;
    c->has_time = strcasecmp(from->type, "DATE") != 0;
    c->not_null = from->key;
    if (from->key)
        shape_add_key(shape, c);
}

static struct span name_key(struct dm8_side *d, const char *schema, const char *name)
{
    d->key.size = 0;
    buf_add(&d->key, schema, strlen(schema) + 1);
    buf_add_text(&d->key, name);
    return buf_span(&d->key);
}

static bool describe(struct side *s, struct shape *shape, struct error *err)
{
    struct dm8_side *d = (struct dm8_side *)s;
    const struct member *m = map_get(&d->members, name_key(d, shape->schema, shape->name));
    for (size_t i = 0; i < m->table->count; i++)
        add_column(shape, &m->table->columns[i]);
    shape->estimate = m->estimate;
    return m->table->state == DM8_KNOWN || error_set(err, "%s", m->table->doubt);
}

static bool list(struct side *s, side_visit_name *visit, void *arg, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&((struct dm8_side *)s)->members, &w);) {
        const struct member *m = w.value;
        if (m->wanted && !visit(arg, (struct table_name){ m->table->schema, m->table->name }, err))
            return false;
    }
    return true;
}

static void end(struct side *s)
{
    struct dm8_side *d = (struct dm8_side *)s;
    dm8_server_close(&d->server);
    stop_free(d->stop);
    map_clear(&d->members, free);
    map_clear(&d->tables, dm8_table_free);
    buf_free(&d->key);
    free(d);
}

static void note_member(void *side, const struct scan_listed *listed)
{
    struct dm8_side *d = side;
    struct member *m = map_get(&d->members, name_key(d, listed->name.schema, listed->name.table));
    if (m)
        *m = (struct member){ m->table, !listed->system, listed->estimate };
}

/* The catalog also has partitions and the server's own tables, which the roster tells apart. */
static bool read_catalog(struct dm8_side *d, const struct filter *filter, struct error *err)
{
    bool good = dm8_catalog_read(&d->server, 0, &d->tables, err);
    for (struct map_walk w = { 0 }; map_next(&d->tables, &w);) {
        struct member *m = xcalloc(1, sizeof *m);
        m->table = w.value;
        free(map_put(&d->members, name_key(d, m->table->schema, m->table->name), m));
    }
    return good && dm8_roster_list(&d->server, filter, note_member, d, err);
}

struct side *side_open_dm8(const struct instance_settings *settings, const struct filter *filter,
                           int64_t timeout_seconds, struct error *err)
{
    static const struct side_ops ops = { query, describe, list, end, NULL };
    struct dm8_side *d = xmalloc(sizeof *d);
    *d = (struct dm8_side){ .side = { .ops = &ops, .dialect = DIALECT_DM8, .quote = '"' },
                            .stop = stop_new() };
    if (!dm8_server_open(&d->server, settings, d->stop, err) ||
        !dm8_check_encoding(&d->server, err) || !read_catalog(d, filter, err)) {
        end(&d->side);
        return NULL;
    }
    dm8_link_set_limits(d->server.link, d->stop, timeout_seconds);
    return &d->side;
}
