#include "source/mysql/row/row_codec.h"

#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/mysql/row/table_map_check.h"
#include "source/mysql/row/value.h"
#include "source/note.h"

enum {
    LAYOUT_BYTES_PER_COLUMN = 96 /* not counting its name and type */
};

bool mysql_row_codec_hint(const struct source_context *context, struct table_name name,
                          struct error *err)
{
    return error_hint(
        err,
        "If the table is still as it was at that position, run canalctl schema %s "
        "%s.%s --reread. Otherwise give its definition at that position with --define "
        "'CREATE TABLE ...', or drop its rows with --skip.",
        context->settings->name, name.schema, name.table);
}

bool mysql_row_codec_hint_key(struct error *err)
{
    return error_hint(
        err, "Give the table a primary key on columns that it has, or hide those "
             "that the binlog lacks with canal.instance.filter.black.field. To deliver its "
             "updates without them, name it in canald.missing.rows.ignore.");
}

static const char *bigint_type(const struct binlog_column *logged)
{
    return logged->is_unsigned ? "bigint unsigned" : "bigint";
}

/* Aliyun RDS and PolarDB-X log an implicit key after the columns of a table that has no primary
 * key. Returns that key's name, or NULL. On other servers, only a name in the TABLE_MAP
 * distinguishes such a key from a column that the schema history lacks. */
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

/* Aliyun RDS updates mysql.ha_health_check every few seconds, and shows it to no account. Returns a
 * definition of that table, or NULL if name is any other. */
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

/* Whether column could be the hidden hash that MariaDB adds for a long unique index. */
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
        struct mysql_column_codec column_codec;
        struct error why;
        fits = mysql_column_codec_init(&column_codec, &t->def.columns[i], &why) &&
               mysql_column_codec_match(&column_codec, &t->def.columns[i], &logged->columns[i],
                                        server, &why);
        mysql_column_codec_free(&column_codec);
    }
    for (size_t i = t->def.column_count; fits && i < logged->count; i++)
        fits = (t->hashes_unsure && may_be_hash(&logged->columns[i])) ||
               find_implicit_key(t, logged, server);
    return fits;
}

/* Early MySQL 5.7 computes a virtual BLOB's new value over its old one before it logs either. */
static bool is_garbled_before(const struct mysql_column_codec *column_codec,
                              const struct column *column, const struct mysql_server_info *server)
{
    enum binlog_column_type type = column_codec->type->logged_as;
    return !server->mariadb && server->version < 50722 && column->origin == COLUMN_GENERATED &&
           !column->key &&
           (type == BINLOG_TYPE_BLOB || type == BINLOG_TYPE_JSON || type == BINLOG_TYPE_GEOMETRY);
}

static bool init_column(struct mysql_column_codec *column_codec, const struct column *column,
                        const struct binlog_column *logged, const struct mysql_value_format *format,
                        struct error *err)
{
    struct error why;
    if (!mysql_column_codec_init(column_codec, column, &why))
        return error_fatal(err, "type-unsupported", "column `%s`: %s", column->name, why.cause);
    if (!mysql_column_codec_match(column_codec, column, logged, format->server, &why))
        return error_fatal(err, "table-mismatch", "column `%s` is known as %.200s%s%s%s, but %s",
                           column->name, column->type.text, column->type.charset ? " in " : "",
                           column->type.charset ? column->type.charset : "",
                           column->nullable ? "" : " NOT NULL", why.cause);
    mysql_column_codec_reinterpret(column_codec, format->latin1);
    column_codec->shortcut = mysql_value_shortcut(column_codec);
    column_codec->garbled_before = is_garbled_before(column_codec, column, format->server);
    return true;
}

struct entry_column mysql_row_codec_describe(const struct column *column,
                                             const struct mysql_column_codec *column_codec,
                                             size_t index)
{
    const struct mysql_codec_type *type = column_codec->type;
    enum jdbc_type sql_type = column->type.sql_type;
    return (struct entry_column){
        .name = column->name,
        .type = column_codec->type_text ? column_codec->type_text : column->type.text,
        .index = (unsigned)index,
        .key = column->key,
        .sql_type = sql_type,
        .sql_type_null = type->sql_type_null ? type->sql_type_null : sql_type,
        .sql_type_promoted = type->sql_type_promoted ? type->sql_type_promoted : sql_type,
    };
}

