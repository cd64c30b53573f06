#include "types.h"

#include <errno.h>
#include <math.h>
#include <sqlext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LOB_LENGTH = INT32_MAX,
    VARCHAR_IN_CHARS = 7,
    CHAR_IN_CHARS = 8
};

static const struct standin_type {
    const char *name;
    enum kind kind;
    int odbc_type;
    int64_t length, scale;
} types[] = {
    { "TINYINT", KIND_INTEGER, SQL_TINYINT, 1, 0 },
    { "BYTE", KIND_INTEGER, SQL_TINYINT, 1, 0 },
    { "SMALLINT", KIND_INTEGER, SQL_SMALLINT, 2, 0 },
    { "INT", KIND_INTEGER, SQL_INTEGER, 4, 0 },
    { "INTEGER", KIND_INTEGER, SQL_INTEGER, 4, 0 },
    { "BIGINT", KIND_INTEGER, SQL_BIGINT, 8, 0 },
    { "BIT", KIND_BIT, SQL_BIT, 1, 0 },
    { "DECIMAL", KIND_DECIMAL, SQL_DECIMAL, 0, 0 },
    { "DEC", KIND_DECIMAL, SQL_DECIMAL, 0, 0 },
    { "NUMERIC", KIND_DECIMAL, SQL_NUMERIC, 0, 0 },
    { "NUMBER", KIND_DECIMAL, SQL_NUMERIC, 0, 0 },
    { "REAL", KIND_FLOAT, SQL_REAL, 4, 0 },
    { "FLOAT", KIND_FLOAT, SQL_FLOAT, 8, 0 },
    { "DOUBLE PRECISION", KIND_FLOAT, SQL_DOUBLE, 8, 0 },
    { "DOUBLE", KIND_FLOAT, SQL_DOUBLE, 8, 0 },
    { "CHAR", KIND_CHAR, SQL_CHAR, 1, 0 },
    { "CHARACTER", KIND_CHAR, SQL_CHAR, 1, 0 },
    { "VARCHAR", KIND_VARCHAR, SQL_VARCHAR, 8188, 0 },
    { "VARCHAR2", KIND_VARCHAR, SQL_VARCHAR, 8188, 0 },
    { "BINARY", KIND_BINARY, SQL_BINARY, 1, 0 },
    { "VARBINARY", KIND_BINARY, SQL_VARBINARY, 8188, 0 },
    { "RAW", KIND_BINARY, SQL_VARBINARY, 8188, 0 },
    { "DATE", KIND_DATE, SQL_TYPE_DATE, 3, 0 },
    { "TIME", KIND_TIME, SQL_TYPE_TIME, 5, 0 },
    { "TIMESTAMP", KIND_TIMESTAMP, SQL_TYPE_TIMESTAMP, 8, 6 },
    { "DATETIME", KIND_TIMESTAMP, SQL_TYPE_TIMESTAMP, 8, 6 },
    { "CLOB", KIND_CLOB, SQL_LONGVARCHAR, LOB_LENGTH, 0 },
    { "TEXT", KIND_CLOB, SQL_LONGVARCHAR, LOB_LENGTH, 0 },
    { "LONGVARCHAR", KIND_CLOB, SQL_LONGVARCHAR, LOB_LENGTH, 0 },
    { "BLOB", KIND_BLOB, SQL_LONGVARBINARY, LOB_LENGTH, 0 },
    { "IMAGE", KIND_BLOB, SQL_LONGVARBINARY, LOB_LENGTH, 0 },
    { "LONGVARBINARY", KIND_BLOB, SQL_LONGVARBINARY, LOB_LENGTH, 0 },
};

/* Names that the catalog does not keep. They hold if the parameter, if any, has that value. */
static const struct {
    const char *name, *meaning, *parameter;
    int64_t value;
} aliases[] = {
    { "TINYTEXT|MEDIUMTEXT|LONGTEXT", "TEXT", "COMPATIBLE_MODE", 4 },
    { "TINYBLOB|MEDIUMBLOB|LONGBLOB", "BLOB", "COMPATIBLE_MODE", 4 },
    { "DATE", "TIMESTAMP(0)", "COMPATIBLE_MODE", 2 },
    { "FLOAT|REAL|DOUBLE PRECISION", "NUMBER", "NUMBER_MODE", 1 },
    { "BINARY_FLOAT", "REAL", NULL, 0 },
    { "BINARY_DOUBLE", "DOUBLE", NULL, 0 },
};

