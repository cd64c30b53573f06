#include "source/mysql/ddl/type.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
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
static const struct synonym {
    const char *pattern;
    enum type_family family;
    const char *name;
    uint64_t length; /* if none is written */
    const char *charset;
} synonyms[] = {
    { "INT|INTEGER|INT4", TYPE_INTEGER, "int", 11, NULL },
    { "BIGINT|INT8", TYPE_INTEGER, "bigint", 20, NULL },
    { "TINYINT|INT1", TYPE_INTEGER, "tinyint", 4, NULL },
    { "SMALLINT|INT2", TYPE_INTEGER, "smallint", 6, NULL },
    { "MEDIUMINT|MIDDLEINT|INT3", TYPE_INTEGER, "mediumint", 9, NULL },
    { "VARCHAR|VARCHARACTER|CHAR VARYING|CHARACTER VARYING|VARCHAR2", TYPE_VARCHAR, "varchar", 0,
      NULL },
    { "NVARCHAR|NCHAR VARCHAR|NCHAR VARCHARACTER|NCHAR VARYING|NATIONAL VARCHAR|"
      "NATIONAL VARCHARACTER|NATIONAL CHAR VARYING|NATIONAL CHARACTER VARYING",
      TYPE_VARCHAR, "varchar", 0, "utf8" },
    { "VARBINARY|RAW", TYPE_VARCHAR, "varchar", 0, "binary" },
    { "CHAR|CHARACTER", TYPE_CHAR, "char", 1, NULL },
    { "NCHAR|NATIONAL CHAR|NATIONAL CHARACTER", TYPE_CHAR, "char", 1, "utf8" },
    { "BINARY", TYPE_CHAR, "char", 1, "binary" },
    { "TINYTEXT", TYPE_TEXT, "text", TINY_BYTES, NULL },
    { "TINYBLOB", TYPE_TEXT, "text", TINY_BYTES, "binary" },
    { "TEXT", TYPE_TEXT, "text", TEXT_BYTES, NULL },
    { "BLOB", TYPE_TEXT, "text", TEXT_BYTES, "binary" },
    { "MEDIUMBLOB|LONG VARBINARY", TYPE_TEXT, "text", MEDIUM_BYTES, "binary" },
    { "MEDIUMTEXT|LONG VARCHAR|LONG VARCHARACTER|LONG CHAR VARYING|LONG CHARACTER VARYING|LONG",
      TYPE_TEXT, "text", MEDIUM_BYTES, NULL },
    { "LONGTEXT|CLOB", TYPE_TEXT, "text", LONG_BYTES, NULL },
    { "LONGBLOB", TYPE_TEXT, "text", LONG_BYTES, "binary" },
    { "DECIMAL|DEC|NUMERIC|FIXED|NUMBER", TYPE_DECIMAL, "decimal", 10, NULL },
    { "FLOAT|FLOAT4", TYPE_FLOAT, "float", 0, NULL },
    { "DOUBLE PRECISION|DOUBLE|FLOAT8 PRECISION|FLOAT8|REAL", TYPE_FLOAT, "double", 0, NULL },
    { "DATETIME", TYPE_TEMPORAL, "datetime", 0, NULL },
    { "TIMESTAMP", TYPE_TEMPORAL, "timestamp", 0, NULL },
    { "TIME", TYPE_TEMPORAL, "time", 0, NULL },
    { "DATE", TYPE_TEMPORAL, "date", 0, NULL },
    { "YEAR|SQL_TSI_YEAR", TYPE_YEAR, "year", 4, NULL },
    { "ENUM", TYPE_LABELS, "enum", 0, NULL },
    { "SET", TYPE_LABELS, "set", 0, NULL },
    { "BIT", TYPE_SIZED, "bit", 1, NULL },
    { "VECTOR", TYPE_SIZED, "vector", VECTOR_DIMENSIONS, NULL },
    { "JSON", TYPE_PLAIN, "json", 0, NULL },
    { "UUID", TYPE_PLAIN, "uuid", 0, NULL },
    { "INET4", TYPE_PLAIN, "inet4", 0, NULL },
    { "INET6", TYPE_PLAIN, "inet6", 0, NULL },
    { "GEOMETRY", TYPE_GEOMETRY, "geometry", 0, NULL },
    { "POINT", TYPE_GEOMETRY, "point", 0, NULL },
    { "LINESTRING", TYPE_GEOMETRY, "linestring", 0, NULL },
    { "POLYGON", TYPE_GEOMETRY, "polygon", 0, NULL },
    { "MULTIPOINT", TYPE_GEOMETRY, "multipoint", 0, NULL },
    { "MULTILINESTRING", TYPE_GEOMETRY, "multilinestring", 0, NULL },
    { "MULTIPOLYGON", TYPE_GEOMETRY, "multipolygon", 0, NULL },
    { "GEOMETRYCOLLECTION|GEOMCOLLECTION", TYPE_GEOMETRY, "geometrycollection", 0, NULL },
};