static void build_layout(struct mysql_row_codec *codec, const struct mysql_table *t,
                         struct history *history, const struct mysql_server_info *server,
                         struct table_name name)
{
    struct entry_column *columns = xcalloc(codec->count, sizeof *columns);
    codec->memory =
        sizeof *codec + codec->count * (sizeof *codec->columns + LAYOUT_BYTES_PER_COLUMN);
    for (size_t i = 0; i < codec->count; i++) {
        const struct column *column = &t->def.columns[i];
        struct mysql_column_codec *column_codec = &codec->columns[i];
        column_codec->delivered =
            !column->hidden && column_filter_delivers(history, name, column->name);
        column_codec->generated =
            column->hidden ? column->origin == COLUMN_PLAIN : column->origin == COLUMN_GENERATED;
        column_codec->key = column->key;
        column_codec->readable =
            column_codec->delivered &&
            (server->mariadb ? column_codec->generated : column_codec->kind == MYSQL_CODEC_JSON);
        codec->any_readable |= column_codec->readable;
        columns[i] = mysql_row_codec_describe(column, column_codec, i);
        columns[i].hidden = !column_codec->delivered;
        buf_add(&codec->names, column->name, strlen(column->name) + 1);
        codec->json_count += column_codec->kind == MYSQL_CODEC_JSON;
        codec->memory += strlen(column->name) + strlen(column->type.text);
        if (column_codec->labels)
            codec->memory +=
                column_codec->labels->text.capacity + column_codec->labels->ends.capacity;
        if (column->hidden && column->origin == COLUMN_ROW_END &&
            column_codec->kind == MYSQL_CODEC_TEMPORAL)
            codec->row_end = column_codec;
    }
    codec->memory += codec->names.capacity;
    codec->layout = entry_layout_new(columns, codec->count);
    for (size_t i = 0; i < codec->count; i++) {
        if (codec->columns[i].delivered && !codec->columns[i].generated)
            entry_layout_set_required(codec->layout, i);
    }
    free(columns);
}

static struct mysql_row_codec *new_codec(const struct mysql_table *t,
                                         const struct binlog_table *logged,
                                         const struct mysql_value_format *format, struct error *err)
{
    if (logged->count != t->def.column_count) {
        error_fatal(err, "table-mismatch", "it is known with %zu columns, but the binlog has %zu",
                    t->def.column_count, logged->count);
        return NULL;
    }
    struct mysql_row_codec *codec =
        xcalloc(1, sizeof *codec + logged->count * sizeof *codec->columns);
    codec->count = logged->count;
    for (size_t i = 0; i < codec->count; i++) {
        if (!init_column(&codec->columns[i], &t->def.columns[i], &logged->columns[i], format,
                         err)) {
            mysql_row_codec_free(codec);
            return NULL;
        }
    }
    return codec;
}

static struct mysql_row_codec *new_known_codec(struct mysql_table *t, struct span description,
                                               const struct mysql_value_format *format,
                                               struct error *err)
{
    struct mysql_row_codec *codec = NULL;
    struct binlog_table logged;
    if (binlog_table_read(description, format->server, &logged)) {
        add_unsure_hashes(t, &logged);
        add_implicit_key(t, &logged, format->server);
        codec = new_codec(t, &logged, format, err);
    } else if (logged.unknown_type) {
        error_fatal(err, "type-unsupported",
                    "a column has type number %u, which canald cannot decode",
                    logged.unknown_type - 1);
    } else {
        error_fatal(err, "event-malformed", "its TABLE_MAP event is damaged");
    }
    free(logged.columns);
    return codec;
}

static void note_columns(struct buf *notes, struct table_name name, const struct mysql_table *t)
{
    if (!notes)
        return;
    struct column_filter_table table = mysql_column_filter_table(name, t);
    note_add_columns(notes, &table);
    free((void *)table.columns);
}

struct mysql_row_codec *mysql_row_codec_new(const struct source_context *context,
                                            const struct mysql_value_format *format,
                                            struct table_name name, struct span description,
                                            bool *skip, struct error *err)
{
    struct mysql_table *t = mysql_table_load(context->history, format->server, name);
    struct mysql_table *health_check = NULL;
    if ((!t || t->def.state == TABLE_UNKNOWN) &&
        (health_check = describe_health_check(name, description, format->server))) {
        mysql_table_free(t);
        t = health_check;
    }
    /* The column filter's error has a remedy of its own, and no setting or override skips it. */
    if (t && !mysql_column_filter_validate(context->history, name, t, err)) {
        mysql_table_free(t);
        *skip = false;
        return NULL;
    }
    struct mysql_row_codec *codec = NULL;
    if (t && t->def.state == TABLE_KNOWN)
        codec = new_known_codec(t, description, format, err);
    else
        error_fatal(err, "table-unknown", "its definition at this position is not known: %s",
                    t && t->def.unknown_reason ? t->def.unknown_reason
                                               : "the schema history has no such table");
    if (codec) {
        note_columns(emitter_notes(context->emitter), name, t);
        build_layout(codec, t, context->history, format->server, name);
    } else if (text_starts_with(err->code, "table-")) {
        mysql_row_codec_hint(context, name, err);
    } else {
        error_hint(err,
                   "To go on without this table, add it to canal.instance.filter.black.regex.");
    }
    *skip = !codec && ((t && t->def.state == TABLE_SKIPPED) ||
                       context->settings->filter.table_error || context->shared);
    mysql_table_free(t);
    return codec;
}

void mysql_row_codec_free(struct mysql_row_codec *codec)
{
    if (!codec)
        return;
    for (size_t i = 0; i < codec->count; i++)
        mysql_column_codec_free(&codec->columns[i]);
    if (codec->layout)
        entry_layout_free(codec->layout);
    buf_free(&codec->names);
    free(codec);
}

const char *mysql_row_codec_column_name(const struct mysql_row_codec *codec, size_t index)
{
    const char *name = (const char *)codec->names.data;
    while (index-- > 0)
        name += strlen(name) + 1;
    return name;
}
