#include "source/mysql/row/row_codec.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/mysql/row/table_map_check.h"
#include "source/mysql/row/value.h"

enum {
    LAYOUT_BYTES_PER_COLUMN = 96 /* beside its name and type */
};

bool mysql_row_codec_hint(const struct source_context *context, struct table_name name,
                          struct error *err)
{
    return error_hint(err,
                      "If the table is still as it was at that position, run canalctl schema %s "
                      "%s.%s --reread. Otherwise give its structure at that position with --define "
                      "'CREATE TABLE ...', or drop its rows with --skip.",
                      context->settings->name, name.schema, name.table);
}

bool mysql_row_codec_hint_key(struct error *err)
{
    return error_hint(err,
                      "Give the table a primary key on columns that it has, or hide those "
                      "that the log lacks with canal.instance.filter.black.field. To deliver its "
                      "updates without them, name it in canald.missing.rows.ignore.");
}

static const char *bigint_type(const struct binlog_column *logged)
{
    return logged->is_unsigned ? "bigint unsigned" : "bigint";
}

/* Aliyun RDS and PolarDB-X log a key of their own after the columns of a table that has none.
 * Returns its name, or NULL. On another server only a logged name tells it from a column that the
 * history has missed. */
static const char *find_implicit_key(const struct mysql_table *t, const struct binlog_table *logged,
                                     const struct mysql_server_info *server)
{
    const struct binlog_column *last = &logged->columns[logged->count - 1];
    if (logged->count != t->def.column_count + 1 || table_has_primary_key(&t->def) ||
        last->type != BINLOG_TYPE_LONGLONG)
        return NULL;
    if (!last->name.data)
        return mysql_server_row_id(server);
    if (span_equal(last->name, span_of(MYSQL_POLARDB_ROW_ID)))
        return MYSQL_POLARDB_ROW_ID;
    return span_equal(last->name, span_of(MYSQL_ALIYUN_ROW_ID)) ? MYSQL_ALIYUN_ROW_ID : NULL;
}

/* Aliyun RDS updates mysql.ha_health_check every few seconds, and shows it to no account. Returns
 * NULL for any other table. */
static struct mysql_table *describe_health_check(struct table_name name, struct span description,
                                                 const struct mysql_server_info *server)
{
    if (!mysql_table_name_equal(server, name, (struct table_name){ "mysql", "ha_health_check" }))
        return NULL;
    struct mysql_table *t = NULL;
    struct binlog_table logged;
    if (binlog_table_read(description, server, &logged) && logged.count == 2) {
        static const char *const by_width[] = { "latin1", "gbk", "utf8", "utf8mb4" };
        const struct binlog_column *key = &logged.columns[1];
        const char *charset = key->collation ? mysql_server_charset(server, key->collation) : NULL;
        if (!charset)
            charset = by_width[(key->length - 1) % COUNT_OF(by_width)];
        t = mysql_table_new();
        mysql_table_add_column(t, "id", "bigint(20)", NULL)->nullable_unsure = true;
        mysql_table_add_column(t, "type", "char(1)", charset)->key = true;
    }
    free(logged.columns);
    return t;
}

static bool may_be_hash(const struct binlog_column *column)
{
    static const char prefix[] = "DB_ROW_HASH_";
    struct span name = column->name;
    return column->type == BINLOG_TYPE_LONGLONG && !column->is_signed &&
           (!name.data ||
            (name.size >= sizeof prefix && memcmp(name.data, prefix, sizeof prefix - 1) == 0));
}

static void add_unsure_hashes(struct mysql_table *t, const struct binlog_table *logged)
{
    while (t->hashes_unsure && t->def.column_count < logged->count &&
           may_be_hash(&logged->columns[t->def.column_count])) {
        const struct binlog_column *hash = &logged->columns[t->def.column_count];
        mysql_table_add_hidden(t, "DB_ROW_HASH", bigint_type(hash))->nullable = hash->nullable;
    }
}

static void add_implicit_key(struct mysql_table *t, const struct binlog_table *logged,
                             const struct mysql_server_info *server)
{
    const char *name = find_implicit_key(t, logged, server);
    if (!name)
        return;
    const struct binlog_column *key = &logged->columns[logged->count - 1];
    struct column *column = mysql_table_add_column(t, name, bigint_type(key), NULL);
    column->nullable = key->nullable;
    column->key = true;
}

