#include "source/mysql/row/column_codec.h"

#include <stdlib.h>

#include "base/float.h"
#include "protocol/alloc.h"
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

static void set_arguments(struct mysql_column_codec *f, const struct type *type)
{
    switch (f->kind) {
    case MYSQL_CODEC_INTEGER:
    case MYSQL_CODEC_DECIMAL:
    case MYSQL_CODEC_REAL:
    case MYSQL_CODEC_YEAR:
        f->length = type->precision;
        f->decimals = type->scale;
        f->has_decimals = type->has_scale;
        break;
    case MYSQL_CODEC_TEMPORAL:
        f->length = f->temporal.decimals = type->scale;
        f->temporal.kind = type->kind == TYPE_DATE       ? MYSQL_TEMPORAL_DATE
                           : type->kind == TYPE_TIME     ? MYSQL_TEMPORAL_TIME
                           : type->kind == TYPE_DATETIME ? MYSQL_TEMPORAL_DATETIME
                                                         : MYSQL_TEMPORAL_TIMESTAMP;
        break;
    case MYSQL_CODEC_UUID:
        f->length = f->type->size;
        break;
    default:
        f->length = f->type->logged_as == BINLOG_TYPE_BLOB ? 0 : type->length;
    }
}

static bool arguments_fit(const struct mysql_column_codec *f)
{
    switch (f->kind) {
    case MYSQL_CODEC_INTEGER:
    case MYSQL_CODEC_PADDED_BYTES:
        return f->length <= UINT8_MAX;
    case MYSQL_CODEC_REAL:
        return f->length <= UINT8_MAX && f->decimals <= FLOAT_MAX_DECIMALS;
    case MYSQL_CODEC_DECIMAL:
        return f->length > 0 && f->length <= 65 && f->decimals <= f->length;
    case MYSQL_CODEC_TEMPORAL:
        return f->length <= MYSQL_TEMPORAL_MAX_DECIMALS;
    case MYSQL_CODEC_BIT:
        return f->length > 0 && f->length <= 64;
    case MYSQL_CODEC_SET:
        return f->labels->count <= 64;
    default:
        return f->length <= UINT16_MAX;
    }
}

static bool find_charset(struct mysql_column_codec *f, const struct column *column,
                         struct error *err)
{
    bool text =
        f->kind == MYSQL_CODEC_TEXT || f->kind == MYSQL_CODEC_ENUM || f->kind == MYSQL_CODEC_SET;
    f->charset = mysql_charset_find(text && column->type.charset ? column->type.charset : "binary");
    if (f->kind == MYSQL_CODEC_TEXT && !column->type.charset)
        return error_set(err, "its character set is not known");
    return f->charset || error_set(err,
                                   "its character set, %s, is not one that canald and the "
                                   "system's iconv can decode",
                                   column->type.charset);
}

bool mysql_column_codec_init(struct mysql_column_codec *f, const struct column *column,
                             struct error *err)
{
    const struct type *type = &column->type;
    *f = (struct mysql_column_codec){ .type = find_type(type),
                                      .labels = labels_copy(type->labels),
                                      .is_unsigned = type->is_unsigned,
                                      .zerofill = type->zerofill };
    if (f->type) {
        f->kind = f->type->kind;
        set_arguments(f, type);
        if (!find_charset(f, column, err))
            return false;
    }
    if (!f->type || !arguments_fit(f))
        return error_set(err, "its type, %s, is not one that canald can decode", type->text);
    return true;
}

void mysql_column_codec_free(struct mysql_column_codec *f)
{
    labels_free(f->labels);
    free(f->type_text);
    f->labels = NULL;
    f->type_text = NULL;
}

/* The text of an ENUM or SET type with these labels. */
static char *spell_type(const struct mysql_column_codec *f, const struct labels *labels)
{
    struct buf type = { 0 };
    buf_add_text(&type, f->type->name);
    for (size_t i = 0; i < labels->count; i++) {
        buf_add_text(&type, i == 0 ? "('" : "','");
        mysql_label_add_escaped(&type, labels_get(labels, i));
    }
    buf_add_text(&type, "')");
    char *text = xstrdup(buf_text(&type));
    buf_free(&type);
    return text;
}

void mysql_column_codec_reinterpret(struct mysql_column_codec *f, const struct mysql_charset *held)
{
    if (!held || f->charset != mysql_charset_find("latin1"))
        return;
    f->charset = held;
    if (!f->labels)
        return;
    struct labels *labels = labels_new();
    struct buf scratch = { 0 };
    for (size_t i = 0; i < f->labels->count; i++)
        labels_add(labels, mysql_charset_reinterpret(held, labels_get(f->labels, i), &scratch));
    buf_free(&scratch);
    if (!span_equal(buf_span(&labels->text), buf_span(&f->labels->text)))
        f->type_text = spell_type(f, labels);
    labels_free(f->labels);
    f->labels = labels;
}
