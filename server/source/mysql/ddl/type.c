#include "source/mysql/ddl/type.h"

#include <inttypes.h>

#include "db/mysql_type.h"
#include "source/mysql/ddl/charset_names.h"

enum {
    TINY_BYTES = 0xFF,
    TEXT_BYTES = 0xFFFF,
    MEDIUM_BYTES = 0xFFFFFF,
    MARIADB_VARCHAR_BYTES = 65532,
    FLOAT_BITS = 24,
    VECTOR_DIMENSIONS = 2048,
};
#define LONG_BYTES UINT32_MAX

/* A longer phrase comes before any that starts it. */
static const struct type_synonym {
    const char *pattern;
    enum mysql_ddl_type_family family;
    const char *name;
    uint64_t length; /* if none is written */
    const char *charset;
} synonyms[] = {
    { "INT|INTEGER|INT4", MYSQL_DDL_TYPE_INTEGER, "int", 11, NULL },
    { "BIGINT|INT8", MYSQL_DDL_TYPE_INTEGER, "bigint", 20, NULL },
    { "TINYINT|INT1", MYSQL_DDL_TYPE_INTEGER, "tinyint", 4, NULL },
    { "SMALLINT|INT2", MYSQL_DDL_TYPE_INTEGER, "smallint", 6, NULL },
    { "MEDIUMINT|MIDDLEINT|INT3", MYSQL_DDL_TYPE_INTEGER, "mediumint", 9, NULL },
    { "VARCHAR|VARCHARACTER|CHAR VARYING|CHARACTER VARYING|VARCHAR2", MYSQL_DDL_TYPE_VARCHAR,
      "varchar", 0, NULL },
    { "NVARCHAR|NCHAR VARCHAR|NCHAR VARCHARACTER|NCHAR VARYING|NATIONAL VARCHAR|"
      "NATIONAL VARCHARACTER|NATIONAL CHAR VARYING|NATIONAL CHARACTER VARYING",
      MYSQL_DDL_TYPE_VARCHAR, "varchar", 0, "utf8" },
    { "VARBINARY|RAW", MYSQL_DDL_TYPE_VARCHAR, "varchar", 0, "binary" },
    { "CHAR|CHARACTER", MYSQL_DDL_TYPE_CHAR, "char", 1, NULL },
    { "NCHAR|NATIONAL CHAR|NATIONAL CHARACTER", MYSQL_DDL_TYPE_CHAR, "char", 1, "utf8" },
    { "BINARY", MYSQL_DDL_TYPE_CHAR, "char", 1, "binary" },
    { "TINYTEXT", MYSQL_DDL_TYPE_TEXT, "text", TINY_BYTES, NULL },
    { "TINYBLOB", MYSQL_DDL_TYPE_TEXT, "text", TINY_BYTES, "binary" },
    { "TEXT", MYSQL_DDL_TYPE_TEXT, "text", TEXT_BYTES, NULL },
    { "BLOB", MYSQL_DDL_TYPE_TEXT, "text", TEXT_BYTES, "binary" },
    { "MEDIUMBLOB|LONG VARBINARY", MYSQL_DDL_TYPE_TEXT, "text", MEDIUM_BYTES, "binary" },
    { "MEDIUMTEXT|LONG VARCHAR|LONG VARCHARACTER|LONG CHAR VARYING|LONG CHARACTER VARYING|LONG",
      MYSQL_DDL_TYPE_TEXT, "text", MEDIUM_BYTES, NULL },
    { "LONGTEXT|CLOB", MYSQL_DDL_TYPE_TEXT, "text", LONG_BYTES, NULL },
    { "LONGBLOB", MYSQL_DDL_TYPE_TEXT, "text", LONG_BYTES, "binary" },
    { "DECIMAL|DEC|NUMERIC|FIXED|NUMBER", MYSQL_DDL_TYPE_DECIMAL, "decimal", 10, NULL },
    { "FLOAT|FLOAT4", MYSQL_DDL_TYPE_FLOAT, "float", 0, NULL },
    { "DOUBLE PRECISION|DOUBLE|FLOAT8 PRECISION|FLOAT8|REAL", MYSQL_DDL_TYPE_FLOAT, "double", 0,
      NULL },
    { "DATETIME", MYSQL_DDL_TYPE_TEMPORAL, "datetime", 0, NULL },
    { "TIMESTAMP", MYSQL_DDL_TYPE_TEMPORAL, "timestamp", 0, NULL },
    { "TIME", MYSQL_DDL_TYPE_TEMPORAL, "time", 0, NULL },
    { "DATE", MYSQL_DDL_TYPE_TEMPORAL, "date", 0, NULL },
    { "YEAR|SQL_TSI_YEAR", MYSQL_DDL_TYPE_YEAR, "year", 4, NULL },
    { "ENUM", MYSQL_DDL_TYPE_LABELS, "enum", 0, NULL },
    { "SET", MYSQL_DDL_TYPE_LABELS, "set", 0, NULL },
    { "BIT", MYSQL_DDL_TYPE_SIZED, "bit", 1, NULL },
    { "VECTOR", MYSQL_DDL_TYPE_SIZED, "vector", VECTOR_DIMENSIONS, NULL },
    { "JSON", MYSQL_DDL_TYPE_PLAIN, "json", 0, NULL },
    { "UUID", MYSQL_DDL_TYPE_PLAIN, "uuid", 0, NULL },
    { "INET4", MYSQL_DDL_TYPE_PLAIN, "inet4", 0, NULL },
    { "INET6", MYSQL_DDL_TYPE_PLAIN, "inet6", 0, NULL },
    { "GEOMETRY", MYSQL_DDL_TYPE_GEOMETRY, "geometry", 0, NULL },
    { "POINT", MYSQL_DDL_TYPE_GEOMETRY, "point", 0, NULL },
    { "LINESTRING", MYSQL_DDL_TYPE_GEOMETRY, "linestring", 0, NULL },
    { "POLYGON", MYSQL_DDL_TYPE_GEOMETRY, "polygon", 0, NULL },
    { "MULTIPOINT", MYSQL_DDL_TYPE_GEOMETRY, "multipoint", 0, NULL },
    { "MULTILINESTRING", MYSQL_DDL_TYPE_GEOMETRY, "multilinestring", 0, NULL },
    { "MULTIPOLYGON", MYSQL_DDL_TYPE_GEOMETRY, "multipolygon", 0, NULL },
    { "GEOMETRYCOLLECTION|GEOMCOLLECTION", MYSQL_DDL_TYPE_GEOMETRY, "geometrycollection", 0, NULL },
};

