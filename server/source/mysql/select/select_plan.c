#include "source/mysql/select/select_plan.h"

#include <stdlib.h>

#include <mysqld_error.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/row/row_codec.h"

enum {
    /* With a key that is not db_key.ordered, the server sorts the rest of the table for each
     * chunk. */
    MAX_ROWS_TO_SORT = 100000
};

static struct mysql_select_column *find_column(const struct mysql_select_plan *plan,
                                               const struct column *column)
{
    for (size_t i = 0; i < plan->column_count; i++) {
        if (plan->columns[i].column == column)
            return &plan->columns[i];
    }
    return NULL;
}

struct select_key_search {
    const struct mysql_select_plan *plan;
    const struct mysql_value_format *format;
};

/* See db_key_needs.accepts. Consumers must get the column, and never the same text for two of its
 * values. With canald.values=sql, a FLOAT has only six digits. */
static bool accepts_in_key(void *search, const struct column *column)
{
    const struct select_key_search *k = search;
    return find_column(k->plan, column) && !(column->type.kind == TYPE_FLOAT && k->format->sql);
}

static bool run_show(const struct mysql_select_plan *plan, struct mysql_session *s,
                     const char *what, mysql_session_row_fn *row, void *arg, struct error *err)
{
    char *sql = xasprintf("SHOW %s FROM %.*s", what, (int)plan->name.size, plan->name.data);
    bool good = mysql_session_query(s, sql, row, arg, err);
    free(sql);
    return good;
}

static bool choose_key(struct mysql_select_plan *plan, struct mysql_session *s,
                       struct table_name name, const struct mysql_value_format *format,
                       struct error *err)
{
    struct db_key_needs needs = { .accepts = accepts_in_key,
                                  .arg = &(struct select_key_search){ plan, format },
                                  .max_rows_to_sort = MAX_ROWS_TO_SORT,
                                  .converts_timestamps = plan->in_server_zone,
                                  .compares_geometry = format->server->mariadb };
    return mysql_choose_key(s, name, &plan->table->def, &needs, &plan->key, err);
}

/* Notes a column's collation, from a row of SHOW FULL COLUMNS. */
static bool on_column_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_select_plan *plan = arg;
    if (count < 3 || !cells[0].data)
        return error_retry(err, "the source gave a malformed list of columns");
    struct column *c = mysql_table_column(plan->table, (const char *)cells[0].data);
    if (c && !c->type.collation && cells[2].data)
        c->type.collation = text_copy(cells[2]);
    return true;
}

static struct entry_column describe_column(const struct mysql_select_plan *plan,
                                           const struct mysql_select_column *c)
{
    return mysql_row_codec_describe(c->column, &c->codec,
                                    (size_t)(c->column - plan->table->def.columns));
}

static void describe_key(struct mysql_select_plan *plan)
{
    plan->key_parts = xcalloc(plan->key.count + 1, sizeof(struct mysql_select_column *));
    plan->key_columns = xcalloc(plan->key.count + 1, sizeof *plan->key_columns);
    for (size_t i = 0; i < plan->key.count; i++) {
        const struct db_key_part *part = &plan->key.parts[i];
        const struct type *type = &part->column->type;
        plan->key_parts[i] = find_column(plan, part->column);
        plan->key_columns[i] = describe_column(plan, plan->key_parts[i]);
        buf_printf(&plan->order, "%s %s %d,", type->text, type->collation ? type->collation : "",
                   part->descending);
    }
}

static bool add_columns(struct mysql_select_plan *plan, struct history *history,
                        const struct mysql_value_format *format, struct table_name name,
                        struct error *err)
{
    const struct mysql_table *t = plan->table;
    struct entry_column *described = xcalloc(t->def.column_count + 1, sizeof *described);
    bool good = true;
    plan->columns = xcalloc(t->def.column_count + 1, sizeof *plan->columns);
    for (const struct column *column = t->def.columns;
         good && column < t->def.columns + t->def.column_count; column++) {
        if (column->hidden || !column_filter_delivers(history, name, column->name))
            continue;
        struct mysql_select_column *c = &plan->columns[plan->column_count++];
        struct mysql_column_codec *codec = &c->codec;
        c->column = column;
        mysql_add_name(&c->name, column->name);
        if (!mysql_column_codec_init(codec, column, err)) {
            good = error_prefix(err, "column `%s`", column->name);
            break;
        }
        if (plan->in_server_zone && column->type.kind == TYPE_TIMESTAMP)
            mysql_add_utc(&c->utc, buf_text(&c->name), column->type.scale);
        codec->size = (uint8_t)codec->type->size;
        mysql_column_codec_reinterpret(codec, format->latin1);
        described[plan->column_count - 1] = describe_column(plan, c);
    }
    if (good)
        plan->layout = entry_layout_new(described, plan->column_count);
    free(described);
    return good;
}

/* For a table without a known definition. Sets info->missing and returns true if neither the
 * history nor the server has the table. Otherwise fails with the reason. */
