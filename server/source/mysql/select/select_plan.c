#include "source/mysql/select/select_plan.h"

#include <stdlib.h>

#include <mysqld_error.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/row/row_codec.h"
#include "source/mysql/select/server_columns.h"
#include "source/mysql/select/uuid_key.h"

/* The cells of SHOW INDEX. */
enum {
    INDEX_NON_UNIQUE = 1,
    INDEX_NAME = 2,
    INDEX_COLUMN = 4,
    INDEX_DIRECTION = 5,
    INDEX_CARDINALITY = 6,
    INDEX_PREFIX = 7,
    INDEX_NULL = 9,
    INDEX_TYPE = 10,
};

enum {
    /* By a hash or a prefix, the server has to sort the rest of the table for each chunk. */
    MOST_ROWS_TO_SORT = 100000
};

/* The server lists the primary key first, and then the one that the log uses in its place. */
struct select_key_search {
    struct mysql_select_plan *outline;
    const struct mysql_value_format *format;
    struct buf name, parts;
    bool usable, sorted, found;
    uint64_t rows;
};

void mysql_select_plan_add_table(struct buf *sql, struct table_name name)
{
    mysql_add_name(sql, name.schema);
    buf_add_byte(sql, '.');
    mysql_add_name(sql, name.table);
}

static struct mysql_select_column *find_column(const struct mysql_select_plan *o,
                                               const struct column *column)
{
    for (size_t i = 0; i < o->count; i++) {
        if (o->columns[i].column == column)
            return &o->columns[i];
    }
    return NULL;
}

/* Whether two values may be delivered as the same text. */
static bool is_blurred(const struct mysql_column_codec *f, const struct mysql_value_format *format)
{
    return (f->kind == MYSQL_CODEC_YEAR && f->length == 2) ||
           (f->kind == MYSQL_CODEC_REAL && f->size == sizeof(float) && format->sql);
}

/* The server sorts a SET's 64th member last, but compares it as a sign. MariaDB sorts a CHAR with
 * its padding, even under a collation that compares it without. */
static bool is_disordered(const struct mysql_select_column *c)
{
    const struct mysql_column_codec *f = &c->field;
    return (f->kind == MYSQL_CODEC_SET && f->labels->count == 64) ||
           (c->collation && strstr(c->collation, "nopad") && c->column->type.kind == TYPE_CHAR);
}

/* A FLOAT(M,D) can hold a value just beyond its declared range, and MySQL decides a comparison with
 * such a constant without looking at the column. An expression is safe, but has no index. */
static bool is_clipped(const struct mysql_column_codec *f)
{
    return f->kind == MYSQL_CODEC_REAL && f->has_decimals;
}

static void end_index(struct select_key_search *k)
{
    k->found =
        k->found || (k->usable && k->parts.size > 0 && (k->sorted || k->rows <= MOST_ROWS_TO_SORT));
}

static bool take_index_part(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct select_key_search *k = arg;
    if (count <= INDEX_TYPE)
        return error_retry(err, "the source gave a malformed list of indexes");
    if (!span_equal(cells[INDEX_NAME], buf_span(&k->name))) {
        end_index(k);
        if (k->found)
            return true;
        k->name.size = k->parts.size = k->rows = 0;
        buf_add_span(&k->name, cells[INDEX_NAME]);
        k->usable = span_equal(cells[INDEX_NON_UNIQUE], span_of("0"));
        k->sorted = !span_equal(cells[INDEX_TYPE], span_of("HASH"));
    }
    const char *name = (const char *)cells[INDEX_COLUMN].data;
    const struct column *column = name ? mysql_table_column(k->outline->table, name) : NULL;
    /* It is the same in all rows that SELECT shows, but tells them from the log's past versions. */
    if (column && column->origin == COLUMN_ROW_END && !find_column(k->outline, column))
        return true;
    struct mysql_select_key_part part = { find_column(k->outline, column),
                                          span_equal(cells[INDEX_DIRECTION], span_of("D")) };
    k->usable = k->usable && part.column && cells[INDEX_NULL].size == 0 &&
                !is_blurred(&part.column->field, k->format) && !is_disordered(part.column);
    k->sorted &= k->usable && !cells[INDEX_PREFIX].data && !is_clipped(&part.column->field) &&
                 (part.column->utc.size == 0 || k->parts.size > 0);
    if (!number_parse(cells[INDEX_CARDINALITY], &k->rows))
        k->rows = 0;
    buf_add(&k->parts, &part, sizeof part);
    return true;
}

static bool show(const struct mysql_select_plan *o, struct mysql_session *s, const char *what,
                 mysql_session_row_fn *row, void *arg, struct error *err)
{
    char *sql = xasprintf("SHOW %s FROM %.*s", what, (int)o->name.size, o->name.data);
    bool good = mysql_session_query(s, sql, row, arg, err);
    free(sql);
    return good;
}

static bool find_key(struct mysql_select_plan *o, struct mysql_session *s,
                     const struct mysql_value_format *format, struct error *err)
{
    struct select_key_search k = { .outline = o, .format = format };
    bool good = show(o, s, "INDEX", take_index_part, &k, err);
    end_index(&k);
    o->key = (struct mysql_select_key_part *)k.parts.data;
    o->key_count = k.found ? k.parts.size / sizeof *o->key : 0;
    o->primary = k.found && span_equal(buf_span(&k.name), span_of("PRIMARY"));
    o->sorts_exactly = k.sorted;
    o->index_ordered = o->primary && k.sorted;
    buf_free(&k.name);
    return good;
}