static bool is_mysql_from(const struct mysql_syntax *d, unsigned version)
{
    return !d->mariadb && d->version >= version;
}

/* Returns the sql_mode flag that maps types to others. In MariaDB a qualifier overrides
 * sql_mode. */
static uint64_t read_type_mapping(struct mysql_lexer *l)
{
    if (mysql_lexer_accept(l, "MARIADB_SCHEMA ."))
        return 0;
    if (mysql_lexer_accept(l, "ORACLE_SCHEMA ."))
        return MYSQL_MODE_ORACLE;
    if (mysql_lexer_accept(l, "MAXDB_SCHEMA ."))
        return MYSQL_MODE_MAXDB;
    if (!l->syntax.mariadb)
        return l->syntax.mode & MYSQL_MODE_MAXDB;
    return l->syntax.mode & MYSQL_MODE_ORACLE ? MYSQL_MODE_ORACLE
                                              : l->syntax.mode & MYSQL_MODE_MAXDB;
}

/* If the next word stands for another type on this server and in this mode, consumes it and returns
 * that type's text. Otherwise returns NULL. */
static const char *accept_alias(struct mysql_lexer *l)
{
    const struct mysql_syntax *d = &l->syntax;
    uint64_t mapping = read_type_mapping(l);
    if (d->mode_unsure && mysql_lexer_sees(l, "REAL"))
        mysql_lexer_refuse(l, "the binlog does not show under which sql_mode REAL was read");
    if (d->mode & MYSQL_MODE_REAL_AS_FLOAT && mysql_lexer_accept(l, "REAL"))
        return "FLOAT";
    if ((mapping == MYSQL_MODE_MAXDB && mysql_lexer_accept(l, "TIMESTAMP")) ||
        (mapping == MYSQL_MODE_ORACLE && mysql_lexer_accept(l, "DATE")))
        return "DATETIME";
    if (d->mariadb && d->mode & MYSQL_MODE_ORACLE && !mysql_lexer_sees(l, "BLOB (") &&
        mysql_lexer_accept(l, "BLOB"))
        return "LONGBLOB";
    if (!mysql_lexer_sees(l, "NUMBER (") && mysql_lexer_accept(l, "NUMBER"))
        return "DOUBLE";
    if (mysql_lexer_accept(l, "BOOL|BOOLEAN"))
        return "TINYINT(1)";
    return mysql_lexer_accept(l, "SERIAL") ? "BIGINT UNSIGNED" : NULL;
}