bool mysql_row_codec_fits(const struct mysql_table *t, const struct binlog_table *logged,
                          const struct mysql_server_info *server)
{
    bool fits = t->def.column_count <= logged->count;
    for (size_t i = 0; fits && i < t->def.column_count; i++) {
        struct mysql_column_codec f;
        struct error why;
        fits = mysql_column_codec_init(&f, &t->def.columns[i], &why) &&
               mysql_column_codec_match(&f, &t->def.columns[i], &logged->columns[i], server, &why);
        mysql_column_codec_free(&f);
    }
    for (size_t i = t->def.column_count; fits && i < logged->count; i++)
        fits = (t->hashes_unsure && may_be_hash(&logged->columns[i])) ||
               find_implicit_key(t, logged, server);
    return fits;
}

/* Early MySQL 5.7 computes a virtual BLOB's new value over its old one before it logs either. */
static bool is_garbled_before(const struct mysql_column_codec *f, const struct column *column,
                              const struct mysql_server_info *server)
{
    enum binlog_column_type type = f->type->logged_as;
    return !server->mariadb && server->version < 50722 && column->origin == COLUMN_GENERATED &&
           !column->key &&
           (type == BINLOG_TYPE_BLOB || type == BINLOG_TYPE_JSON || type == BINLOG_TYPE_GEOMETRY);
}

static bool plan_field(struct mysql_column_codec *f, const struct column *column,
                       const struct binlog_column *logged, const struct mysql_value_format *format,
                       struct error *err)
{
    struct error why;
    if (!mysql_column_codec_init(f, column, &why))
        return error_fatal(err, "type-unsupported", "column `%s`: %s", column->name, why.cause);
    if (!mysql_column_codec_match(f, column, logged, format->server, &why))
        return error_fatal(err, "table-mismatch", "column `%s` is known as %.200s%s%s%s, but %s",
                           column->name, column->type.text, column->type.charset ? " in " : "",
                           column->type.charset ? column->type.charset : "",
                           column->nullable ? "" : " NOT NULL", why.cause);
    mysql_column_codec_reinterpret(f, format->latin1);
    f->shortcut = mysql_value_shortcut(f);
    f->garbled_before = is_garbled_before(f, column, format->server);
    return true;
}

struct entry_column mysql_row_codec_describe(const struct column *column,
                                             const struct mysql_column_codec *f, size_t index)
{
    const struct mysql_codec_type *type = f->type;
    enum jdbc_type sql_type = column->type.sql_type;
    return (struct entry_column){
        .name = column->name,
        .type = f->type_text ? f->type_text : column->type.text,
        .index = (unsigned)index,
        .key = column->key,
        .sql_type = sql_type,
        .sql_type_null = type->sql_type_null ? type->sql_type_null : sql_type,
        .sql_type_promoted = type->sql_type_promoted ? type->sql_type_promoted : sql_type,
    };
}

static void lay_out(struct mysql_row_codec *p, const struct mysql_table *t, struct history *history,
                    const struct mysql_server_info *server, struct table_name name)
{
    struct entry_column *columns = xcalloc(p->count, sizeof *columns);
    p->memory = sizeof *p + p->count * (sizeof *p->fields + LAYOUT_BYTES_PER_COLUMN);
    for (size_t i = 0; i < p->count; i++) {
        const struct column *column = &t->def.columns[i];
        struct mysql_column_codec *f = &p->fields[i];
        f->wanted = !column->hidden && column_filter_delivers(history, name, column->name);
        f->generated =
            column->hidden ? column->origin == COLUMN_PLAIN : column->origin == COLUMN_GENERATED;
        f->key = column->key;
        f->readable = f->wanted && (server->mariadb ? f->generated : f->kind == MYSQL_CODEC_JSON);
        p->any_readable |= f->readable;
        columns[i] = mysql_row_codec_describe(column, f, i);
        columns[i].hidden = !f->wanted;
        buf_add(&p->names, column->name, strlen(column->name) + 1);
        p->json_count += f->kind == MYSQL_CODEC_JSON;
        p->memory += strlen(column->name) + strlen(column->type.text);
        if (f->labels)
            p->memory += f->labels->text.capacity + f->labels->ends.capacity;
        if (column->hidden && column->origin == COLUMN_ROW_END && f->kind == MYSQL_CODEC_TEMPORAL)
            p->row_end = f;
    }
    p->memory += p->names.capacity;
    p->layout = entry_layout_new(columns, p->count);
    for (size_t i = 0; i < p->count; i++) {
        if (p->fields[i].wanted && !p->fields[i].generated)
            entry_layout_set_required(p->layout, i);
    }
    free(columns);
}