static bool test_key(struct mysql_select_plan *o, struct mysql_session *s, struct table_name name,
                     struct error *err)
{
    bool usable = true;
    for (size_t i = 0; usable && i < o->key_count; i++) {
        const struct mysql_select_column *c = o->key[i].column;
        if (c->field.kind == MYSQL_CODEC_UUID &&
            !mysql_uuid_key_test(s, name.schema, name.table, c->column->name, &usable, err))
            return false;
    }
    o->key_count = usable ? o->key_count : 0;
    o->primary &= usable;
    return true;
}

static bool take_collation(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_select_plan *o = arg;
    if (count < 3 || !cells[0].data)
        return error_retry(err, "the source gave a malformed list of columns");
    struct mysql_select_column *c =
        find_column(o, mysql_table_column(o->table, (const char *)cells[0].data));
    if (c && !c->collation && cells[2].data)
        c->collation = xstrndup((const char *)cells[2].data, cells[2].size);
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
    o->key_columns = xcalloc(o->key_count + 1, sizeof *o->key_columns);
    for (size_t i = 0; i < o->key_count; i++) {
        const struct mysql_select_column *c = o->key[i].column;
        o->key_columns[i] = describe(o, c);
        buf_printf(&o->order, "%s %s %d,", c->column->type.text, c->collation ? c->collation : "",
                   o->key[i].descending);
    }
}

static void write_operand(struct mysql_select_column *c, bool in_server_zone)
{
    const struct mysql_column_codec *f = &c->field;
    const char *name = buf_text(&c->name);
    if (!in_server_zone || f->kind != MYSQL_CODEC_TEMPORAL ||
        f->temporal.kind != MYSQL_TEMPORAL_TIMESTAMP) {
        buf_printf(&c->operand, "%s%s", name, is_clipped(f) ? "*1e0" : "");
        return;
    }
    mysql_server_columns_add_utc(&c->utc, name, f->temporal.decimals);
    buf_add_span(&c->operand, buf_span(&c->utc));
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
        write_operand(c, o->in_server_zone);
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
                            struct table_reader_info *shape, struct error *err)
{
    if (!show(o, s, "INDEX", NULL, NULL, err)) {
        shape->missing = !o->table && (mysql_session_errno(s) == ER_NO_SUCH_TABLE ||
                                       mysql_session_errno(s) == ER_BAD_DB_ERROR);
        return shape->missing;
    }
    error_set(err, "its structure is not known: %s",
              o->table && o->table->def.unknown_reason ? o->table->def.unknown_reason
                                                       : "the schema history has no such table");
    return mysql_row_codec_hint(context, name, err);
}

/* A read shows the present rows, so the catalog's structure does where the history falls short. */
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
    struct mysql_server_columns columns;
    if (!mysql_server_columns_read(&columns, s, name, o->table, err))
        return false;
    o->in_server_zone = columns.depends_on_zone;
    if (!context->snapshot)
        return true;
    if (!columns.hides_unknown)
        return !columns.has_unknown || use_catalog(o, s, name, err);
    error_set(err, "the account has the SELECT privilege on only some of the table's columns");
    return error_hint(err,
                      "On the source, run GRANT SELECT ON %s TO '%s'@'%%', and order the snapshot "
                      "again. To keep a column from the consumers, use "
                      "canal.instance.filter.black.field.",
                      buf_text(&o->name), context->settings->username);
}

static bool is_known(const struct mysql_select_plan *o)
{
    return o->table && o->table->def.state == TABLE_KNOWN;
}

/* A hosted server's row id is the key of the log's rows, so a snapshot's need it too. Not every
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
                            struct table_reader_info *shape, struct error *err)
{
    mysql_select_plan_add_table(&o->name, name);
    o->table = mysql_table_load(context->history, format->server, name);
    bool falls_short = o->table ? o->table->def.state == TABLE_UNKNOWN : context->snapshot != NULL;
    if ((falls_short && !use_catalog(o, s, name, err)) ||
        (is_known(o) && !check_columns(o, s, context, name, err)))
        return false;
    if (!is_known(o))
        return explain_unknown(o, s, context, name, shape, err);
    if (!mysql_column_filter_check(context->history, name, o->table, err) ||
        !add_row_id(o, s, format->server, err) ||
        !lay_out(o, context->history, format, name, err) ||
        !show(o, s, "FULL COLUMNS", take_collation, o, err) || !find_key(o, s, format, err) ||
        !test_key(o, s, name, err))
        return false;
    describe_key(o);
    *shape = (struct table_reader_info){ .key = o->key_columns,
                                         .key_count = o->key_count,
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
        buf_free(&c->operand);
        buf_free(&c->scratch);
        mysql_ambiguous_paths_clear(&c->doubts);
        free(c->collation);
    }
    mysql_table_free(o->table);
    entry_layout_free(o->layout);
    buf_free(&o->name);
    buf_free(&o->order);
    buf_free(&o->last_key);
    free(o->columns);
    free(o->key);
    free(o->key_columns);
    *o = (struct mysql_select_plan){ 0 };
}