static bool report_unknown_table(const struct mysql_select_plan *plan, struct mysql_session *s,
                                 const struct source_context *context, struct table_name name,
                                 struct table_reader_info *info, struct error *err)
{
    if (!run_show(plan, s, "INDEX", NULL, NULL, err)) {
        info->missing = !plan->table && (mysql_session_errno(s) == ER_NO_SUCH_TABLE ||
                                         mysql_session_errno(s) == ER_BAD_DB_ERROR);
        return info->missing;
    }
    error_set(err, "its definition is not known: %s",
              plan->table && plan->table->def.unknown_reason
                  ? plan->table->def.unknown_reason
                  : "the schema history has no such table");
    return mysql_row_codec_hint(context, name, err);
}

/* Replaces plan->table with the catalog's definition, if there is one. That definition is good
 * enough, because a SELECT shows the present rows. */
static bool use_catalog(struct mysql_select_plan *plan, struct mysql_session *s,
                        struct table_name name, struct error *err)
{
    struct mysql_table *current;
    if (!mysql_describe_table(s, name, &current, err))
        return false;
    if (current) {
        mysql_table_free(plan->table);
        plan->table = current;
    }
    return true;
}

/* Sets plan->in_server_zone, and makes sure that a snapshot leaves out no column. The history lacks
 * the columns that the account could not see at the initial schema load. */
static bool check_columns(struct mysql_select_plan *plan, struct mysql_session *s,
                          const struct source_context *context, struct table_name name,
                          struct error *err)
{
    struct mysql_column_check columns;
    if (!mysql_check_columns(s, name, &plan->table->def, &columns, err))
        return false;
    plan->in_server_zone = columns.depends_on_zone;
    if (!context->snapshot)
        return true;
    if (!columns.hides_unknown)
        return columns.has_unknown ? use_catalog(plan, s, name, err) : true;
    error_set(err, "the account has the SELECT privilege on only some of the table's columns");
    return error_hint(
        err,
        "On the source, run GRANT SELECT ON %s TO '%s'@'%%', and request the snapshot "
        "again. To keep a column from the consumers, use "
        "canal.instance.filter.black.field.",
        buf_text(&plan->name), context->settings->username);
}

static bool is_known(const struct mysql_select_plan *plan)
{
    return plan->table && plan->table->def.state == TABLE_KNOWN;
}

/* Some hosted servers give a table without a primary key a hidden row id, which is the key of its
 * rows in the binlog. If this table has one, adds it to plan->table, so that a snapshot's rows have
 * it too. */
static bool add_row_id(struct mysql_select_plan *plan, struct mysql_session *s,
                       const struct mysql_server_info *server, struct error *err)
{
    const char *name = mysql_server_row_id(server);
    if (!name || table_has_primary_key(&plan->table->def) || mysql_table_column(plan->table, name))
        return true;
    char *sql =
        xasprintf("SELECT `%s` FROM %.*s LIMIT 0", name, (int)plan->name.size, plan->name.data);
    bool found = mysql_session_query(s, sql, NULL, NULL, err);
    free(sql);
    if (!found)
        return mysql_session_errno(s) == ER_BAD_FIELD_ERROR ||
               mysql_session_errno(s) == ER_COLUMNACCESS_DENIED_ERROR;
    mysql_table_add_column(plan->table, name, "bigint", NULL)->key = true;
    return true;
}

bool mysql_select_plan_init(struct mysql_select_plan *plan, struct mysql_session *s,
                            const struct source_context *context,
                            const struct mysql_value_format *format, struct table_name name,
                            struct table_reader_info *info, struct error *err)
{
    mysql_describe_add_name(&plan->name, name);
    plan->table = mysql_table_load(context->history, format->server, name);
    bool history_lacks_table =
        plan->table ? plan->table->def.state == TABLE_UNKNOWN : context->snapshot != NULL;
    if (history_lacks_table && !use_catalog(plan, s, name, err))
        return false;
    if (is_known(plan) && !check_columns(plan, s, context, name, err))
        return false;
    if (!is_known(plan))
        return report_unknown_table(plan, s, context, name, info, err);
    if (!mysql_column_filter_validate(context->history, name, plan->table, err) ||
        !add_row_id(plan, s, format->server, err) ||
        !add_columns(plan, context->history, format, name, err) ||
        !run_show(plan, s, "FULL COLUMNS", on_column_row, plan, err) ||
        !choose_key(plan, s, name, format, err))
        return false;
    describe_key(plan);
    *info = (struct table_reader_info){ .key = plan->key,
                                        .key_columns = plan->key_columns,
                                        .column_count = plan->column_count,
                                        .order = buf_span(&plan->order) };
    return true;
}

void mysql_select_plan_clear(struct mysql_select_plan *plan)
{
    for (size_t i = 0; i < plan->column_count; i++) {
        struct mysql_select_column *c = &plan->columns[i];
        mysql_column_codec_free(&c->codec);
        buf_free(&c->name);
        buf_free(&c->utc);
        buf_free(&c->scratch);
        mysql_ambiguous_paths_clear(&c->ambiguous_paths);
    }
    mysql_table_free(plan->table);
    entry_layout_free(plan->layout);
    buf_free(&plan->name);
    buf_free(&plan->order);
    buf_free(&plan->last_key);
    free(plan->columns);
    db_key_clear(&plan->key);
    free(plan->key_parts);
    free(plan->key_columns);
    *plan = (struct mysql_select_plan){ 0 };
}
