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

static unsigned label_bytes(const struct mysql_column_codec *f)
{
    if (f->kind == MYSQL_CODEC_ENUM)
        return f->labels->count < 256 ? 1 : 2;
    return f->labels->count > 32 ? 8 : (unsigned)(f->labels->count + 7) / 8;
}

/* Sets the size of f's values, and tells whether the logged type and its metadata are f's. */
static bool match_storage(struct mysql_column_codec *f, const struct binlog_column *logged)
{
    /* MariaDB logs a VECTOR as the VARBINARY that holds its floats. */
    if (f->type->logged_as == BINLOG_TYPE_VECTOR && logged->type == BINLOG_TYPE_VARCHAR) {
        f->counted = true;
        f->size = logged->length > UINT8_MAX ? 2 : 1;
        return logged->length == f->length * sizeof(float);
    }
    if (modern_type(logged->type) != f->type->logged_as)
        return false;
    f->size = (uint8_t)f->type->size;
    f->compressed = logged->compressed;
    if (f->kind == MYSQL_CODEC_TEMPORAL) {
        f->temporal.old = logged->type != f->type->logged_as;
        f->size = (uint8_t)mysql_temporal_size(f->temporal);
        return f->temporal.old || logged->decimals == f->temporal.decimals;
    }
    switch (logged->type) {
    case BINLOG_TYPE_STRING:
    case BINLOG_TYPE_VARCHAR:
        f->counted = true;
        f->size = logged->length > UINT8_MAX ? 2 : 1;
        return logged->length == f->length * mysql_charset_width(f->charset) + f->compressed;
    case BINLOG_TYPE_BLOB:
    case BINLOG_TYPE_GEOMETRY:
    case BINLOG_TYPE_JSON:
    case BINLOG_TYPE_VECTOR:
        f->counted = true;
        return logged->length == f->size &&
               (!logged->dimensions || logged->dimensions == f->length);
    case BINLOG_TYPE_DECIMAL:
        f->size =
            (uint8_t)mysql_decimal_size((struct mysql_decimal_type){ f->length, f->decimals });
        return logged->length == f->length && logged->decimals == f->decimals;
    case BINLOG_TYPE_BIT:
        f->size = (uint8_t)((f->length + 7) / 8);
        return logged->length == f->length;
    case BINLOG_TYPE_ENUM:
    case BINLOG_TYPE_SET:
        f->size = (uint8_t)label_bytes(f);
        return logged->length == f->size;
    default:
        return true;
    }
}

static bool match_sign(const struct mysql_column_codec *f, const struct binlog_column *logged,
                       struct error *err)
{
    if (f->kind == MYSQL_CODEC_YEAR || !(f->is_unsigned ? logged->is_signed : logged->is_unsigned))
        return true;
    return error_set(err, "the log has it %s", logged->is_signed ? "signed" : "unsigned");
}

static bool match_charset(const struct mysql_column_codec *f, const struct binlog_column *logged,
                          const struct mysql_server_info *server, struct error *err)
{
    const char *name = logged->collation ? mysql_server_charset(server, logged->collation) : NULL;
    if (!name || f->kind == MYSQL_CODEC_UUID || f->kind == MYSQL_CODEC_INET ||
        mysql_charset_find(name) == f->charset)
        return true;
    return error_set(err, "the log has it in the character set %s", name);
}

/* A catalog shows a question mark for what it cannot spell, and binary labels as if they were
 * text. */
static bool label_fits(const struct mysql_column_codec *f, struct span known, struct span logged)
{
    return span_equal(known, logged) || memchr(known.data, '?', known.size) ||
           f->charset == mysql_charset_find("binary");
}

static bool match_labels(struct mysql_column_codec *f, const struct binlog_column *logged,
                         struct error *err)
{
    if (logged->label_count == 0)
        return true;
    if (logged->label_count != f->labels->count)
        return error_set(err, "the log has %" PRIu64 " labels for it", logged->label_count);
    struct labels *labels = labels_new();
    struct buf scratch = { 0 };
    struct input list = input_over(logged->labels);
    struct span label;
    bool same = true;
    for (uint64_t size; same && input_packed(&list, &size) && input_span(&list, size, &label);) {
        label = mysql_charset_decode_sql(f->charset, label, &scratch);
        same = label_fits(f, labels_get(f->labels, labels->count), label) ||
               error_set(err, "the log has '%.*s' as its label %zu", (int)label.size, label.data,
                         labels->count + 1);
        labels_add(labels, label);
    }
    buf_free(&scratch);
    labels_free(f->labels);
    f->labels = labels;
    return same;
}

static bool match_name(const struct column *column, struct span name, struct error *err)
{
    if (!name.data || (name.size == strlen(column->name) &&
                       strncasecmp((const char *)name.data, column->name, name.size) == 0))
        return true;
    return error_set(err, "the log calls it `%.*s`", (int)name.size, name.data);
}

static bool match_nullable(const struct column *column, bool nullable, struct error *err)
{
    if (nullable == column->nullable || column->nullable_unsure)
        return true;
    return error_set(err, "the log has it as %s", nullable ? "nullable" : "NOT NULL");
}

bool mysql_column_codec_match(struct mysql_column_codec *f, const struct column *column,
                              const struct binlog_column *logged,
                              const struct mysql_server_info *server, struct error *err)
{
    if (!column->hidden && !match_name(column, logged->name, err))
        return false;
    if (!match_storage(f, logged))
        return error_set(err, "the log has another type (number %u, length %u, decimals %u)",
                         logged->type, logged->length, logged->decimals);
    /* Of a hidden column only the size matters. */
    return column->hidden ||
           (match_sign(f, logged, err) && match_charset(f, logged, server, err) &&
            match_labels(f, logged, err) && match_nullable(column, logged->nullable, err));
}