static const char *const qualifiers[] = {
    "YEAR",           "YEAR TO MONTH",  "MONTH",         "DAY",
    "DAY TO HOUR",    "DAY TO MINUTE",  "DAY TO SECOND", "HOUR",
    "HOUR TO MINUTE", "HOUR TO SECOND", "MINUTE",        "MINUTE TO SECOND",
    "SECOND",
};

void type_parse_interval(struct lexer *l, struct standin_column *c)
{
    int64_t leading = 2, fraction = 6;
    const char *fields = lex_name(l);
    if (lex_accept(l, "(")) {
        leading = lex_integer(l);
        if (lex_accept(l, ","))
            fraction = lex_integer(l);
        lex_expect(l, ")");
    }
    if (lex_accept(l, "TO")) {
        fields = format(l->s, "%s TO %s", fields, lex_name(l));
        if (lex_accept(l, "(")) {
            fraction = lex_integer(l);
            lex_expect(l, ")");
        }
    }
    size_t i = 0;
    while (i < COUNT_OF(qualifiers) && strcmp(qualifiers[i], fields) != 0)
        i++;
    if (i == COUNT_OF(qualifiers) || leading < 1 || leading > 9 || fraction < 0 || fraction > 9)
        lex_refuse(l);
    c->type = format(l->s, "INTERVAL %s", fields);
    c->kind = KIND_INTERVAL;
    c->odbc_type = SQL_VARCHAR;
    c->length = i < 3 ? 12 : 24;
    c->scale = (int64_t)i * 256 + (leading & 15) * 16 + (strstr(fields, "SECOND") ? fraction : 0);
}

static void parse_size(struct lexer *l, struct standin_column *c)
{
    int64_t size = lex_integer(l);
    if (size < 0 || size > 32767)
        lex_refuse(l);
    if (c->kind == KIND_TIME || c->kind == KIND_TIMESTAMP)
        c->scale = size;
    else if (c->kind == KIND_INTEGER || c->kind == KIND_BIT || c->kind == KIND_DATE)
        lex_refuse(l);
    else if (c->kind != KIND_FLOAT)
        c->length = size;
    if (c->kind == KIND_DECIMAL && lex_accept(l, ","))
        c->scale = lex_integer(l);
    else if (lex_accept(l, "CHAR"))
        c->scale = c->kind == KIND_CHAR ? CHAR_IN_CHARS : VARCHAR_IN_CHARS;
    else
        lex_accept(l, "BYTE");
    if (c->kind == KIND_DECIMAL ? size > 38 || c->scale < 0 || c->scale > size : c->scale > 9)
        lex_refuse(l);
    lex_expect(l, ")");
}

static void parse_named(struct lexer *l, struct standin_column *c)
{
    const struct standin_type *t = types;
    while (t < types + COUNT_OF(types) - 1 && !lex_sees(l, t->name))
        t++;
    lex_expect(l, t->name);
    c->type = t->name;
    c->kind = t->kind;
    c->odbc_type = t->odbc_type;
    c->length = t->length;
    c->scale = t->scale;
    if (lex_accept(l, "("))
        parse_size(l, c);
    if ((c->kind == KIND_TIME || c->kind == KIND_TIMESTAMP) && lex_accept(l, "WITH TIME ZONE"))
        c->type = format(l->s, "%s WITH TIME ZONE", c->type);
    else if (c->kind == KIND_TIMESTAMP && lex_accept(l, "WITH LOCAL TIME ZONE"))
        c->scale |= LOCAL_ZONE;
}

void type_parse(struct lexer *l, struct standin_column *c)
{
    if (lex_accept(l, "INTERVAL")) {
        type_parse_interval(l, c);
        return;
    }
    if (lex_accept(l, "JSON|JSONB")) {
        c->type = "BLOB";
        c->kind = KIND_CLOB;
        c->odbc_type = SQL_LONGVARCHAR;
        c->length = LOB_LENGTH;
        c->scale = JSON_SCALE;
        return;
    }
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        if ((!aliases[i].parameter || setting(l->s, aliases[i].parameter) == aliases[i].value) &&
            lex_accept(l, aliases[i].name)) {
            struct lexer meaning = lex(l->s, aliases[i].meaning, strlen(aliases[i].meaning));
            parse_named(&meaning, c);
            return;
        }
    }
    parse_named(l, c);
}