static void parse_name(struct mysql_lexer *l, struct mysql_ddl_type *type)
{
    for (const struct type_synonym *s = synonyms; s < synonyms + COUNT_OF(synonyms); s++) {
        if (mysql_lexer_accept(l, s->pattern)) {
            type->family = s->family;
            type->name = s->name;
            type->length = s->length;
            type->charset = mysql_charset_canonical_name(&l->syntax, s->charset);
            return;
        }
    }
    mysql_lexer_fail(l);
}

static void parse_arguments(struct mysql_lexer *l, struct mysql_ddl_type *type)
{
    if (type->family == MYSQL_DDL_TYPE_LABELS) {
        type->labels = mysql_label_parse_list(l, &type->label_count);
    } else if (mysql_lexer_accept(l, "(")) {
        uint64_t length = mysql_lexer_number(l);
        type->has_scale = mysql_lexer_accept(l, ",");
        type->scale = type->has_scale ? mysql_lexer_number(l) : 0;
        /* A length of 0 mostly stands for the default. */
        type->has_length =
            length > 0 || type->family == MYSQL_DDL_TYPE_CHAR ||
            (type->family == MYSQL_DDL_TYPE_TEXT && is_mysql_from(&l->syntax, 80000));
        if (type->has_length)
            type->length = length;
        mysql_lexer_expect(l, ")");
    }
    while (mysql_ddl_type_accept_modifier(l, type))
        continue;
}

void mysql_ddl_type_parse(struct mysql_lexer *l, struct mysql_ddl_type *type)
{
    *type = (struct mysql_ddl_type){ .name = "", .serial = mysql_lexer_sees(l, "SERIAL") };
    const char *alias = accept_alias(l);
    if (alias) {
        struct mysql_lexer alias_lexer;
        mysql_lexer_open(&alias_lexer, span_of(alias), l->syntax);
        parse_name(&alias_lexer, type);
        parse_arguments(&alias_lexer, type);
        mysql_lexer_close(&alias_lexer);
    } else if (l->syntax.mariadb && mysql_lexer_accept(l, "JSON")) {
        *type =
            (struct mysql_ddl_type){ MYSQL_DDL_TYPE_TEXT, "text", "utf8mb4", .length = LONG_BYTES };
    } else {
        parse_name(l, type);
    }
    parse_arguments(l, type);
}

bool mysql_ddl_type_accept_modifier(struct mysql_lexer *l, struct mysql_ddl_type *type)
{
    const char *charset = NULL;
    if (mysql_lexer_accept(l, "UNSIGNED")) {
        type->is_unsigned = true;
    } else if (mysql_lexer_accept(l, "ZEROFILL")) {
        type->is_unsigned = type->zerofill = true;
    } else if (mysql_lexer_accept(l, "COMPRESSED = ZLIB|COMPRESSED")) {
        type->compressed = true;
    } else if (mysql_lexer_accept(l, "ASCII")) {
        charset = "latin1";
    } else if (mysql_lexer_accept(l, "UNICODE")) {
        charset = "ucs2";
    } else if (mysql_lexer_accept(l, "BYTE")) {
        charset = "binary";
    } else if (!mysql_lexer_accept(l, "SIGNED|BINARY") && !mysql_parse_charset(l, &charset)) {
        return false;
    }
    if (mysql_charset_max_bytes(charset) > 0)
        type->charset = charset;
    return true;
}