static bool is_mysql_from(const struct dialect *d, unsigned version)
{
    return !d->mariadb && d->version >= version;
}

/* The modes that map one type to another. In MariaDB a qualifier may overrule sql_mode. */
static uint64_t take_mapping(struct lexer *l)
{
    if (lexer_take(l, "MARIADB_SCHEMA ."))
        return 0;
    if (lexer_take(l, "ORACLE_SCHEMA ."))
        return MODE_ORACLE;
    if (lexer_take(l, "MAXDB_SCHEMA ."))
        return MODE_MAXDB;
    if (!l->dialect.mariadb)
        return l->dialect.mode & MODE_MAXDB;
    return l->dialect.mode & MODE_ORACLE ? MODE_ORACLE : l->dialect.mode & MODE_MAXDB;
}

/* The phrase that the next word stands for on this server and in this mode, or NULL. */
static const char *take_alias(struct lexer *l)
{
    const struct dialect *d = &l->dialect;
    uint64_t mapping = take_mapping(l);
    if (d->mode_unsure && lexer_sees(l, "REAL"))
        lexer_refuse(l, "the log does not tell under which sql_mode REAL was read");
    if (d->mode & MODE_REAL_AS_FLOAT && lexer_take(l, "REAL"))
        return "FLOAT";
    if ((mapping == MODE_MAXDB && lexer_take(l, "TIMESTAMP")) ||
        (mapping == MODE_ORACLE && lexer_take(l, "DATE")))
        return "DATETIME";
    if (d->mariadb && d->mode & MODE_ORACLE && !lexer_sees(l, "BLOB (") && lexer_take(l, "BLOB"))
        return "LONGBLOB";
    if (!lexer_sees(l, "NUMBER (") && lexer_take(l, "NUMBER"))
        return "DOUBLE";
    if (lexer_take(l, "BOOL|BOOLEAN"))
        return "TINYINT(1)";
    return lexer_take(l, "SERIAL") ? "BIGINT UNSIGNED" : NULL;
}

static void parse_name(struct lexer *l, struct type *type)
{
    for (const struct synonym *s = synonyms; s < synonyms + COUNT_OF(synonyms); s++) {
        if (lexer_take(l, s->pattern)) {
            type->family = s->family;
            type->name = s->name;
            type->length = s->length;
            type->charset = encoding_name(&l->dialect, s->charset);
            return;
        }
    }
    lexer_fail(l);
}

static void parse_arguments(struct lexer *l, struct type *type)
{
    if (type->family == TYPE_LABELS) {
        type->labels = label_parse_list(l, &type->label_count);
    } else if (lexer_take(l, "(")) {
        uint64_t length = lexer_number(l);
        type->has_scale = lexer_take(l, ",");
        type->scale = type->has_scale ? lexer_number(l) : 0;
        /* A length of 0 mostly stands for the default. */
        type->has_length = length > 0 || type->family == TYPE_CHAR ||
                           (type->family == TYPE_TEXT && is_mysql_from(&l->dialect, 80000));
        if (type->has_length)
            type->length = length;
        lexer_expect(l, ")");
    }
    while (type_take_modifier(l, type))
        continue;
}