const char *type_storage(struct session *s, const struct standin_column *c)
{
    const char *affinity = "TEXT", *collation = "BINARY";
    if (c->kind == KIND_INTEGER || c->kind == KIND_BIT)
        affinity = "INTEGER";
    else if (c->kind == KIND_BINARY || c->kind == KIND_BLOB)
        affinity = "BLOB";
    else if (c->kind == KIND_DECIMAL || c->kind == KIND_FLOAT)
        collation = "number";
    else if (c->kind == KIND_CHAR)
        collation = "RTRIM";
    return format(s, "%s(%d,%lld) COLLATE %s", affinity, c->odbc_type, c->length, collation);
}

char *trim_fraction(char *text)
{
    char *end = text + strlen(text);
    if (!strchr(text, '.'))
        return text;
    while (end[-1] == '0')
        *--end = '\0';
    if (end[-1] == '.')
        end[-1] = '\0';
    return text;
}

enum {
    PLACES = 130
}; /* digits kept on each side of the point */

static bool spread_digits(const char *text, char digits[2 * PLACES])
{
    size_t size = strspn(text, "0123456789.");
    long point = (long)strcspn(text, ".eE");
    char *end = strchr(text, text[size]);
    if (*end == 'e' || *end == 'E')
        point += strtol(end + 1, &end, 10) % 1000;
    if (*end || size == 0 || point >= PLACES)
        return false;
    memset(digits, '0', 2 * PLACES);
    long at = PLACES - point;
    for (size_t i = 0; i < size && at < 2 * PLACES; i++)
        if (text[i] != '.')
            digits[at++] = text[i];
    return true;
}

/* The coerce functions return NULL for a value that the type does not hold. */
static const char *coerce_decimal(struct session *s, const char *text, int whole, int scale)
{
    char digits[2 * PLACES];
    bool negative = *text == '-';
    if (!spread_digits(text + (negative || *text == '+'), digits))
        return NULL;
    if (digits[PLACES + scale] >= '5')
        for (int i = PLACES + scale - 1; ++digits[i] > '9'; i--)
            digits[i] = '0';
    int first = 0;
    while (first < PLACES && digits[first] == '0')
        first++;
    if (PLACES - first > whole)
        return NULL;
    first -= first == PLACES;
    char *number = trim_fraction(
        format(s, "-%.*s.%.*s", PLACES - first, digits + first, scale, digits + PLACES));
    return number + (!negative || strcmp(number, "-0") == 0);
}

static const char *coerce_integer(struct session *s, const struct standin_column *c,
                                  const char *text)
{
    if (!(text = coerce_decimal(s, text, 19, 0)))
        return NULL;
    errno = 0;
    int64_t number = strtoll(text, NULL, 10), most = INT64_MAX >> (64 - 8 * c->length);
    if (c->kind == KIND_BIT)
        return number ? "1" : "0";
    return errno || number > most || number < -most - 1 ? NULL : text;
}

/* The fewest digits that give the number back, as in 3.14159E0. */
static const char *coerce_float(struct session *s, const struct standin_column *c, const char *text)
{
    char *end, shortest[40];
    bool single = c->length == 4;
    double number = single ? strtof(text, &end) : strtod(text, &end);
    if (end == text || *end || (isinf(number) && !strpbrk(text, "iI")))
        return NULL;
    if (!isfinite(number))
        return isnan(number) ? "NAN" : number < 0 ? "-INF" : "INF";
    for (int digits = 0; digits < 17; digits++) {
        snprintf(shortest, sizeof shortest, "%.*E", digits, number);
        if ((single ? strtof(shortest, NULL) : strtod(shortest, NULL)) == number)
            break;
    }
    char *exponent = strchr(shortest, 'E') + 1;
    return format(s, "%.*s%ld", (int)(exponent - shortest), shortest, strtol(exponent, NULL, 10));
}

/* Reads a number in a range, and the separator after it if there is one. */
static bool read_field(const char **at, long least, long most, char separator, long *field)
{
    char *end;
    *field = strtol(*at, &end, 10);
    bool valid =
        end > *at && *field >= least && *field <= most && (!separator || *end == separator);
    *at = end + (valid && separator);
    return valid;
}

static const char *coerce_time(struct session *s, const struct standin_column *c, const char *at)
{
    long hour, minute, second;
    if (!read_field(&at, 0, 23, ':', &hour) || !read_field(&at, 0, 59, ':', &minute) ||
        !read_field(&at, 0, 59, 0, &second))
        return NULL;
    at += *at == '.';
    int given = (int)strspn(at, "0123456789"), kept = (int)(c->scale & 15);
    const char *time = trim_fraction(
        format(s, "%02ld:%02ld:%02ld.%.*s", hour, minute, second, given < kept ? given : kept, at));
    at += given;
    at += *at == ' ';
    char sign = *at ? *at++ : '\0';
    if (sign && (!strchr("+-", sign) || !read_field(&at, 0, 14, ':', &hour) ||
                 !read_field(&at, 0, 59, 0, &minute) || *at))
        return NULL;
    if (!strstr(c->type, "ZONE"))
        return time;
    return sign ? format(s, "%s %c%02ld:%02ld", time, sign, hour, minute)
                : format(s, "%s +08:00", time);
}

