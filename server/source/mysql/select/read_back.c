/* The rows are read by a table reader of the kind that snapshots use, whose history is not the
 * reader's. There each table is as the server has it now, under its present names, with every
 * column where the binlog's rows have it. All columns are hidden but the readable ones and those of
 * a key. */
#include "source/mysql/select/read_back.h"

#include <stdlib.h>

#include <mysqld_error.h>

#include "base/clock.h"
#include "db/key.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/select/table_reader.h"

enum {
    IDLE_MS = 10 * 1000,
    MOST_TABLES = 10000, /* that are kept in mind */
};

/* How to read one table, for as long as its id and the history stay the same. */
struct read_back_table {
    uint64_t id, history_version;
    char *schema, *name;
    struct mysql_table *table; /* NULL if it is gone */
    struct buf missing;        /* a struct entry_column for each column to read */
};

struct mysql_read_back {
    struct mysql_drift_setup setup;
    struct mysql_drift *drift;
    struct source_context context; /* the table reader's */
    struct mysql_position at;      /* likewise */
    struct table_reader *reader;
    struct read_back *read_back;
    int64_t used_ms; /* 0 once the connection is given back */

    struct map table_plans; /* the key of a table in the binlog -> struct read_back_table */
    const struct read_back_table *prepared; /* for which the table reader is */
    struct table_reader_info info;
    struct buf key;
};

struct mysql_read_back *mysql_read_back_new(const struct mysql_drift_setup *setup,
                                            struct mysql_drift *drift,
                                            struct mysql_recent_commits *recent_commits)
{
    struct mysql_read_back *g = xcalloc(1, sizeof *g);
    *g = (struct mysql_read_back){ .setup = *setup, .drift = drift, .context = *setup->context };
    g->context.history = history_new();
    g->context.snapshot = NULL;
    g->reader = mysql_table_reader_new(&g->context, setup->conn_params, setup->server, &g->at,
                                       recent_commits);
    g->read_back = read_back_new(&mysql_table_reader_ops, g->reader, g->context.cancel);
    return g;
}

static void free_table_plan(void *table_plan)
{
    struct read_back_table *r = table_plan;
    if (!r)
        return;
    free(r->schema);
    free(r->name);
    mysql_table_free(r->table);
    buf_free(&r->missing);
    free(r);
}

void mysql_read_back_free(struct mysql_read_back *g)
{
    if (!g)
        return;
    read_back_free(g->read_back);
    mysql_table_reader_ops.close(g->reader);
    history_free(g->context.history);
    map_clear(&g->table_plans, free_table_plan);
    buf_free(&g->key);
    free(g);
}

void mysql_read_back_trim(struct mysql_read_back *g)
{
    if (g->used_ms == 0 || clock_ms() - g->used_ms < IDLE_MS)
        return;
    mysql_table_reader_ops.release(g->reader, true);
    g->used_ms = 0;
}

/* The present name of one of the history's columns, or NULL if logged DDL has dropped it. */
static const char *name_now(const struct mysql_drift_comparison *c, size_t index)
{
    char *const *names = c->expected.column_names;
    return names ? names[index] : c->known->def.columns[index].name;
}

/* The catalog shows neither a column that is gone, nor one that the account may not read. */
static bool check_grants(struct mysql_read_back *g, struct table_name name,
                         const struct mysql_drift_comparison *c,
                         const struct mysql_row_codec *codec, struct error *err)
{
    for (size_t i = 0; i < c->known->def.column_count; i++) {
        const char *column = name_now(c, i);
        if (!codec->columns[i].readable || !column || mysql_table_column(c->catalog, column))
            continue;
        struct mysql_session *s = mysql_drift_session(g->drift, err);
        if (!s)
            return false;
        struct buf sql = { 0 };
        buf_add_text(&sql, "SELECT ");
        mysql_add_name(&sql, column);
        buf_add_text(&sql, " FROM ");
        mysql_describe_add_name(&sql, name);
        buf_add_text(&sql, " LIMIT 0");
        bool good = mysql_session_query(s, buf_text(&sql), NULL, NULL, err) ||
                    mysql_session_errno(s) == ER_BAD_FIELD_ERROR;
        buf_free(&sql);
        if (!good)
            return error_hint(err, "Grant SELECT on the column, or hide it with "
                                   "canal.instance.filter.black.field.");
    }
    return true;
}

static bool is_in_key(const struct mysql_table *t, const struct column *column)
{
    for (const struct index *index = t->def.indexes; index < t->def.indexes + t->def.index_count;
         index++) {
        for (size_t i = 0; index->unique && i < index->part_count; i++) {
            if (!column->nullable && mysql_name_equal(index->parts[i].column, column->name))
                return true;
        }
    }
    return column->key;
}

static void choose_columns(struct read_back_table *r, const struct mysql_drift_comparison *c,
                           const struct mysql_row_codec *codec,
                           const struct mysql_server_info *server)
{
    r->table = mysql_table_new();
    for (size_t i = 0; i < c->known->def.column_count; i++) {
        const struct column *logged = &c->known->def.columns[i];
        const char *name = logged->hidden ? NULL : name_now(c, i);
        const struct column *now = name ? mysql_table_column(c->catalog, name) : NULL;
        bool missing = now && codec->columns[i].readable;
        bool may_be_key =
            now && !(server->mariadb && codec->columns[i].generated) && is_in_key(c->catalog, now);
        now = now ? now : logged;
        struct column *column =
            mysql_table_add_column(r->table, now->name, now->type.text, now->type.charset);
        column->origin = now->origin;
        column->hidden = !missing && !may_be_key;
        struct entry_column described = mysql_row_codec_describe(logged, &codec->columns[i], i);
        described.name = column->name;
        described.key = false;
        described.type = column->type.text; /* r outlives the codec */
        if (missing)
            buf_add(&r->missing, &described, sizeof described);
    }
}