void type_parse(struct lexer *l, struct type *type)
{
    *type = (struct type){ .name = "", .serial = lexer_sees(l, "SERIAL") };
    const char *alias = take_alias(l);
    if (alias) {
        struct lexer meaning;
        lexer_open(&meaning, span_of(alias), l->dialect);
        parse_name(&meaning, type);
        parse_arguments(&meaning, type);
        lexer_close(&meaning);
    } else if (l->dialect.mariadb && lexer_take(l, "JSON")) {
        *type = (struct type){ TYPE_TEXT, "text", "utf8mb4", .length = LONG_BYTES };
    } else {
        parse_name(l, type);
    }
    parse_arguments(l, type);
}

bool type_take_modifier(struct lexer *l, struct type *type)
{
    const char *charset = NULL;
    if (lexer_take(l, "UNSIGNED")) {
        type->is_unsigned = true;
    } else if (lexer_take(l, "ZEROFILL")) {
        type->is_unsigned = type->zerofill = true;
    } else if (lexer_take(l, "COMPRESSED = ZLIB|COMPRESSED")) {
        type->compressed = true;
    } else if (lexer_take(l, "ASCII")) {
        charset = "latin1";
    } else if (lexer_take(l, "UNICODE")) {
        charset = "ucs2";
    } else if (lexer_take(l, "BYTE")) {
        charset = "binary";
    } else if (!lexer_take(l, "SIGNED|BINARY") && !encoding_take(l, &charset)) {
        return false;
    }
    if (encoding_width(charset) > 0)
        type->charset = charset;
    return true;
}

struct type type_of(const struct column *column, const struct dialect *d)
{
    struct lexer l;
    struct type type;
    lexer_open(&l, span_of(column->type),
               (struct dialect){ .mariadb = d->mariadb, .version = d->version });
    type_parse(&l, &type);
    if (l.at.trouble)
        type.family = TYPE_PLAIN;
    lexer_close(&l);
    type.labels = NULL;
    type.label_count = 0;
    if (type.family >= TYPE_CHAR)
        type.charset = column->charset ? encoding_name(d, column->charset) : "binary";
    return type;
}

uint64_t type_characters(const struct type *type)
{
    unsigned width = encoding_width(type->charset);
    return type->family == TYPE_TEXT && !type->has_length && width > 0 ? type->length / width
                                                                       : type->length;
}

static void spell_integer(const struct type *type, const struct dialect *d, struct buf *out)
{
    /* The default width has room for a sign, but for that of BIGINT, which has 20 digits without.
     */
    bool narrower = !type->has_length && type->is_unsigned && strcmp(type->name, "bigint") != 0;
    bool boolean = type->length == 1 && !type->is_unsigned && strcmp(type->name, "tinyint") == 0;
    buf_add_text(out, type->name);
    if (!is_mysql_from(d, 80019) || type->zerofill || boolean)
        buf_printf(out, "(%" PRIu64 ")", type->length - narrower);
}

static void spell_number(const struct type *type, const struct dialect *d, struct buf *out)
{
    if (type->family == TYPE_INTEGER)
        spell_integer(type, d, out);
    else if (type->family == TYPE_DECIMAL || (type->has_length && type->has_scale))
        buf_printf(out, "%s(%" PRIu64 ",%" PRIu64 ")", type->name, type->length, type->scale);
    else
        buf_add_text(out, type->length > FLOAT_BITS ? "double" : type->name);
    if (type->is_unsigned)
        buf_add_text(out, type->zerofill ? " unsigned zerofill" : " unsigned");
}

static void spell_string(const struct type *type, const struct dialect *d, struct buf *out)
{
    bool binary = encoding_is_binary(type->charset);
    uint64_t bytes = type->length * (type->has_length ? encoding_width(type->charset) : 1);
    /* Outside strict mode, a VARCHAR that is too long becomes the TEXT that holds it. */
    if (type->family == TYPE_TEXT || bytes > (d->mariadb ? MARIADB_VARCHAR_BYTES : TEXT_BYTES)) {
        buf_add_text(out, bytes <= TINY_BYTES     ? "tiny"
                          : bytes <= TEXT_BYTES   ? ""
                          : bytes <= MEDIUM_BYTES ? "medium"
                                                  : "long");
        buf_add_text(out, binary ? "blob" : "text");
    } else {
        buf_printf(out, "%s%s(%" PRIu64 ")", type->family == TYPE_VARCHAR ? "var" : "",
                   binary ? "binary" : "char", type->length);
    }
    if (type->compressed)
        buf_add_text(out, " /*M!100301 COMPRESSED*/");
}