static const char *coerce_date(struct session *s, const struct standin_column *c, const char *at)
{
    long year, month, day;
    if (!read_field(&at, -4712, 9999, '-', &year) || !read_field(&at, 1, 12, '-', &month) ||
        !read_field(&at, 1, 31, 0, &day))
        return NULL;
    const char *date =
        format(s, "%s%04ld-%02ld-%02ld", year < 0 ? "-" : "", labs(year), month, day);
    const char *time = coerce_time(s, c, *at ? at : "0:0:0");
    if (!time)
        return NULL;
    return c->kind == KIND_DATE ? date : format(s, "%s %s", date, time);
}

static const char *coerce_interval(struct session *s, const struct standin_column *c,
                                   const char *text)
{
    if (strncmp(text, "INTERVAL ", 9) == 0)
        return text;
    if (!*text || text[strspn(text, "+-0123456789:. ")])
        return NULL;
    const char *fields = qualifiers[c->scale >> 8];
    int first = (int)strcspn(fields, " "), leading = (c->scale >> 4) & 15, fraction = c->scale & 15;
    if (strcmp(fields, "SECOND") == 0)
        return format(s, "INTERVAL '%s' SECOND(%d, %d)", text, leading, fraction);
    return format(s, "INTERVAL '%s' %.*s(%d)%s%s", text, first, fields, leading, fields + first,
                  strstr(fields, "SECOND") ? format(s, "(%d)", fraction) : "");
}

static struct value coerce_string(struct session *s, const struct standin_column *c,
                                  struct value value)
{
    value.type = SQLITE_TEXT;
    while (c->kind == KIND_CHAR && value.size && value.bytes[value.size - 1] == ' ')
        value.size--;
    int64_t length = 0;
    for (size_t i = 0; i < value.size; i++)
        length += !c->scale || (value.bytes[i] & 0xc0) != 0x80;
    if (length > c->length)
        fail(s, DM_BAD_VALUE, "the value is too long for column [%s]", c->name);
    return value;
}

static struct value coerce_bytes(struct session *s, const struct standin_column *c,
                                 struct value value)
{
    if ((value.type != SQLITE_BLOB && value.size) || (int64_t)value.size > c->length) {
        fail(s, DM_BAD_VALUE, "the value does not fit the binary column [%s]", c->name);
    } else if (c->odbc_type == SQL_BINARY) {
        value.bytes = memcpy(pool_alloc(&s->pool, (size_t)c->length), value.bytes, value.size);
        value.size = (size_t)c->length;
    }
    value.type = SQLITE_BLOB;
    return value;
}

struct value type_coerce(struct session *s, const struct standin_column *c, struct value given)
{
    if (given.type == SQLITE_NULL) {
        if (c->required || c->key)
            fail(s, DM_BAD_VALUE, "column [%s] cannot be NULL", c->name);
        return given;
    }
    const char *text = NULL;
    switch (c->kind) {
    case KIND_CHAR:
    case KIND_VARCHAR:
    case KIND_CLOB:
        return coerce_string(s, c, given);
    case KIND_BINARY:
    case KIND_BLOB:
        return coerce_bytes(s, c, given);
    case KIND_INTEGER:
    case KIND_BIT:
        text = coerce_integer(s, c, given.bytes);
        break;
    case KIND_DECIMAL:
        text = c->length
                   ? coerce_decimal(s, given.bytes, (int)(c->length - c->scale), (int)c->scale)
                   : coerce_decimal(s, given.bytes, 38, 38);
        break;
    case KIND_FLOAT:
        text = coerce_float(s, c, given.bytes);
        break;
    case KIND_DATE:
    case KIND_TIMESTAMP:
        text = coerce_date(s, c, given.bytes);
        break;
    case KIND_TIME:
        text = coerce_time(s, c, given.bytes);
        break;
    case KIND_INTERVAL:
        text = coerce_interval(s, c, given.bytes);
        break;
    }
    if (!text)
        fail(s, DM_BAD_VALUE, "[%.60s] does not fit column [%s]", given.bytes, c->name);
    return value_text(text);
}