static struct mysql_row_codec *plan_columns(const struct mysql_table *t,
                                            const struct binlog_table *logged,
                                            const struct mysql_value_format *format,
                                            struct error *err)
{
    if (logged->count != t->def.column_count) {
        error_fatal(err, "table-mismatch", "it is known with %zu columns, but the log has %zu",
                    t->def.column_count, logged->count);
        return NULL;
    }
    struct mysql_row_codec *p = xcalloc(1, sizeof *p + logged->count * sizeof *p->fields);
    p->count = logged->count;
    for (size_t i = 0; i < p->count; i++) {
        if (!plan_field(&p->fields[i], &t->def.columns[i], &logged->columns[i], format, err)) {
            mysql_row_codec_free(p);
            return NULL;
        }
    }
    return p;
}

static struct mysql_row_codec *plan_known(struct mysql_table *t, struct span description,
                                          const struct mysql_value_format *format,
                                          struct error *err)
{
    struct mysql_row_codec *p = NULL;
    struct binlog_table logged;
    if (binlog_table_read(description, format->server, &logged)) {
        add_unsure_hashes(t, &logged);
        add_implicit_key(t, &logged, format->server);
        p = plan_columns(t, &logged, format, err);
    } else if (logged.unknown_type) {
        error_fatal(err, "type-unsupported",
                    "a column has type number %u, which canald cannot decode",
                    logged.unknown_type - 1);
    } else {
        error_fatal(err, "event-malformed", "its TABLE_MAP event is damaged");
    }
    free(logged.columns);
    return p;
}

struct mysql_row_codec *mysql_row_codec_new(const struct source_context *context,
                                            const struct mysql_value_format *format,
                                            struct table_name name, struct span description,
                                            bool *skip, struct error *err)
{
    struct mysql_table *t = mysql_table_load(context->history, format->server, name);
    struct mysql_table *fixed = NULL;
    if ((!t || t->def.state == TABLE_UNKNOWN) &&
        (fixed = describe_health_check(name, description, format->server))) {
        mysql_table_free(t);
        t = fixed;
    }
    /* This stop has a remedy of its own, and no order skips it. */
    if (t && !mysql_column_filter_check(context->history, name, t, err)) {
        mysql_table_free(t);
        *skip = false;
        return NULL;
    }
    struct mysql_row_codec *p = NULL;
    if (t && t->def.state == TABLE_KNOWN)
        p = plan_known(t, description, format, err);
    else
        error_fatal(err, "table-unknown", "its structure at this position is not known: %s",
                    t && t->def.unknown_reason ? t->def.unknown_reason
                                               : "the schema history has no such table");
    if (p)
        lay_out(p, t, context->history, format->server, name);
    else if (strncmp(err->code, "table-", strlen("table-")) == 0)
        mysql_row_codec_hint(context, name, err);
    else
        error_hint(err,
                   "To go on without this table, add it to canal.instance.filter.black.regex.");
    *skip = !p && ((t && t->def.state == TABLE_SKIPPED) || context->settings->filter.table_error);
    if (t)
        mysql_table_free(t);
    return p;
}

void mysql_row_codec_free(struct mysql_row_codec *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->count; i++)
        mysql_column_codec_free(&p->fields[i]);
    if (p->layout)
        entry_layout_free(p->layout);
    buf_free(&p->names);
    free(p);
}

const char *mysql_row_codec_column_name(const struct mysql_row_codec *p, size_t index)
{
    const char *name = (const char *)p->names.data;
    while (index-- > 0)
        name += strlen(name) + 1;
    return name;
}