static void spell_other(const struct type *type, const struct dialect *d, struct buf *out)
{
    bool shortened = is_mysql_from(d, 80011) && strcmp(type->name, "geometrycollection") == 0;
    buf_add_text(out, shortened ? "geomcollection" : type->name);
    if (type->family == TYPE_YEAR && !is_mysql_from(d, 80019))
        buf_add_text(out, type->length == 2 ? "(2)" : "(4)");
    else if (type->family == TYPE_SIZED || (type->family == TYPE_TEMPORAL && type->has_length))
        buf_printf(out, "(%" PRIu64 ")", type->length);
}

static void set_charset(struct column *column, const struct type *type, const struct dialect *d)
{
    bool shown = type->family == TYPE_LABELS && !is_mysql_from(d, 80000);
    bool none = type->family < TYPE_CHAR || (encoding_is_binary(type->charset) && !shown);
    free(column->charset);
    column->charset = none ? NULL : xstrdup(type->charset);
}

const char *type_spell(const struct type *type, struct label_route route, const struct dialect *d,
                       struct column *column)
{
    if (type->family >= TYPE_CHAR && encoding_width(type->charset) == 0)
        return "a column inherits a character set that is not known";
    struct buf text = { 0 };
    bool spelled = true;
    if (type->family == TYPE_LABELS) {
        buf_add_text(&text, type->name);
        spelled = label_spell_list(type->labels, type->label_count, type->charset, route, d, &text);
    } else if (type->family >= TYPE_CHAR) {
        spell_string(type, d, &text);
    } else if (type->family >= TYPE_INTEGER && type->family <= TYPE_DECIMAL) {
        spell_number(type, d, &text);
    } else {
        spell_other(type, d, &text);
    }
    free(column->type);
    column->type = xstrdup(buf_text(&text));
    buf_free(&text);
    set_charset(column, type, d);
    return spelled ? NULL : "the server's spelling of an ENUM or SET label cannot be told";
}

/* The server keeps the bytes of labels and reads them in the new character set. */
static bool labels_survive(const struct column *column, const char *charset)
{
    if (strcmp(column->charset, charset) == 0)
        return true;
    if (encoding_is_wide(column->charset) || encoding_is_wide(charset))
        return false;
    /* The least byte that opens a character which may not survive. */
    uint8_t unsafe = encoding_is_utf8(column->charset) && encoding_is_utf8(charset) ? 0xF0 : 0x80;
    for (const char *at = column->type; *at; at++) {
        if ((uint8_t)*at >= unsafe)
            return false;
    }
    return true;
}

const char *type_convert(struct column *column, const char *charset, const struct dialect *d)
{
    if (!column->charset || encoding_is_binary(column->charset))
        return NULL;
    struct type type = type_of(column, d);
    if (type.family < TYPE_CHAR || !type.charset || !charset)
        return "it converts between character sets that are not known";
    type.length = type_characters(&type);
    if (type.family == TYPE_VARCHAR && is_mysql_from(d, 80000) &&
        type.length * encoding_width(charset) > TEXT_BYTES) {
        /* In choosing a TEXT for it, MySQL 8 takes its characters for bytes. */
        type.family = TYPE_TEXT;
        type.length /= encoding_width(type.charset);
    }
    type.has_length = true;
    type.charset = charset;
    if (type.family != TYPE_LABELS)
        return type_spell(&type, (struct label_route){ 0 }, d, column);
    if (!labels_survive(column, charset))
        return "the server garbles ENUM and SET labels that it converts";
    set_charset(column, &type, d);
    return NULL;
}
