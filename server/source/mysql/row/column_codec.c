#include "source/mysql/row/column_codec.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/label.h"
#include "base/float.h"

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

static const struct field_type types[] = {
    { "int", FIELD_INTEGER, TYPE_LONG, 4, JAVA_INTEGER, 0, JAVA_BIGINT },
    { "bigint", FIELD_INTEGER, TYPE_LONGLONG, 8, JAVA_BIGINT, 0, JAVA_DECIMAL },
    { "tinyint", FIELD_INTEGER, TYPE_TINY, 1, JAVA_TINYINT, 0, JAVA_SMALLINT },
    { "smallint", FIELD_INTEGER, TYPE_SHORT, 2, JAVA_SMALLINT, 0, JAVA_INTEGER },
    { "mediumint", FIELD_INTEGER, TYPE_INT24, 3, JAVA_INTEGER, 0, 0 },
    { "varchar", FIELD_TEXT, TYPE_VARCHAR, 0, JAVA_VARCHAR, 0, 0 },
    { "char", FIELD_TEXT, TYPE_STRING, 0, JAVA_CHAR, 0, 0 },
    { "decimal", FIELD_DECIMAL, TYPE_DECIMAL, 0, JAVA_DECIMAL, 0, 0 },
    { "float", FIELD_REAL, TYPE_FLOAT, 4, JAVA_REAL, 0, 0 },
    { "double", FIELD_REAL, TYPE_DOUBLE, 8, JAVA_DOUBLE, 0, 0 },
    { "date", FIELD_TEMPORAL, TYPE_DATE, 0, JAVA_DATE, 0, 0 },
    { "time", FIELD_TEMPORAL, TYPE_TIME, 0, JAVA_TIME, 0, 0 },
    { "datetime", FIELD_TEMPORAL, TYPE_DATETIME, 0, JAVA_TIMESTAMP, 0, 0 },
    { "timestamp", FIELD_TEMPORAL, TYPE_TIMESTAMP, 0, JAVA_TIMESTAMP, 0, 0 },
    { "year", FIELD_YEAR, TYPE_YEAR, 1, JAVA_VARCHAR, 0, 0 },
    { "bit", FIELD_BIT, TYPE_BIT, 0, JAVA_BIT, 0, 0 },
    { "enum", FIELD_ENUM, TYPE_ENUM, 0, JAVA_INTEGER, 0, 0 },
    { "set", FIELD_SET, TYPE_SET, 0, JAVA_BIT, JAVA_BLOB, 0 },
    { "json", FIELD_JSON, TYPE_JSON, 4, JAVA_VARCHAR, JAVA_OTHER, 0 },
    { "tinytext", FIELD_TEXT, TYPE_BLOB, 1, JAVA_CLOB, 0, 0 },
    { "text", FIELD_TEXT, TYPE_BLOB, 2, JAVA_CLOB, 0, 0 },
    { "mediumtext", FIELD_TEXT, TYPE_BLOB, 3, JAVA_CLOB, 0, 0 },
    { "longtext", FIELD_TEXT, TYPE_BLOB, 4, JAVA_CLOB, 0, 0 },
    { "binary", FIELD_PADDED_BYTES, TYPE_STRING, 0, JAVA_BLOB, 0, 0 },
    { "varbinary", FIELD_BYTES, TYPE_VARCHAR, 0, JAVA_BLOB, 0, 0 },
    { "tinyblob", FIELD_BYTES, TYPE_BLOB, 1, JAVA_BLOB, 0, 0 },
    { "blob", FIELD_BYTES, TYPE_BLOB, 2, JAVA_BLOB, 0, 0 },
    { "mediumblob", FIELD_BYTES, TYPE_BLOB, 3, JAVA_BLOB, 0, 0 },
    { "longblob", FIELD_BYTES, TYPE_BLOB, 4, JAVA_BLOB, 0, 0 },
    { "geometry", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "point", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "linestring", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "polygon", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multipoint", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multilinestring", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "multipolygon", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "geometrycollection", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "geomcollection", FIELD_BYTES, TYPE_GEOMETRY, 4, JAVA_BLOB, 0, 0 },
    { "vector", FIELD_BYTES, TYPE_VECTOR, 4, JAVA_BLOB, 0, 0 },
    { "uuid", FIELD_UUID, TYPE_STRING, 16, JAVA_CHAR, 0, 0 },
    { "inet6", FIELD_INET, TYPE_STRING, 16, JAVA_CHAR, 0, 0 },
    { "inet4", FIELD_INET, TYPE_STRING, 4, JAVA_CHAR, 0, 0 },
};

void labels_add(struct labels *l, struct span label)
{
    buf_add_span(&l->text, label);
    buf_add(&l->ends, &l->text.size, sizeof l->text.size);
    l->count++;
}

/* Each parse_ function returns what follows its part, or NULL. */

