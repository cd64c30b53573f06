#include "source/dm8/ddl/type.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"

enum {
    FLOAT_BITS = 24 /* FLOAT(1) to FLOAT(24) take four bytes */
};

static const struct dm8_type_name {
    const char *first_words;
    enum type_kind kind;
    enum jdbc_type sql_type;
    uint32_t length; /* if the name implies it */
} names[] = {
    { "BIT BOOLEAN BOOL", TYPE_BOOLEAN, JDBC_BIT, 0 },
    { "TINYINT BYTE", TYPE_INTEGER, JDBC_TINYINT, 1 },
    { "SMALLINT", TYPE_INTEGER, JDBC_SMALLINT, 2 },
    { "INT INTEGER MEDIUMINT PLS_INTEGER BINARY_INTEGER", TYPE_INTEGER, JDBC_INTEGER, 4 },
    { "BIGINT", TYPE_INTEGER, JDBC_BIGINT, 8 },
    { "NUMERIC NUMBER", TYPE_DECIMAL, JDBC_NUMERIC, 0 },
    { "DECIMAL DEC", TYPE_DECIMAL, JDBC_DECIMAL, 0 },
    { "REAL BINARY_FLOAT", TYPE_FLOAT, JDBC_REAL, 0 },
    { "FLOAT", TYPE_DOUBLE, JDBC_FLOAT, 0 },
    { "DOUBLE BINARY_DOUBLE", TYPE_DOUBLE, JDBC_DOUBLE, 0 },
    { "CHAR CHARACTER NCHAR NATIONAL", TYPE_CHAR, JDBC_CHAR, 0 },
    { "VARCHAR VARCHAR2 NVARCHAR NVARCHAR2", TYPE_VARCHAR, JDBC_VARCHAR, 0 },
    { "DATE", TYPE_DATE, JDBC_DATE, 0 },
    { "TIME", TYPE_TIME, JDBC_TIME, 0 },
    { "TIMESTAMP DATETIME", TYPE_DATETIME, JDBC_TIMESTAMP, 0 },
    { "BINARY", TYPE_BINARY, JDBC_BINARY, 0 },
    { "VARBINARY RAW", TYPE_VARBINARY, JDBC_VARBINARY, 0 },
    { "IMAGE LONGVARBINARY", TYPE_BLOB, JDBC_LONGVARBINARY, 0 },
    { "BLOB TINYBLOB MEDIUMBLOB LONGBLOB", TYPE_BLOB, JDBC_BLOB, 0 },
    { "TEXT LONG LONGVARCHAR TINYTEXT MEDIUMTEXT LONGTEXT", TYPE_TEXT, JDBC_LONGVARCHAR, 0 },
    { "JSON JSONB", TYPE_JSON, JDBC_LONGVARCHAR, 0 },
    { "CLOB NCLOB", TYPE_TEXT, JDBC_CLOB, 0 },
    { "INTERVAL", TYPE_INTERVAL, JDBC_OTHER, 0 },
    { "ROWID", TYPE_OTHER, JDBC_OTHER, 0 },
};

bool dm8_type_starts_with(const char *text, const char *words)
{
    size_t size = strcspn(text, " (");
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == size && strncasecmp(words, text, size) == 0)
            return true;
    }
    return false;
}

static void set_kind(struct type *type, enum type_kind kind, enum jdbc_type sql_type)
{
    type->kind = kind;
    type->sql_type = sql_type;
}

/* Some types have later words that change what the first one says. */
static void parse_later_words(struct type *type)
{
    const char *text = type->text;
    if (type->kind == TYPE_TIME && strcasestr(text, "WITH TIME ZONE"))
        set_kind(type, TYPE_ZONED_TIME, JDBC_ZONED_TIME);
    else if (type->kind == TYPE_DATETIME && strcasestr(text, "WITH TIME ZONE"))
        set_kind(type, TYPE_ZONED_DATETIME, JDBC_ZONED_TIMESTAMP);
    else if (type->kind == TYPE_DATETIME && strcasestr(text, "WITH LOCAL TIME ZONE"))
        set_kind(type, TYPE_TIMESTAMP, JDBC_TIMESTAMP);
    else if (type_is_bytes(type) && strcasestr(text, " LARGE OBJECT"))
        set_kind(type, TYPE_BLOB, JDBC_BLOB);
    else if (strcasestr(text, " LARGE OBJECT"))
        set_kind(type, TYPE_TEXT, JDBC_CLOB);
    else if (type->kind == TYPE_CHAR && strcasestr(text, "VAR"))
        set_kind(type, TYPE_VARCHAR, JDBC_VARCHAR);
    else if (dm8_type_starts_with(text, "LONG") &&
             (strcasestr(text, "RAW") || strcasestr(text, "BINARY")))
        set_kind(type, TYPE_BLOB, JDBC_LONGVARBINARY);
}

/* Reads the numbers of a type such as BINARY(16), DECIMAL(10,2) or TIMESTAMP(6). */
static void parse_arguments(struct type *type)
{
    const char *open = strchr(type->text, '(');
    if (!open)
        return;
    const char *comma = strchr(open, ',');
    unsigned long first = strtoul(open + 1, NULL, 10);
    switch (type->kind) {
    case TYPE_DECIMAL:
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        if (comma || type->kind == TYPE_DECIMAL)
            type->precision = (uint16_t)first;
        else if (type->sql_type == JDBC_FLOAT && first <= FLOAT_BITS)
            type->kind = TYPE_FLOAT;
        type->has_scale = comma != NULL;
        type->scale = comma ? (uint8_t)strtoul(comma + 1, NULL, 10) : 0;
        break;
    case TYPE_TIME:
    case TYPE_ZONED_TIME:
    case TYPE_DATETIME:
    case TYPE_ZONED_DATETIME:
    case TYPE_TIMESTAMP:
        type->has_scale = true;
        type->scale = (uint8_t)first;
        break;
    default:
        if (type_is_text(type) || type_is_bytes(type))
            type->length = (uint32_t)first;
    }
}

void dm8_type_parse(struct type *type, const char *text)
{
    struct type parsed = { .text = xstrdup(text), .sql_type = JDBC_OTHER };
    for (const struct dm8_type_name *n = names; n < names + COUNT_OF(names); n++) {
        if (dm8_type_starts_with(text, n->first_words)) {
            set_kind(&parsed, n->kind, n->sql_type);
            parsed.length = n->length;
            break;
        }
    }
    parse_later_words(&parsed);
    parse_arguments(&parsed);
    type_clear(type);
    *type = parsed;
}
