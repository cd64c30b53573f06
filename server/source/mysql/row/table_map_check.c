#include "source/mysql/row/table_map_check.h"

#include <inttypes.h>
#include <strings.h>

#include "base/input.h"
#include "source/mysql/row/decimal.h"

static enum binlog_column_type modern_type(enum binlog_column_type type)
{
    return type == BINLOG_TYPE_OLD_TIME        ? BINLOG_TYPE_TIME
           : type == BINLOG_TYPE_OLD_DATETIME  ? BINLOG_TYPE_DATETIME
           : type == BINLOG_TYPE_OLD_TIMESTAMP ? BINLOG_TYPE_TIMESTAMP
                                               : type;
}

static unsigned label_bytes(const struct mysql_column_codec *codec)
{
    if (codec->kind == MYSQL_CODEC_ENUM)
        return codec->labels->count < 256 ? 1 : 2;
    return codec->labels->count > 32 ? 8 : (unsigned)(codec->labels->count + 7) / 8;
}

/* Sets how codec's values are stored. Returns whether logged has the same type and metadata. */
static bool match_storage(struct mysql_column_codec *codec, const struct binlog_column *logged)
{
    /* MariaDB logs a VECTOR as the VARBINARY that holds its floats. */
    if (codec->type->logged_as == BINLOG_TYPE_VECTOR && logged->type == BINLOG_TYPE_VARCHAR) {
        codec->counted = true;
        codec->size = logged->length > UINT8_MAX ? 2 : 1;
        return logged->length == codec->length * sizeof(float);
    }
    if (modern_type(logged->type) != codec->type->logged_as)
        return false;
    codec->size = (uint8_t)codec->type->size;
    codec->compressed = logged->compressed;
    if (codec->kind == MYSQL_CODEC_TEMPORAL) {
        codec->temporal.old = logged->type != codec->type->logged_as;
        codec->size = (uint8_t)mysql_temporal_size(codec->temporal);
        return codec->temporal.old || logged->decimals == codec->temporal.decimals;
    }
    switch (logged->type) {
    case BINLOG_TYPE_STRING:
    case BINLOG_TYPE_VARCHAR:
        codec->counted = true;
        codec->size = logged->length > UINT8_MAX ? 2 : 1;
        return logged->length ==
               codec->length * mysql_charset_width(codec->charset) + codec->compressed;
    case BINLOG_TYPE_BLOB:
    case BINLOG_TYPE_GEOMETRY:
    case BINLOG_TYPE_JSON:
    case BINLOG_TYPE_VECTOR:
        codec->counted = true;
        return logged->length == codec->size &&
               (!logged->dimensions || logged->dimensions == codec->length);
    case BINLOG_TYPE_DECIMAL:
        codec->size = (uint8_t)mysql_decimal_size(
            (struct mysql_decimal_type){ codec->length, codec->decimals });
        return logged->length == codec->length && logged->decimals == codec->decimals;
    case BINLOG_TYPE_BIT:
        codec->size = (uint8_t)((codec->length + 7) / 8);
        return logged->length == codec->length;
    case BINLOG_TYPE_ENUM:
    case BINLOG_TYPE_SET:
        codec->size = (uint8_t)label_bytes(codec);
        return logged->length == codec->size;
    default:
        return true;
    }
}

static bool match_sign(const struct mysql_column_codec *codec, const struct binlog_column *logged,
                       struct error *err)
{
    if (codec->kind == MYSQL_CODEC_YEAR ||
        !(codec->is_unsigned ? logged->is_signed : logged->is_unsigned))
        return true;
    return error_set(err, "the binlog has it %s", logged->is_signed ? "signed" : "unsigned");
}

static bool match_charset(const struct mysql_column_codec *codec,
                          const struct binlog_column *logged,
                          const struct mysql_server_info *server, struct error *err)
{
    const char *name = logged->collation ? mysql_server_charset(server, logged->collation) : NULL;
    if (!name || codec->kind == MYSQL_CODEC_UUID || codec->kind == MYSQL_CODEC_INET ||
        mysql_charset_find(name) == codec->charset)
        return true;
    return error_set(err, "the binlog has it in the character set %s", name);
}

/* Whether the label known, from the history, can be the label logged. The catalog prints a question
 * mark for a character that it cannot represent, and binary labels as if they were text. */
static bool label_fits(const struct mysql_column_codec *codec, struct span known,
                       struct span logged)
{
    return span_equal(known, logged) || memchr(known.data, '?', known.size) ||
           codec->charset == mysql_charset_find("binary");
}

static bool match_labels(struct mysql_column_codec *codec, const struct binlog_column *logged,
                         struct error *err)
{
    if (logged->label_count == 0)
        return true;
    if (logged->label_count != codec->labels->count)
        return error_set(err, "the binlog has %" PRIu64 " labels for it", logged->label_count);
    struct labels *labels = labels_new();
    struct buf scratch = { 0 };
    struct input list = input_over(logged->labels);
    struct span label;
    bool same = true;
    for (uint64_t size; same && input_packed(&list, &size) && input_span(&list, size, &label);) {
        label = mysql_charset_decode_sql(codec->charset, label, &scratch);
        same = label_fits(codec, labels_get(codec->labels, labels->count), label) ||
               error_set(err, "the binlog has '%.*s' as its label %zu", (int)label.size, label.data,
                         labels->count + 1);
        labels_add(labels, label);
    }
    buf_free(&scratch);
    labels_free(codec->labels);
    codec->labels = labels;
    return same;
}

static bool match_name(const struct column *column, struct span name, struct error *err)
{
    if (!name.data || (name.size == strlen(column->name) &&
                       strncasecmp((const char *)name.data, column->name, name.size) == 0))
        return true;
    return error_set(err, "the binlog calls it `%.*s`", (int)name.size, name.data);
}

static bool match_nullable(const struct column *column, bool nullable, struct error *err)
{
    if (nullable == column->nullable || column->nullable_unsure)
        return true;
    return error_set(err, "the binlog has it as %s", nullable ? "nullable" : "NOT NULL");
}

bool mysql_column_codec_match(struct mysql_column_codec *codec, const struct column *column,
                              const struct binlog_column *logged,
                              const struct mysql_server_info *server, struct error *err)
{
    if (!column->hidden && !match_name(column, logged->name, err))
        return false;
    if (!match_storage(codec, logged))
        return error_set(err, "the binlog has another type (number %u, length %u, decimals %u)",
                         logged->type, logged->length, logged->decimals);
    /* Of a hidden column only the size matters. */
    return column->hidden ||
           (match_sign(codec, logged, err) && match_charset(codec, logged, server, err) &&
            match_labels(codec, logged, err) && match_nullable(column, logged->nullable, err));
}
