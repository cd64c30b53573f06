#include "db/mysql_type.h"

#include <ctype.h>
#include <stdlib.h>

#include "db/mysql_charset.h"
#include "protocol/alloc.h"

/* The commonest come first. sql_type is the number that canal chooses. */
static const struct mysql_type_name {
    const char *name;
    enum type_kind kind;
    enum jdbc_type sql_type;
    uint32_t length; /* if the name implies it */
} names[] = {
    { "int", TYPE_INTEGER, JDBC_INTEGER, 4 },
    { "varchar", TYPE_VARCHAR, JDBC_VARCHAR, 0 },
    { "bigint", TYPE_INTEGER, JDBC_BIGINT, 8 },
    { "tinyint", TYPE_INTEGER, JDBC_TINYINT, 1 },
    { "datetime", TYPE_DATETIME, JDBC_TIMESTAMP, 0 },
    { "timestamp", TYPE_TIMESTAMP, JDBC_TIMESTAMP, 0 },
    { "decimal", TYPE_DECIMAL, JDBC_DECIMAL, 0 },
    { "char", TYPE_CHAR, JDBC_CHAR, 0 },
    { "text", TYPE_TEXT, JDBC_CLOB, 0xFFFF },
    { "smallint", TYPE_INTEGER, JDBC_SMALLINT, 2 },
    { "mediumint", TYPE_INTEGER, JDBC_INTEGER, 3 },
    { "float", TYPE_FLOAT, JDBC_REAL, 0 },
    { "double", TYPE_DOUBLE, JDBC_DOUBLE, 0 },
    { "date", TYPE_DATE, JDBC_DATE, 0 },
    { "time", TYPE_TIME, JDBC_TIME, 0 },
    { "year", TYPE_YEAR, JDBC_VARCHAR, 0 },
    { "bit", TYPE_BITS, JDBC_BIT, 0 },
    { "enum", TYPE_ENUM, JDBC_INTEGER, 0 },
    { "set", TYPE_SET, JDBC_BIT, 0 },
    { "json", TYPE_JSON, JDBC_VARCHAR, 0 },
    { "tinytext", TYPE_TEXT, JDBC_CLOB, 0xFF },
    { "mediumtext", TYPE_TEXT, JDBC_CLOB, 0xFFFFFF },
    { "longtext", TYPE_TEXT, JDBC_CLOB, 0xFFFFFFFF },
    { "binary", TYPE_BINARY, JDBC_BLOB, 0 },
    { "varbinary", TYPE_VARBINARY, JDBC_BLOB, 0 },
    { "tinyblob", TYPE_BLOB, JDBC_BLOB, 0xFF },
    { "blob", TYPE_BLOB, JDBC_BLOB, 0xFFFF },
    { "mediumblob", TYPE_BLOB, JDBC_BLOB, 0xFFFFFF },
    { "longblob", TYPE_BLOB, JDBC_BLOB, 0xFFFFFFFF },
    { "geometry", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "point", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "linestring", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "polygon", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "multipoint", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "multilinestring", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "multipolygon", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "geometrycollection", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "geomcollection", TYPE_GEOMETRY, JDBC_BLOB, 0 },
    { "vector", TYPE_VECTOR, JDBC_BLOB, 0 },
    { "uuid", TYPE_UUID, JDBC_CHAR, 0 },
    { "inet6", TYPE_INET, JDBC_CHAR, 16 },
    { "inet4", TYPE_INET, JDBC_CHAR, 4 },
};

/* Each parse_ function reads its part of a type's text at `at`. It returns what follows that part,
 * or NULL if the part is malformed. */

static const char *parse_name(const char *at, struct type *type)
{
    size_t size = strcspn(at, "( ");
    for (const struct mysql_type_name *n = names; n < names + COUNT_OF(names); n++) {
        if (n->name[0] == at[0] && strncmp(at, n->name, size) == 0 && n->name[size] == '\0') {
            type->kind = n->kind;
            type->sql_type = n->sql_type;
            type->length = n->length;
            return at + size;
        }
    }
    return NULL;
}

static char unescape(char c)
{
    switch (c) {
    case '0':
        return '\0';
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 'Z':
        return '\032';
    default:
        return c;
    }
}

static const char *parse_quoted_label(const char *at, struct buf *label)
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

/* MySQL 8 writes x'...' for a label that it cannot show as text. `at` is after the first quote. */
static const char *parse_hex_label(const char *at, const char *charset_name, struct buf *label)
{
    const struct mysql_charset *charset = charset_name ? mysql_charset_find(charset_name) : NULL;
    if (!charset)
        charset = mysql_charset_find("binary");
    struct buf bytes = { 0 }, scratch = { 0 };
    for (; isxdigit((unsigned char)at[0]) && isxdigit((unsigned char)at[1]); at += 2)
        buf_add_byte(&bytes, (uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16));
    buf_add_span(label, mysql_charset_decode_sql(charset, buf_span(&bytes), &scratch));
    buf_free(&bytes);
    buf_free(&scratch);
    return *at == '\'' ? at + 1 : NULL;
}

static const char *parse_labels(const char *at, struct type *type)
{
    struct buf label = { 0 };
    type->labels = labels_new();
    for (char before = '('; at && *at == before; before = ',') {
        label.size = 0;
        if (at[1] == 'x' && at[2] == '\'')
            at = parse_hex_label(at + 3, type->charset, &label);
        else
            at = parse_quoted_label(at + 1, &label);
        labels_add(type->labels, buf_span(&label));
    }
    buf_free(&label);
    return at && *at == ')' && type->labels->count > 0 ? at + 1 : NULL;
}

/* Reads "(first)" or "(first,second)", if either is there. */
static const char *parse_arguments(const char *at, struct type *type)
{
    if (*at != '(')
        return at;
    char *end;
    unsigned long first = strtoul(at + 1, &end, 10), second = 0;
    type->has_scale = *end == ',';
    if (type->has_scale)
        second = strtoul(end + 1, &end, 10);
    if (*end != ')' || second > UINT8_MAX)
        return NULL;
    switch (type->kind) {
    case TYPE_INTEGER:
    case TYPE_DECIMAL:
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
    case TYPE_YEAR:
        type->precision = (uint16_t)first;
        type->scale = (uint8_t)second;
        return first <= UINT16_MAX ? end + 1 : NULL;
    case TYPE_TIME:
    case TYPE_DATETIME:
    case TYPE_TIMESTAMP:
        type->scale = (uint8_t)first;
        type->has_scale = true;
        return first <= UINT8_MAX ? end + 1 : NULL;
    default:
        if (type->length == 0)
            type->length = (uint32_t)first;
        return first <= UINT32_MAX ? end + 1 : NULL;
    }
}

void mysql_type_parse(struct type *type, const char *text, const char *charset)
{
    struct type parsed = { .text = xstrdup(text), .charset = xstrdup(charset) };
    const char *at = parse_name(text, &parsed);
    if (at)
        at = type_has_labels(&parsed) ? parse_labels(at, &parsed) : parse_arguments(at, &parsed);
    if (!at) {
        labels_free(parsed.labels);
        parsed =
            (struct type){ .text = parsed.text, .charset = parsed.charset, .sql_type = JDBC_OTHER };
    } else if (*at) {
        parsed.is_unsigned = strstr(at, " unsigned") != NULL;
        parsed.zerofill = strstr(at, " zerofill") != NULL;
    }
    type_clear(type);
    *type = parsed;
}