static enum mysql_ddl_type_family string_family(enum type_kind kind)
{
    switch (kind) {
    case TYPE_CHAR:
    case TYPE_BINARY:
        return MYSQL_DDL_TYPE_CHAR;
    case TYPE_VARCHAR:
    case TYPE_VARBINARY:
        return MYSQL_DDL_TYPE_VARCHAR;
    case TYPE_TEXT:
    case TYPE_BLOB:
        return MYSQL_DDL_TYPE_TEXT;
    case TYPE_ENUM:
    case TYPE_SET:
        return MYSQL_DDL_TYPE_LABELS;
    default:
        return MYSQL_DDL_TYPE_PLAIN;
    }
}

struct mysql_ddl_type mysql_ddl_type_of(const struct column *column, const struct mysql_syntax *d)
{
    const struct type *from = &column->type;
    struct mysql_ddl_type type = { .family = string_family(from->kind), .name = "" };
    if (type.family == MYSQL_DDL_TYPE_PLAIN)
        return type;
    type.charset = from->charset ? mysql_charset_canonical_name(d, from->charset) : "binary";
    type.length = from->length;
    type.compressed = !from->labels && strstr(from->text, "COMPRESSED");
    return type;
}

uint64_t mysql_ddl_type_characters(const struct mysql_ddl_type *type)
{
    unsigned width = mysql_charset_max_bytes(type->charset);
    return type->family == MYSQL_DDL_TYPE_TEXT && !type->has_length && width > 0
               ? type->length / width
               : type->length;
}

static void format_integer(const struct mysql_ddl_type *type, const struct mysql_syntax *d,
                           struct buf *out)
{
    /* The default width has room for a sign, except that of BIGINT, which has 20 digits
     * unsigned. */
    bool narrower = !type->has_length && type->is_unsigned && strcmp(type->name, "bigint") != 0;
    bool boolean = type->length == 1 && !type->is_unsigned && strcmp(type->name, "tinyint") == 0;
    buf_add_text(out, type->name);
    if (!is_mysql_from(d, 80019) || type->zerofill || boolean)
        buf_printf(out, "(%" PRIu64 ")", type->length - narrower);
}

static void format_number(const struct mysql_ddl_type *type, const struct mysql_syntax *d,
                          struct buf *out)
{
    if (type->family == MYSQL_DDL_TYPE_INTEGER)
        format_integer(type, d, out);
    else if (type->family == MYSQL_DDL_TYPE_DECIMAL || (type->has_length && type->has_scale))
        buf_printf(out, "%s(%" PRIu64 ",%" PRIu64 ")", type->name, type->length, type->scale);
    else
        buf_add_text(out, type->length > FLOAT_BITS ? "double" : type->name);
    if (type->is_unsigned)
        buf_add_text(out, type->zerofill ? " unsigned zerofill" : " unsigned");
}

static void format_string(const struct mysql_ddl_type *type, const struct mysql_syntax *d,
                          struct buf *out)
{
    bool binary = mysql_charset_name_is_binary(type->charset);
    uint64_t bytes = type->length * (type->has_length ? mysql_charset_max_bytes(type->charset) : 1);
    /* Outside strict mode, a VARCHAR that is too long becomes the TEXT that holds it. */
    if (type->family == MYSQL_DDL_TYPE_TEXT ||
        bytes > (d->mariadb ? MARIADB_VARCHAR_BYTES : TEXT_BYTES)) {
        buf_add_text(out, bytes <= TINY_BYTES     ? "tiny"
                          : bytes <= TEXT_BYTES   ? ""
                          : bytes <= MEDIUM_BYTES ? "medium"
                                                  : "long");
        buf_add_text(out, binary ? "blob" : "text");
    } else {
        buf_printf(out, "%s%s(%" PRIu64 ")", type->family == MYSQL_DDL_TYPE_VARCHAR ? "var" : "",
                   binary ? "binary" : "char", type->length);
    }
    if (type->compressed)
        buf_add_text(out, " /*M!100301 COMPRESSED*/");
}

