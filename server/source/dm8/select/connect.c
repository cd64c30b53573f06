#include "source/dm8/select/connect.h"

#include <stdlib.h>

#include "db/odbc.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/select.h"
#include "source/dm8/select/table_list.h"

struct dm8_db_table {
    const struct dm8_table *table;
    bool listed; /* the table is neither a partition nor the server's own */
    uint64_t estimate;
};

struct dm8_db {
    struct db_odbc db;
    struct dm8_session session;
    struct map tables;  /* see dm8_catalog_read */
    struct map by_name; /* name_key -> struct dm8_db_table */
    struct buf key;
};

static struct span name_key(struct dm8_db *d, const char *schema, const char *name)
{
    d->key.size = 0;
    buf_add(&d->key, schema, strlen(schema) + 1);
    buf_add_text(&d->key, name);
    return buf_span(&d->key);
}

/* Returns the type of the text that SELECT gives for a column of this type. The session's time zone
 * is not known to be UTC, a FLOAT(24) is printed as any other FLOAT, and JSON is printed as it was
 * stored. */
static enum type_kind selected_kind(const struct type *type)
{
    if (type->kind == TYPE_TIMESTAMP)
        return TYPE_DATETIME;
    if (type->sql_type == JDBC_FLOAT)
        return TYPE_DOUBLE;
    return type->kind == TYPE_JSON ? TYPE_TEXT : type->kind;
}

static bool describe(struct db_conn *conn, struct db_table *table, struct error *err)
{
    struct dm8_db *d = (struct dm8_db *)conn;
    const struct dm8_db_table *found =
        map_get(&d->by_name, name_key(d, table->def.schema, table->def.name));
    if (found->table->def.state != TABLE_KNOWN)
        return error_set(err, "%s", found->table->def.unknown_reason);
    struct dm8_table *t = dm8_table_copy(found->table);
    for (struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        c->type.kind = selected_kind(&c->type);
        c->nullable = true;
    }
    bool good = dm8_choose_key(&d->session, t, &(struct db_key_needs){ 0 }, &table->key, err);
    if (!good)
        err->transient = !dm8_session_alive(&d->session);
    /* table keeps its own schema and name, since the caller may hold pointers to them. */
    struct table described = t->def;
    described.schema = table->def.schema;
    described.name = table->def.name;
    t->def = (struct table){ .schema = t->def.schema, .name = t->def.name };
    table->def = described;
    table->estimate = found->estimate;
    dm8_table_free(t);
    return good;
}

static bool list(struct db_conn *conn, db_visit_name *visit, void *arg, struct error *err)
{
    for (struct map_walk w = { 0 }; map_next(&((struct dm8_db *)conn)->by_name, &w);) {
        const struct dm8_db_table *t = w.value;
        struct table_name name = { t->table->def.schema, t->table->def.name };
        if (t->listed && !visit(arg, name, err))
            return false;
    }
    return true;
}

static void close_conn(struct db_conn *conn)
{
    struct dm8_db *d = (struct dm8_db *)conn;
    dm8_session_close(&d->session);
    cancel_free(d->db.cancel);
    map_clear(&d->by_name, free);
    map_clear(&d->tables, dm8_table_free);
    buf_free(&d->key);
    free(d);
}

static void on_listed_table(void *db, const struct listed_table *listed)
{
    struct dm8_db *d = db;
    struct dm8_db_table *t =
        map_get(&d->by_name, name_key(d, listed->name.schema, listed->name.table));
    if (t) {
        t->listed = !listed->system;
        t->estimate = listed->estimate;
    }
}

/* The catalog also has partitions and the server's own tables, which dm8_list_tables tells apart.
 */
static bool read_catalog(struct dm8_db *d, const struct filter *filter, struct error *err)
{
    if (!dm8_catalog_read(&d->session, 0, &d->tables, err))
        return false;
    for (struct map_walk w = { 0 }; map_next(&d->tables, &w);) {
        struct dm8_db_table *t = xcalloc(1, sizeof *t);
        t->table = w.value;
        free(map_put(&d->by_name, name_key(d, t->table->def.schema, t->table->def.name), t));
    }
    return dm8_list_tables(&d->session, filter, on_listed_table, d, err);
}

struct db_conn *dm8_connect_db(const struct source_context *context, int64_t timeout_seconds,
                               struct error *err)
{
    static const struct db_ops ops = {
        .query = db_odbc_query, .describe = describe, .list = list, .close = close_conn
    };
    struct dm8_db *d = xcalloc(1, sizeof *d);
    d->db.conn = (struct db_conn){ .ops = &ops, .dialect = DIALECT_DM8, .quote = '"' };
    d->db.cancel = cancel_new();
    if (dm8_session_open(&d->session, context->settings, d->db.cancel, err)) {
        d->db.odbc = d->session.conn;
        odbc_conn_set_limits(d->db.odbc, d->db.cancel, timeout_seconds);
        odbc_conn_set_timeout_setting(d->db.odbc, "--timeout");
        if (dm8_preflight_encoding(&d->session, err) && read_catalog(d, context->filter, err))
            return &d->db.conn;
    }
    close_conn(&d->db.conn);
    return NULL;
}
