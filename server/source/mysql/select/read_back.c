/* The rows are read by a table reader, as for a snapshot, but with a private history. In that
 * history a table has its current names and types, and each column has the index that it has in the
 * binlog's rows. Every column is hidden, except those to be read back and those of a key. */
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
    MAX_TABLES = 10000, /* in table_plans */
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
    int64_t used_ms; /* when reader was last used, or 0 once it is disconnected */

    struct map table_plans; /* the key of a table in the binlog -> struct read_back_table */
    const struct read_back_table *prepared; /* the table that reader is prepared for */
    struct table_reader_info info;
    struct buf key;
};

struct mysql_read_back *mysql_read_back_new(const struct mysql_drift_setup *setup,
                                            struct mysql_drift *drift,
                                            struct mysql_recent_commits *recent_commits)
{
    struct mysql_read_back *rb = xcalloc(1, sizeof *rb);
    *rb = (struct mysql_read_back){ .setup = *setup, .drift = drift, .context = *setup->context };
    rb->context.history = history_new();
    rb->context.snapshot = NULL;
    rb->reader = mysql_table_reader_new(&rb->context, setup->conn_params, setup->server, &rb->at,
                                        recent_commits);
    rb->read_back = read_back_new(&mysql_table_reader_ops, rb->reader, rb->context.cancel);
    return rb;
}

static void free_table_plan(void *table_plan)
{
    struct read_back_table *plan = table_plan;
    if (!plan)
        return;
    free(plan->schema);
    free(plan->name);
    mysql_table_free(plan->table);
    buf_free(&plan->missing);
    free(plan);
}

void mysql_read_back_free(struct mysql_read_back *rb)
{
    if (!rb)
        return;
    read_back_free(rb->read_back);
    mysql_table_reader_ops.close(rb->reader);
    history_free(rb->context.history);
    map_clear(&rb->table_plans, free_table_plan);
    buf_free(&rb->key);
    free(rb);
}

void mysql_read_back_trim(struct mysql_read_back *rb)
{
    if (rb->used_ms == 0 || clock_ms() - rb->used_ms < IDLE_MS)
        return;
    mysql_table_reader_ops.release(rb->reader, true);
    rb->used_ms = 0;
}

/* Returns the current name of column `index` of c->known, or NULL if later DDL has dropped the
 * column. */
static const char *current_name(const struct mysql_drift_comparison *c, size_t index)
{
    char *const *names = c->expected.column_names;
    return names ? names[index] : c->known->def.columns[index].name;
}

/* Fails if the account may not read a column that is to be read back. The catalog omits such a
 * column just as it omits one that is gone, so a SELECT has to tell the two apart. */
