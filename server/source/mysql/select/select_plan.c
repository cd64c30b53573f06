#include "source/mysql/select/select_plan.h"

#include <stdlib.h>

#include <mysqld_error.h>

#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/row/row_codec.h"

enum {
    /* By a hash or a prefix, the server has to sort the rest of the table for each chunk. */
    MOST_ROWS_TO_SORT = 100000
};

static struct mysql_select_column *find_column(const struct mysql_select_plan *o,
                                               const struct column *column)
{
    for (size_t i = 0; i < o->count; i++) {
        if (o->columns[i].column == column)
            return &o->columns[i];
    }
    return NULL;
}

struct select_key_search {
    const struct mysql_select_plan *plan;
    const struct mysql_value_format *format;
};

/* A key must be delivered, and no two of its values as the same text. SQL's text of a FLOAT has
 * only six digits. */
static bool accepts_in_key(void *search, const struct column *column)
{
    const struct select_key_search *k = search;
    return find_column(k->plan, column) && !(column->type.kind == TYPE_FLOAT && k->format->sql);
}

static bool show(const struct mysql_select_plan *o, struct mysql_session *s, const char *what,
                 mysql_session_row_fn *row, void *arg, struct error *err)
{
    char *sql = xasprintf("SHOW %s FROM %.*s", what, (int)o->name.size, o->name.data);
    bool good = mysql_session_query(s, sql, row, arg, err);
    free(sql);
    return good;
}

static bool find_key(struct mysql_select_plan *o, struct mysql_session *s, struct table_name name,
                     const struct mysql_value_format *format, struct error *err)
{
    struct db_key_needs needs = { .accepts = accepts_in_key,
                                  .arg = &(struct select_key_search){ o, format },
                                  .max_rows_to_sort = MOST_ROWS_TO_SORT,
                                  .converts_timestamps = o->in_server_zone };
    return mysql_choose_key(s, name, &o->table->def, &needs, &o->key, err);
}

static bool take_collation(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_select_plan *o = arg;
    if (count < 3 || !cells[0].data)
        return error_retry(err, "the source gave a malformed list of columns");
    struct column *c = mysql_table_column(o->table, (const char *)cells[0].data);
    if (c && !c->type.collation && cells[2].data)
        c->type.collation = xstrndup((const char *)cells[2].data, cells[2].size);
    return true;
}

static struct entry_column describe(const struct mysql_select_plan *o,
                                    const struct mysql_select_column *c)
{
    return mysql_row_codec_describe(c->column, &c->field,
                                    (size_t)(c->column - o->table->def.columns));
}

static void describe_key(struct mysql_select_plan *o)
{
    o->key_parts = xcalloc(o->key.count + 1, sizeof(struct mysql_select_column *));
    o->key_columns = xcalloc(o->key.count + 1, sizeof *o->key_columns);
    for (size_t i = 0; i < o->key.count; i++) {
        const struct db_key_part *part = &o->key.parts[i];
        const struct type *type = &part->column->type;
        o->key_parts[i] = find_column(o, part->column);
        o->key_columns[i] = describe(o, o->key_parts[i]);
        buf_printf(&o->order, "%s %s %d,", type->text, type->collation ? type->collation : "",
                   part->descending);
    }
}

static bool lay_out(struct mysql_select_plan *o, struct history *history,
                    const struct mysql_value_format *format, struct table_name name,
                    struct error *err)
{
    const struct mysql_table *t = o->table;
    struct entry_column *described = xcalloc(t->def.column_count + 1, sizeof *described);
    bool good = true;
    o->columns = xcalloc(t->def.column_count + 1, sizeof *o->columns);
    for (const struct column *column = t->def.columns;
         good && column < t->def.columns + t->def.column_count; column++) {
        if (column->hidden || !column_filter_delivers(history, name, column->name))
            continue;
        struct mysql_select_column *c = &o->columns[o->count++];
        struct mysql_column_codec *f = &c->field;
        c->column = column;
        mysql_add_name(&c->name, column->name);
        good = mysql_column_codec_init(f, column, err) ||
               error_prefix(err, "column `%s`", column->name);
        if (!good)
            break;
        if (o->in_server_zone && column->type.kind == TYPE_TIMESTAMP)
            mysql_add_utc(&c->utc, buf_text(&c->name), column->type.scale);
        f->size = (uint8_t)f->type->size;
        mysql_column_codec_reinterpret(f, format->latin1);
        described[o->count - 1] = describe(o, c);
    }
    if (good)
        o->layout = entry_layout_new(described, o->count);
    free(described);
    return good;
}