static void format_other(const struct mysql_ddl_type *type, const struct mysql_syntax *d,
                         struct buf *out)
{
    bool shortened = is_mysql_from(d, 80011) && strcmp(type->name, "geometrycollection") == 0;
    buf_add_text(out, shortened ? "geomcollection" : type->name);
    if (type->family == MYSQL_DDL_TYPE_YEAR && !is_mysql_from(d, 80019))
        buf_add_text(out, type->length == 2 ? "(2)" : "(4)");
    else if (type->family == MYSQL_DDL_TYPE_SIZED ||
             (type->family == MYSQL_DDL_TYPE_TEMPORAL && type->has_length))
        buf_printf(out, "(%" PRIu64 ")", type->length);
}

/* What information_schema shows as CHARACTER_SET_NAME for a column of that type. */
static const char *shown_charset(const struct mysql_ddl_type *type, const struct mysql_syntax *d)
{
    bool shows_binary = type->family == MYSQL_DDL_TYPE_LABELS && !is_mysql_from(d, 80000);
    if (type->family < MYSQL_DDL_TYPE_CHAR ||
        (mysql_charset_name_is_binary(type->charset) && !shows_binary))
        return NULL;
    return type->charset;
}

const char *mysql_ddl_type_format(const struct mysql_ddl_type *type,
                                  struct mysql_literal_charsets charsets,
                                  const struct mysql_syntax *d, struct column *column)
{
    if (type->family >= MYSQL_DDL_TYPE_CHAR && mysql_charset_max_bytes(type->charset) == 0)
        return "a column inherits a character set that is not known";
    struct buf text = { 0 };
    bool formatted = true;
    if (type->family == MYSQL_DDL_TYPE_LABELS) {
        buf_add_text(&text, type->name);
        formatted = mysql_label_format_list(type->labels, type->label_count, type->charset,
                                            charsets, d, &text);
    } else if (type->family >= MYSQL_DDL_TYPE_CHAR) {
        format_string(type, d, &text);
    } else if (type->family >= MYSQL_DDL_TYPE_INTEGER && type->family <= MYSQL_DDL_TYPE_DECIMAL) {
        format_number(type, d, &text);
    } else {
        format_other(type, d, &text);
    }
    mysql_type_parse(&column->type, buf_text(&text), shown_charset(type, d));
    buf_free(&text);
    return formatted ? NULL : "the server's form of an ENUM or SET label cannot be determined";
}

/* Whether CONVERT TO leaves the labels of column unchanged. The server keeps their bytes, and reads
 * them in the new character set. */
static bool labels_survive(const struct column *column, const char *charset)
{
    if (strcmp(column->type.charset, charset) == 0)
        return true;
    if (mysql_charset_name_is_wide(column->type.charset) || mysql_charset_name_is_wide(charset))
        return false;
    /* The lowest byte that starts a character which may be garbled. */
    uint8_t unsafe =
        mysql_charset_name_is_utf8(column->type.charset) && mysql_charset_name_is_utf8(charset)
            ? 0xF0
            : 0x80;
    for (const char *at = column->type.text; *at; at++) {
        if ((uint8_t)*at >= unsafe)
            return false;
    }
    return true;
}

const char *mysql_ddl_type_convert(struct column *column, const char *charset,
                                   const struct mysql_syntax *d)
{
    if (!column->type.charset || mysql_charset_name_is_binary(column->type.charset))
        return NULL;
    struct mysql_ddl_type type = mysql_ddl_type_of(column, d);
    if (type.family < MYSQL_DDL_TYPE_CHAR || !type.charset || !charset)
        return "it converts between character sets that are not known";
    type.length = mysql_ddl_type_characters(&type);
    if (type.family == MYSQL_DDL_TYPE_VARCHAR && is_mysql_from(d, 80000) &&
        type.length * mysql_charset_max_bytes(charset) > TEXT_BYTES) {
        /* In choosing a TEXT type for the column, MySQL 8 counts its characters as bytes. */
        type.family = MYSQL_DDL_TYPE_TEXT;
        type.length /= mysql_charset_max_bytes(type.charset);
    }
    type.has_length = true;
    type.charset = charset;
    if (type.family != MYSQL_DDL_TYPE_LABELS)
        return mysql_ddl_type_format(&type, (struct mysql_literal_charsets){ 0 }, d, column);
    if (!labels_survive(column, charset))
        return "the server garbles ENUM and SET labels that it converts";
    mysql_type_parse(&column->type, column->type.text, shown_charset(&type, d));
    return NULL;
}