static const char *parse_name(const char *at, struct field *f)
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
static const char *parse_hex(const char *at, const struct charset *charset, struct buf *label)
{
    struct buf bytes = { 0 }, scratch = { 0 };
    for (; isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1]); at += 2)
        buf_add_byte(&bytes, (uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16));
    buf_add_span(label, charset_decode_sql(charset, buf_span(&bytes), &scratch));
    buf_free(&bytes);
    buf_free(&scratch);
    return *at == '\'' ? at + 1 : NULL;
}

static const char *parse_labels(const char *at, struct field *f)
{
    struct buf label = { 0 };
    f->labels = xcalloc(1, sizeof *f->labels);
    for (char before = '('; at && *at == before; before = ',') {
        label.size = 0;
        bool hex = at[1] == 'x' && at[2] == '\'';
        at = hex ? parse_hex(at + 3, f->charset, &label) : parse_quoted(at + 1, &label);
        labels_add(f->labels, buf_span(&label));
    }
    buf_free(&label);
    return at && *at == ')' && f->labels->count > 0 ? at + 1 : NULL;
}

static const char *parse_arguments(const char *at, struct field *f)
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

static bool arguments_fit(const struct field *f)
{
    switch (f->kind) {
    case FIELD_INTEGER:
    case FIELD_PADDED_BYTES:
        return f->length <= UINT8_MAX;
    case FIELD_REAL:
        return f->length <= UINT8_MAX && f->decimals <= REAL_MAX_DECIMALS;
    case FIELD_DECIMAL:
        return f->length > 0 && f->length <= 65 && f->decimals <= f->length;
    case FIELD_TEMPORAL:
        return f->length <= TEMPORAL_MAX_DECIMALS;
    case FIELD_BIT:
        return f->length > 0 && f->length <= 64;
    case FIELD_SET:
        return f->labels->count <= 64;
    default:
        return true;
    }
}

static bool find_charset(struct field *f, const struct column *column, struct error *err)
{
    bool text = f->kind == FIELD_TEXT || f->kind == FIELD_ENUM || f->kind == FIELD_SET;
    f->charset = charset_find(text && column->charset ? column->charset : "binary");
    if (f->kind == FIELD_TEXT && !column->charset)
        return error_set(err, "its character set is not known");
    return f->charset || error_set(err,
                                   "its character set, %s, is not one that canald and the "
                                   "system's iconv can decode",
                                   column->charset);
}

bool field_parse(struct field *f, const struct column *column, struct error *err)
{
    *f = (struct field){ 0 };
    const char *at = parse_name(column->type, f);
    if (at && !find_charset(f, column, err))
        return false;
    if (at)
        at = f->kind == FIELD_ENUM || f->kind == FIELD_SET ? parse_labels(at, f)
                                                           : parse_arguments(at, f);
    if (!at || !arguments_fit(f))
        return error_set(err, "its type, %s, is not one that canald can decode", column->type);

    f->is_unsigned = strstr(at, " unsigned") != NULL;
    f->zerofill = strstr(at, " zerofill") != NULL;
    if (f->kind == FIELD_UUID || f->kind == FIELD_INET)
        f->length = f->type->size;
    if (f->kind == FIELD_TEMPORAL) {
        enum logged_type type = f->type->logged_as;
        f->temporal.decimals = (uint8_t)f->length;
        f->temporal.kind = type == TYPE_DATE       ? TEMPORAL_DATE
                           : type == TYPE_TIME     ? TEMPORAL_TIME
                           : type == TYPE_DATETIME ? TEMPORAL_DATETIME
                                                   : TEMPORAL_TIMESTAMP;
    }
    return true;
}

void field_free(struct field *f)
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
static char *spell_type(const struct field *f, const struct labels *labels)
{
    struct buf type = { 0 };
    buf_add_text(&type, f->type->name);
    for (size_t i = 0; i < labels->count; i++) {
        buf_add_text(&type, i == 0 ? "('" : "','");
        label_add_escaped(&type, labels_get(labels, i));
    }
    buf_add_text(&type, "')");
    char *text = xstrdup(buf_text(&type));
    buf_free(&type);
    return text;
}

void field_reinterpret(struct field *f, const struct charset *held)
{
    if (!held || f->charset != charset_find("latin1"))
        return;
    f->charset = held;
    if (!f->labels)
        return;
    struct labels *labels = xcalloc(1, sizeof *labels);
    struct buf scratch = { 0 };
    for (size_t i = 0; i < f->labels->count; i++)
        labels_add(labels, charset_reinterpret(held, labels_get(f->labels, i), &scratch));
    buf_free(&scratch);
    if (!span_equal(buf_span(&labels->text), buf_span(&f->labels->text)))
        labels->type = spell_type(f, labels);
    field_free(f);
    f->labels = labels;
}