/* The catalog is silent about a table that is gone, and about one that is locked. */
static bool confirm_gone(struct mysql_read_back *g, struct table_name name, struct error *err)
{
    mysql_table_drop(g->context.history, g->setup.server, name);
    if (!mysql_table_reader_ops.prepare(g->reader, name, NULL, &g->info, err) || !g->info.missing) {
        error_retry(err, "the source does not describe it now");
        return error_hint(err, "DDL may have it locked, or the account may lack SELECT on it.");
    }
    return true;
}

/* gh-ost and pt-online-schema-change copy the rows to another table, give that the name of the
 * first one, and drop the first. Its rows are then found under the name that they have in the
 * binlog.
 */
static bool find_table(struct mysql_read_back *g, struct table_name name,
                       struct mysql_drift_comparison *c, struct error *err)
{
    const struct mysql_projection *p = &c->expected;
    if (!mysql_drift_compare(g->drift, name, c, err))
        return false;
    if (!p->dropped ||
        mysql_table_name_equal(g->setup.server, name, (struct table_name){ p->schema, p->name }))
        return true;
    mysql_projection_clear(&c->expected);
    mysql_table_free(c->catalog);
    c->catalog = NULL;
    return mysql_drift_describe(g->drift, name, &c->catalog, err);
}

static struct read_back_table *plan_table(struct mysql_read_back *g,
                                          const struct mysql_cached_table *t, struct error *err)
{
    struct read_back_table *r = xcalloc(1, sizeof *r);
    struct mysql_drift_comparison c;
    bool good = find_table(g, t->name, &c, err);
    r->id = t->checked_id;
    r->history_version = t->history_version;
    r->schema = xstrdup(c.expected.schema ? c.expected.schema : t->name.schema);
    r->name = xstrdup(c.expected.name ? c.expected.name : t->name.table);
    struct table_name now = { r->schema, r->name };
    if (good && !c.expected.dropped && c.catalog) {
        choose_columns(r, &c, t->codec, g->setup.server);
        good = check_grants(g, now, &c, t->codec, err);
    } else if (good && !c.expected.dropped) {
        good = confirm_gone(g, now, err);
    }
    mysql_drift_comparison_clear(&c);
    if (!good)
        free_table_plan(r);
    return good ? r : NULL;
}

static const struct read_back_table *
find_table_plan(struct mysql_read_back *g, const struct mysql_cached_table *t, struct error *err)
{
    g->key.size = 0;
    mysql_name_add_table_key(&g->key, g->setup.server, t->name);
    struct read_back_table *r = map_get(&g->table_plans, buf_span(&g->key));
    if (r && r->id == t->checked_id && r->history_version == t->history_version)
        return r;
    g->prepared = NULL;
    if (g->table_plans.count == MOST_TABLES)
        map_clear(&g->table_plans, free_table_plan);
    r = plan_table(g, t, err);
    if (r)
        free_table_plan(map_put(&g->table_plans, buf_span(&g->key), r));
    return r;
}

static bool prepare(struct mysql_read_back *g, const struct read_back_table *r, struct error *err)
{
    struct table_name name = { r->schema, r->name };
    mysql_table_store(g->context.history, g->setup.server, name, r->table);
    bool good = mysql_table_reader_ops.prepare(g->reader, name, NULL, &g->info, err);
    history_revert(g->context.history);
    g->prepared = good ? r : NULL;
    return good;
}

bool mysql_read_back_begin(struct mysql_read_back *g, const struct mysql_cached_table *t,
                           struct read_back **r, struct read_back_columns *columns,
                           struct error *err)
{
    *r = NULL;
    *columns = (struct read_back_columns){ 0 };
    g->used_ms = clock_ms();
    const struct read_back_table *table_plan = find_table_plan(g, t, err);
    if (!table_plan || table_plan->missing.size == 0)
        return table_plan != NULL;
    if (g->prepared != table_plan && !prepare(g, table_plan, err))
        return false;
    *columns = (struct read_back_columns){ g->info.key_columns, g->info.key.count,
                                           (const void *)table_plan->missing.data,
                                           table_plan->missing.size / sizeof *columns->missing };
    if (columns->key_count == 0)
        return true;
    g->at.pos = *g->setup.end;
    *r = g->read_back;
    return read_back_begin(*r, columns, err);
}

bool mysql_read_back_lacks_key(struct history *h, const struct mysql_server_info *server,
                               struct table_name name)
{
    struct mysql_table *t = mysql_table_load(h, server, name);
    bool generated = false, keyed = false;
    for (size_t i = 0; t && i < t->def.column_count; i++) {
        const struct column *column = &t->def.columns[i];
        generated |=
            column->origin == COLUMN_GENERATED && column_filter_delivers(h, name, column->name);
        keyed |= column->key;
    }
    if (t && !keyed) {
        struct db_key key = db_key_choose(&t->def, mysql_name_equal, &(struct db_key_needs){ 0 });
        keyed = key.count > 0;
        db_key_clear(&key);
    }
    mysql_table_free(t);
    return generated && !keyed;
}
