#include "source/mysql/row/column_codec.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/float.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/label.h"

enum java_type {
    JAVA_BIT = -7,
    JAVA_TINYINT = -6,
    JAVA_BIGINT = -5,
    JAVA_CHAR = 1,
    JAVA_DECIMAL = 3,
    JAVA_INTEGER = 4,
    JAVA_SMALLINT = 5,
    JAVA_REAL = 7,
    JAVA_DOUBLE = 8,
    JAVA_VARCHAR = 12,
    JAVA_DATE = 91,
    JAVA_TIME = 92,
    JAVA_TIMESTAMP = 93,
    JAVA_OTHER = 1111,
    JAVA_BLOB = 2004,
    JAVA_CLOB = 2005,
};

static const struct mysql_codec_type types[] = {
    { "int", MYSQL_CODEC_INTEGER, BINLOG_TYPE_LONG, 4, JAVA_INTEGER, 0, JAVA_BIGINT },
    { "bigint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_LONGLONG, 8, JAVA_BIGINT, 0, JAVA_DECIMAL },
    { "tinyint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_TINY, 1, JAVA_TINYINT, 0, JAVA_SMALLINT },
    { "smallint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_SHORT, 2, JAVA_SMALLINT, 0, JAVA_INTEGER },
    { "mediumint", MYSQL_CODEC_INTEGER, BINLOG_TYPE_INT24, 3, JAVA_INTEGER, 0, 0 },
    { "varchar", MYSQL_CODEC_TEXT, BINLOG_TYPE_VARCHAR, 0, JAVA_VARCHAR, 0, 0 },
    { "char", MYSQL_CODEC_TEXT, BINLOG_TYPE_STRING, 0, JAVA_CHAR, 0, 0 },
    { "decimal", MYSQL_CODEC_DECIMAL, BINLOG_TYPE_DECIMAL, 0, JAVA_DECIMAL, 0, 0 },
    { "float", MYSQL_CODEC_REAL, BINLOG_TYPE_FLOAT, 4, JAVA_REAL, 0, 0 },
    { "double", MYSQL_CODEC_REAL, BINLOG_TYPE_DOUBLE, 8, JAVA_DOUBLE, 0, 0 },
    { "date", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_DATE, 0, JAVA_DATE, 0, 0 },
    { "time", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_TIME, 0, JAVA_TIME, 0, 0 },
    { "datetime", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_DATETIME, 0, JAVA_TIMESTAMP, 0, 0 },
    { "timestamp", MYSQL_CODEC_TEMPORAL, BINLOG_TYPE_TIMESTAMP, 0, JAVA_TIMESTAMP, 0, 0 },
    { "year", MYSQL_CODEC_YEAR, BINLOG_TYPE_YEAR, 1, JAVA_VARCHAR, 0, 0 },
    { "bit", MYSQL_CODEC_BIT, BINLOG_TYPE_BIT, 0, JAVA_BIT, 0, 0 },
    { "enum", MYSQL_CODEC_ENUM, BINLOG_TYPE_ENUM, 0, JAVA_INTEGER, 0, 0 },
    { "set", MYSQL_CODEC_SET, BINLOG_TYPE_SET, 0, JAVA_BIT, JAVA_BLOB, 0 },
    { "json", MYSQL_CODEC_JSON, BINLOG_TYPE_JSON, 4, JAVA_VARCHAR, JAVA_OTHER, 0 },
    { "tinytext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 1, JAVA_CLOB, 0, 0 },
    { "text", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 2, JAVA_CLOB, 0, 0 },
    { "mediumtext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 3, JAVA_CLOB, 0, 0 },
    { "longtext", MYSQL_CODEC_TEXT, BINLOG_TYPE_BLOB, 4, JAVA_CLOB, 0, 0 },
    { "binary", MYSQL_CODEC_PADDED_BYTES, BINLOG_TYPE_STRING, 0, JAVA_BLOB, 0, 0 },
    { "varbinary", MYSQL_CODEC_BYTES, BINLOG_TYPE_VARCHAR, 0, JAVA_BLOB, 0, 0 },
    { "tinyblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 1, JAVA_BLOB, 0, 0 },
    { "blob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 2, JAVA_BLOB, 0, 0 },
    { "mediumblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 3, JAVA_BLOB, 0, 0 },
    { "longblob", MYSQL_CODEC_BYTES, BINLOG_TYPE_BLOB, 4, JAVA_BLOB, 0, 0 },
    { "geometry", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "point", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "linestring", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "polygon", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multipoint", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multilinestring", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multipolygon", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "geometrycollection", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "geomcollection", MYSQL_CODEC_BYTES, BINLOG_TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "vector", MYSQL_CODEC_BYTES, BINLOG_TYPE_VECTOR, 4, JAVA_BLOB, 0, 0 },
    { "uuid", MYSQL_CODEC_UUID, BINLOG_TYPE_STRING, 16, JAVA_CHAR, 0, 0 },
    { "inet6", MYSQL_CODEC_INET, BINLOG_TYPE_STRING, 16, JAVA_CHAR, 0, 0 },
    { "inet4", MYSQL_CODEC_INET, BINLOG_TYPE_STRING, 4, JAVA_CHAR, 0, 0 },
};

void mysql_labels_add(struct mysql_codec_labels *l, struct span label)
{
    buf_add_span(&l->text, label);
    buf_add(&l->ends, &l->text.size, sizeof l->text.size);
    l->count++;
}

/* Each parse_ function returns what follows its part, or NULL. */

static const char *parse_name(const char *at, struct mysql_column_codec *f)
{
    size_t size = strcspn(at, "( ");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strncmp(at, types[i].name, size) == 0 && types[i].name[size] == '\0') {
            f->type = &types[i];
            f->kind = types[i].kind;
            return at + size;
        }
    }
    return NULL;
}

static char unescape(char c)
{
    return c == '0' ? '\0' : c == 'n' ? '\n' : c == 'r' ? '\r' : c == 'Z' ? '\032' : c;
}

static const char *parse_quoted(const char *at, struct buf *label)
{
    if (*at++ != '\'')
        return NULL;
    for (; *at; at++) {
        if (*at == '\'' && *++at != '\'')
            return at;
        buf_add_byte(label, (uint8_t)(*at == '\\' && at[1] ? unescape(*++at) : *at));
    }
    return NULL;
}

/* MySQL 8 writes x'...' for a label that it cannot show as text. */
static const char *parse_hex(const char *at, const struct mysql_charset *charset, struct buf *label)
{
    struct buf bytes = { 0 }, scratch = { 0 };
    for (; isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1]); at += 2)
        buf_add_byte(&bytes, (uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16));
    buf_add_span(label, mysql_charset_decode_sql(charset, buf_span(&bytes), &scratch));
    buf_free(&bytes);
    buf_free(&scratch);
    return *at == '\'' ? at + 1 : NULL;
}

static const char *parse_labels(const char *at, struct mysql_column_codec *f)
{
    struct buf label = { 0 };
    f->labels = xcalloc(1, sizeof *f->labels);
    for (char before = '('; at && *at == before; before = ',') {
        label.size = 0;
        bool hex = at[1] == 'x' && at[2] == '\'';
        at = hex ? parse_hex(at + 3, f->charset, &label) : parse_quoted(at + 1, &label);
        mysql_labels_add(f->labels, buf_span(&label));
    }
    buf_free(&label);
    return at && *at == ')' && f->labels->count > 0 ? at + 1 : NULL;
}

static const char *parse_arguments(const char *at, struct mysql_column_codec *f)
{
    if (*at != '(')
        return at;
    char *end;
    unsigned long length = strtoul(at + 1, &end, 10), decimals = 0;
    f->has_decimals = *end == ',';
    if (f->has_decimals)
        decimals = strtoul(end + 1, &end, 10);
    f->length = (uint32_t)length;
    f->decimals = (uint8_t)decimals;
    return *end == ')' && length <= UINT16_MAX && decimals <= UINT8_MAX ? end + 1 : NULL;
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
        return true;
    }
}

static bool find_charset(struct mysql_column_codec *f, const struct mysql_column *column,
                         struct error *err)
{
    bool text =
        f->kind == MYSQL_CODEC_TEXT || f->kind == MYSQL_CODEC_ENUM || f->kind == MYSQL_CODEC_SET;
    f->charset = mysql_charset_find(text && column->charset ? column->charset : "binary");
    if (f->kind == MYSQL_CODEC_TEXT && !column->charset)
        return error_set(err, "its character set is not known");
    return f->charset || error_set(err,
                                   "its character set, %s, is not one that canald and the "
                                   "system's iconv can decode",
                                   column->charset);
}

bool mysql_column_codec_parse(struct mysql_column_codec *f, const struct mysql_column *column,
                              struct error *err)
{
    *f = (struct mysql_column_codec){ 0 };
    const char *at = parse_name(column->type, f);
    if (at && !find_charset(f, column, err))
        return false;
    if (at)
        at = f->kind == MYSQL_CODEC_ENUM || f->kind == MYSQL_CODEC_SET ? parse_labels(at, f)
                                                                       : parse_arguments(at, f);
    if (!at || !arguments_fit(f))
        return error_set(err, "its type, %s, is not one that canald can decode", column->type);

    f->is_unsigned = strstr(at, " unsigned") != NULL;
    f->zerofill = strstr(at, " zerofill") != NULL;
    if (f->kind == MYSQL_CODEC_UUID || f->kind == MYSQL_CODEC_INET)
        f->length = f->type->size;
    if (f->kind == MYSQL_CODEC_TEMPORAL) {
        enum binlog_column_type type = f->type->logged_as;
        f->temporal.decimals = (uint8_t)f->length;
        f->temporal.kind = type == BINLOG_TYPE_DATE       ? MYSQL_TEMPORAL_DATE
                           : type == BINLOG_TYPE_TIME     ? MYSQL_TEMPORAL_TIME
                           : type == BINLOG_TYPE_DATETIME ? MYSQL_TEMPORAL_DATETIME
                                                          : MYSQL_TEMPORAL_TIMESTAMP;
    }
    return true;
}

void mysql_column_codec_free(struct mysql_column_codec *f)
{
    if (f->labels) {
        buf_free(&f->labels->text);
        buf_free(&f->labels->ends);
        free(f->labels->type);
    }
    free(f->labels);
    f->labels = NULL;
}

/* The reverse of parse_labels. */
static char *spell_type(const struct mysql_column_codec *f, const struct mysql_codec_labels *labels)
{
    struct buf type = { 0 };
    buf_add_text(&type, f->type->name);
    for (size_t i = 0; i < labels->count; i++) {
        buf_add_text(&type, i == 0 ? "('" : "','");
        mysql_label_add_escaped(&type, mysql_labels_get(labels, i));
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
    struct mysql_codec_labels *labels = xcalloc(1, sizeof *labels);
    struct buf scratch = { 0 };
    for (size_t i = 0; i < f->labels->count; i++)
        mysql_labels_add(labels,
                         mysql_charset_reinterpret(held, mysql_labels_get(f->labels, i), &scratch));
    buf_free(&scratch);
    if (!span_equal(buf_span(&labels->text), buf_span(&f->labels->text)))
        labels->type = spell_type(f, labels);
    mysql_column_codec_free(f);
    f->labels = labels;
}