static bool explain_unknown(const struct mysql_select_plan *o, struct mysql_session *s,
                            const struct source_context *context, struct table_name name,
                            struct table_reader_info *info, struct error *err)
{
    if (!show(o, s, "INDEX", NULL, NULL, err)) {
        info->missing = !o->table && (mysql_session_errno(s) == ER_NO_SUCH_TABLE ||
                                      mysql_session_errno(s) == ER_BAD_DB_ERROR);
        return info->missing;
    }
    error_set(err, "its definition is not known: %s",
              o->table && o->table->def.unknown_reason ? o->table->def.unknown_reason
                                                       : "the schema history has no such table");
    return mysql_row_codec_hint(context, name, err);
}

/* A read shows the present rows, so the catalog's definition does where the history falls short. */
static bool use_catalog(struct mysql_select_plan *o, struct mysql_session *s,
                        struct table_name name, struct error *err)
{
    struct mysql_table *now;
    if (!mysql_describe_table(s, name, &now, err))
        return false;
    if (now) {
        mysql_table_free(o->table);
        o->table = now;
    }
    return true;
}

/* The history lacks the columns that the account could not see when the catalog was read. */
static bool check_columns(struct mysql_select_plan *o, struct mysql_session *s,
                          const struct source_context *context, struct table_name name,
                          struct error *err)
{
    struct mysql_column_check columns;
    if (!mysql_check_columns(s, name, &o->table->def, &columns, err))
        return false;
    o->in_server_zone = columns.depends_on_zone;
    if (!context->snapshot)
        return true;
    if (!columns.hides_unknown)
        return !columns.has_unknown || use_catalog(o, s, name, err);
    error_set(err, "the account has the SELECT privilege on only some of the table's columns");
    return error_hint(
        err,
        "On the source, run GRANT SELECT ON %s TO '%s'@'%%', and request the snapshot "
        "again. To keep a column from the consumers, use "
        "canal.instance.filter.black.field.",
        buf_text(&o->name), context->settings->username);
}

static bool is_known(const struct mysql_select_plan *o)
{
    return o->table && o->table->def.state == TABLE_KNOWN;
}

/* A hosted server's row id is the key of the binlog's rows, so a snapshot's need it too. Not every
 * table without a primary key has one. */
static bool add_row_id(struct mysql_select_plan *o, struct mysql_session *s,
                       const struct mysql_server_info *server, struct error *err)
{
    const char *name = mysql_server_row_id(server);
    if (!name || table_has_primary_key(&o->table->def) || mysql_table_column(o->table, name))
        return true;
    char *sql = xasprintf("SELECT `%s` FROM %.*s LIMIT 0", name, (int)o->name.size, o->name.data);
    bool found = mysql_session_query(s, sql, NULL, NULL, err);
    free(sql);
    if (!found)
        return mysql_session_errno(s) == ER_BAD_FIELD_ERROR ||
               mysql_session_errno(s) == ER_COLUMNACCESS_DENIED_ERROR;
    mysql_table_add_column(o->table, name, "bigint", NULL)->key = true;
    return true;
}

bool mysql_select_plan_read(struct mysql_select_plan *o, struct mysql_session *s,
                            const struct source_context *context,
                            const struct mysql_value_format *format, struct table_name name,
                            struct table_reader_info *info, struct error *err)
{
    mysql_describe_add_name(&o->name, name);
    o->table = mysql_table_load(context->history, format->server, name);
    bool falls_short = o->table ? o->table->def.state == TABLE_UNKNOWN : context->snapshot != NULL;
    if ((falls_short && !use_catalog(o, s, name, err)) ||
        (is_known(o) && !check_columns(o, s, context, name, err)))
        return false;
    if (!is_known(o))
        return explain_unknown(o, s, context, name, info, err);
    if (!mysql_column_filter_check(context->history, name, o->table, err) ||
        !add_row_id(o, s, format->server, err) ||
        !lay_out(o, context->history, format, name, err) ||
        !show(o, s, "FULL COLUMNS", take_collation, o, err) || !find_key(o, s, name, format, err))
        return false;
    describe_key(o);
    *info = (struct table_reader_info){ .key = o->key,
                                        .key_columns = o->key_columns,
                                        .column_count = o->count,
                                        .order = buf_span(&o->order) };
    return true;
}

void mysql_select_plan_clear(struct mysql_select_plan *o)
{
    for (struct mysql_select_column *c = o->columns; o->count > 0; o->count--, c++) {
        mysql_column_codec_free(&c->field);
        buf_free(&c->name);
        buf_free(&c->utc);
        buf_free(&c->scratch);
        mysql_ambiguous_paths_clear(&c->ambiguous_paths);
    }
    mysql_table_free(o->table);
    entry_layout_free(o->layout);
    buf_free(&o->name);
    buf_free(&o->order);
    buf_free(&o->last_key);
    free(o->columns);
    db_key_clear(&o->key);
    free(o->key_parts);
    free(o->key_columns);
    *o = (struct mysql_select_plan){ 0 };
}