static bool check_grants(struct mysql_read_back *rb, struct table_name name,
                         const struct mysql_drift_comparison *c,
                         const struct mysql_row_codec *codec, struct error *err)
{
    for (size_t i = 0; i < c->known->def.column_count; i++) {
        const char *column = current_name(c, i);
        if (!codec->columns[i].readable || !column || mysql_table_column(c->catalog, column))
            continue;
        struct mysql_session *s = mysql_drift_session(rb->drift, err);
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

static void choose_columns(struct read_back_table *plan, const struct mysql_drift_comparison *c,
                           const struct mysql_row_codec *codec,
                           const struct mysql_server_info *server)
{
    plan->table = mysql_table_new();
    for (size_t i = 0; i < c->known->def.column_count; i++) {
        const struct column *logged = &c->known->def.columns[i];
        const char *name = logged->hidden ? NULL : current_name(c, i);
        const struct column *current = name ? mysql_table_column(c->catalog, name) : NULL;
        bool missing = current && codec->columns[i].readable;
        bool may_be_key = current && !(server->mariadb && codec->columns[i].generated) &&
                          is_in_key(c->catalog, current);
        current = current ? current : logged;
        struct column *column = mysql_table_add_column(plan->table, current->name,
                                                       current->type.text, current->type.charset);
        column->origin = current->origin;
        column->hidden = !missing && !may_be_key;
        struct entry_column described = mysql_row_codec_describe(logged, &codec->columns[i], i);
        described.name = column->name;
        described.key = false;
        described.type = column->type.text; /* plan outlives codec */
        if (missing)
            buf_add(&plan->missing, &described, sizeof described);
    }
}

/* For a table that the catalog does not describe: fails unless the table is gone. The catalog also
 * omits a table that is locked. */
static bool confirm_gone(struct mysql_read_back *rb, struct table_name name, struct error *err)
{
    mysql_table_drop(rb->context.history, rb->setup.server, name);
    if (!mysql_table_reader_ops.prepare(rb->reader, name, NULL, &rb->info, err) ||
        !rb->info.missing) {
        error_retry(err, "the source does not describe the table now");
        return error_hint(err, "DDL may have it locked, or the account may lack SELECT on it.");
    }
    return true;
}

/* Sets c for the table that now has the rows of name. gh-ost and pt-online-schema-change copy the
 * rows to a new table, rename the original, give its name to the new table, and drop the original.
 * The rows are then found under the name that they have in the binlog. */
static bool find_table(struct mysql_read_back *rb, struct table_name name,
                       struct mysql_drift_comparison *c, struct error *err)
{
    const struct mysql_projection *p = &c->expected;
    if (!mysql_drift_compare(rb->drift, name, c, err))
        return false;
    if (!p->dropped ||
        mysql_table_name_equal(rb->setup.server, name, (struct table_name){ p->schema, p->name }))
        return true;
    mysql_projection_clear(&c->expected);
    mysql_table_free(c->catalog);
    c->catalog = NULL;
    return mysql_drift_describe(rb->drift, name, &c->catalog, err);
}

static struct read_back_table *plan_table(struct mysql_read_back *rb,
                                          const struct mysql_cached_table *t, struct error *err)
{
    struct read_back_table *plan = xcalloc(1, sizeof *plan);
    struct mysql_drift_comparison c;
    bool good = find_table(rb, t->name, &c, err);
    plan->id = t->checked_id;
    plan->history_version = t->history_version;
    plan->schema = xstrdup(c.expected.schema ? c.expected.schema : t->name.schema);
    plan->name = xstrdup(c.expected.name ? c.expected.name : t->name.table);
    struct table_name current = { plan->schema, plan->name };
    if (good && !c.expected.dropped && c.catalog) {
        choose_columns(plan, &c, t->codec, rb->setup.server);
        good = check_grants(rb, current, &c, t->codec, err);
    } else if (good && !c.expected.dropped) {
        good = confirm_gone(rb, current, err);
    }
    mysql_drift_comparison_clear(&c);
    if (!good)
        free_table_plan(plan);
    return good ? plan : NULL;
}

static const struct read_back_table *
find_table_plan(struct mysql_read_back *rb, const struct mysql_cached_table *t, struct error *err)
{
    rb->key.size = 0;
    mysql_name_add_table_key(&rb->key, rb->setup.server, t->name);
    struct read_back_table *plan = map_get(&rb->table_plans, buf_span(&rb->key));
    if (plan && plan->id == t->checked_id && plan->history_version == t->history_version)
        return plan;
    rb->prepared = NULL;
    if (rb->table_plans.count == MAX_TABLES)
        map_clear(&rb->table_plans, free_table_plan);
    plan = plan_table(rb, t, err);
    if (plan)
        free_table_plan(map_put(&rb->table_plans, buf_span(&rb->key), plan));
    return plan;
}

static bool prepare(struct mysql_read_back *rb, const struct read_back_table *plan,
                    struct error *err)
{
    struct table_name name = { plan->schema, plan->name };
    mysql_table_store(rb->context.history, rb->setup.server, name, plan->table);
    bool good = mysql_table_reader_ops.prepare(rb->reader, name, NULL, &rb->info, err);
    history_revert(rb->context.history);
    rb->prepared = good ? plan : NULL;
    return good;
}

bool mysql_read_back_begin(struct mysql_read_back *rb, const struct mysql_cached_table *t,
                           struct read_back **r, struct read_back_columns *columns,
                           struct error *err)
{
    *r = NULL;
    *columns = (struct read_back_columns){ 0 };
    rb->used_ms = clock_ms();
    const struct read_back_table *plan = find_table_plan(rb, t, err);
    if (!plan)
        return false;
    if (plan->missing.size == 0)
        return true;
    if (rb->prepared != plan && !prepare(rb, plan, err))
        return false;
    *columns = (struct read_back_columns){ rb->info.key_columns, rb->info.key.count,
                                           (const void *)plan->missing.data,
                                           plan->missing.size / sizeof *columns->missing };
    if (columns->key_count == 0)
        return true;
    rb->at.pos = *rb->setup.end;
    *r = rb->read_back;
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
        struct db_key_needs needs = { .compares_geometry = server->mariadb };
        struct db_key key = db_key_choose(&t->def, mysql_name_equal, &needs);
        keyed = key.count > 0;
        db_key_clear(&key);
    }
    mysql_table_free(t);
    return generated && !keyed;
}
