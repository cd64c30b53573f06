#include "source/mysql/row/column_codec.h"

#include <stdlib.h>

#include "base/float.h"
#include "source/mysql/ddl/label.h"

static const struct mysql_codec_type types[] = {
    { TYPE_INTEGER, 4, "int", MYSQL_CODEC_INTEGER, BINLOG_TYPE_LONG, 4, 0, JDBC_BIGINT },
    { TYPE_INTEGER, 8, "bigint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_LONGLONG, 8, 0, JDBC_DECIMAL },
    { TYPE_INTEGER, 1, "tinyint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_TINY, 1, 0, JDBC_SMALLINT },
    { TYPE_INTEGER, 2, "smallint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_SHORT, 2, 0, JDBC_INTEGER },
    { TYPE_INTEGER, 3, "mediumint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_INT24, 3, 0, 0 },
    { TYPE_VARCHAR, 0, "varchar", MYSQL_CODEC_TEXT, BINLOG_TYPE_VARCHAR, 0, 0, 0 },
    { TYPE_CHAR, 0, "char", MYSQL_CODEC_TEXT, BINLOG_TYPE_STRING, 0, 0, 0 },
    { TYPE_DECIMAL, 0, "decimal", MYSQL_CODEC_DECIMAL, BINLOG_TYPE_DECIMAL, 0, 0, 0 },
    { TYPE_FLOAT, 0, "float", MYSQL_CODEC_REAL, BINLOG_TYPE_FLOAT, 4, 0, 0 },
    { TYPE_DOUBLE, 0, "double", MYSQL_CODEC_REAL, BINLOG_TYPE_DOUBLE, 8, 0, 0 },
    { TYPE_DATE, 0, "date", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_DATE, 0, 0, 0 },
    { TYPE_TIME, 0, "time", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_TIME, 0, 0, 0 },
    { TYPE_DATETIME, 0, "datetime", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_DATETIME, 0, 0, 0 },
    { TYPE_TIMESTAMP, 0, "timestamp", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_TIMESTAMP, 0, 0, 0 },
    { TYPE_YEAR, 0, "year", MYSQL_CODEC_YEAR, BINLOG_TYPE_YEAR, 1, 0, 0 },
    { TYPE_BITS, 0, "bit", MYSQL_CODEC_BIT, BINLOG_TYPE_BIT, 0, 0, 0 },
    { TYPE_ENUM, 0, "enum", MYSQL_CODEC_ENUM, BINLOG_TYPE_ENUM, 0, 0, 0 },
    { TYPE_SET, 0, "set", MYSQL_CODEC_SET, BINLOG_TYPE_SET, 0, JDBC_BLOB, 0 },
    { TYPE_JSON, 0, "json", MYSQL_CODEC_JSON, BINLOG_TYPE_JSON, 4, JDBC_OTHER, 0 },
    { TYPE_TEXT, 0xFF, "tinytext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 1, 0, 0 },
    { TYPE_TEXT, 0xFFFF, "text", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 2, 0, 0 },
    { TYPE_TEXT, 0xFFFFFF, "mediumtext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 3, 0, 0 },
    { TYPE_TEXT, 0xFFFFFFFF, "longtext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 4, 0, 0 },
    { TYPE_BINARY, 0, "binary", MYSQL_CODEC_PADDED_BYTES, BINLOG_TYPE_STRING, 0, 0, 0 },
    { TYPE_VARBINARY, 0, "varbinary", MYSQL_CODEC_BYTES, BINLOG_TYPE_VARCHAR, 0, 0, 0 },
    { TYPE_BLOB, 0xFF, "tinyblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 1, 0, 0 },
    { TYPE_BLOB, 0xFFFF, "blob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 2, 0, 0 },
    { TYPE_BLOB, 0xFFFFFF, "mediumblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 3, 0, 0 },
    { TYPE_BLOB, 0xFFFFFFFF, "longblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 4, 0, 0 },
    { TYPE_GEOMETRY, 0, "geometry", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, 0, 0 },
    { TYPE_VECTOR, 0, "vector", MYSQL_CODEC_BYTES, BINLOG_TYPE_VECTOR, 4, 0, 0 },
    { TYPE_UUID, 0, "uuid", MYSQL_CODEC_UUID, BINLOG_TYPE_STRING, 16, 0, 0 },
    { TYPE_INET, 16, "inet6", MYSQL_CODEC_INET, BINLOG_TYPE_STRING, 16, 0, 0 },
    { TYPE_INET, 4, "inet4", MYSQL_CODEC_INET, BINLOG_TYPE_STRING, 4, 0, 0 },
};

static const struct mysql_codec_type *find_type(const struct type *type)
{
    for (const struct mysql_codec_type *t = types; t < types + COUNT_OF(types); t++) {
        if (t->type_kind == type->kind && (t->type_length == 0 || t->type_length == type->length))
            return t;
    }
    return NULL;
}

static void set_arguments(struct mysql_column_codec *codec, const struct type *type)
{
    switch (codec->kind) {
    case MYSQL_CODEC_INTEGER:
    case MYSQL_CODEC_DECIMAL:
    case MYSQL_CODEC_REAL:
    case MYSQL_CODEC_YEAR:
        codec->length = type->precision;
        codec->decimals = type->scale;
        codec->has_decimals = type->has_scale;
        break;
    case MYSQL_CODEC_TEMPORAL:
        codec->length = codec->temporal.decimals = type->scale;
        codec->temporal.kind = type->kind == TYPE_DATE       ? MYSQL_TEMPORAL_DATE
                               : type->kind == TYPE_TIME     ? MYSQL_TEMPORAL_TIME
                               : type->kind == TYPE_DATETIME ? MYSQL_TEMPORAL_DATETIME
                                                             : MYSQL_TEMPORAL_TIMESTAMP;
        break;
    case MYSQL_CODEC_UUID:
        codec->length = codec->type->size;
        break;
    default:
        codec->length = codec->type->logged_as == BINLOG_TYPE_BLOB ? 0 : type->length;
    }
}

static bool arguments_are_valid(const struct mysql_column_codec *codec)
{
    switch (codec->kind) {
    case MYSQL_CODEC_INTEGER:
    case MYSQL_CODEC_PADDED_BYTES:
        return codec->length <= UINT8_MAX;
    case MYSQL_CODEC_REAL:
        return codec->length <= UINT8_MAX && codec->decimals <= FLOAT_MAX_DECIMALS;
    case MYSQL_CODEC_DECIMAL:
        return codec->length > 0 && codec->length <= 65 && codec->decimals <= codec->length;
    case MYSQL_CODEC_TEMPORAL:
        return codec->length <= MYSQL_TEMPORAL_MAX_DECIMALS;
    case MYSQL_CODEC_BIT:
        return codec->length > 0 && codec->length <= 64;
    case MYSQL_CODEC_SET:
        return codec->labels->count <= 64;
    default:
        return codec->length <= UINT16_MAX;
    }
}

static bool find_charset(struct mysql_column_codec *codec, const struct column *column,
                         struct error *err)
{
    bool text = codec->kind == MYSQL_CODEC_TEXT || codec->kind == MYSQL_CODEC_ENUM ||
                codec->kind == MYSQL_CODEC_SET;
    codec->charset =
        mysql_charset_find(text && column->type.charset ? column->type.charset : "binary");
    if (codec->kind == MYSQL_CODEC_TEXT && !column->type.charset)
        return error_set(err, "its character set is not known");
    return codec->charset || error_set(err,
                                       "its character set, %s, is not one that canald and the "
                                       "system's iconv can decode",
                                       column->type.charset);
}

bool mysql_column_codec_init(struct mysql_column_codec *codec, const struct column *column,
                             struct error *err)
{
    const struct type *type = &column->type;
    *codec = (struct mysql_column_codec){ .type = find_type(type),
                                          .labels = labels_copy(type->labels),
                                          .is_unsigned = type->is_unsigned,
                                          .zerofill = type->zerofill };
    if (codec->type) {
        codec->kind = codec->type->kind;
        set_arguments(codec, type);
        if (!find_charset(codec, column, err))
            return false;
    }
    if (!codec->type || !arguments_are_valid(codec))
        return error_set(err, "its type, %s, is not one that canald can decode", type->text);
    return true;
}

void mysql_column_codec_free(struct mysql_column_codec *codec)
{
    labels_free(codec->labels);
    free(codec->type_text);
    codec->labels = NULL;
    codec->type_text = NULL;
}

/* Returns the text of the codec's ENUM or SET type with labels. The caller frees the text. */
static char *format_type(const struct mysql_column_codec *codec, const struct labels *labels)
{
    struct buf type = { 0 };
    buf_add_text(&type, codec->type->name);
    for (size_t i = 0; i < labels->count; i++) {
        buf_add_text(&type, i == 0 ? "('" : "','");
        mysql_label_add_escaped(&type, labels_get(labels, i));
    }
    buf_add_text(&type, "')");
    return buf_to_string(&type);
}

void mysql_column_codec_reinterpret(struct mysql_column_codec *codec,
                                    const struct mysql_charset *actual)
{
    if (!actual || codec->charset != mysql_charset_find("latin1"))
        return;
    codec->charset = actual;
    if (!codec->labels)
        return;
    struct labels *labels = labels_new();
    struct buf scratch = { 0 };
    for (size_t i = 0; i < codec->labels->count; i++)
        labels_add(labels,
                   mysql_charset_reinterpret(actual, labels_get(codec->labels, i), &scratch));
    buf_free(&scratch);
    if (!span_equal(buf_span(&labels->text), buf_span(&codec->labels->text)))
        codec->type_text = format_type(codec, labels);
    labels_free(codec->labels);
    codec->labels = labels;
}
