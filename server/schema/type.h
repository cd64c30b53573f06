/* type.h: a column's logical type, which means the same whatever database the column is in.
 *
 * Each database has one function that fills a struct type from its own text for the type:
 * mysql_type_parse() and dm8_type_parse(). */
#pragma once

#include "protocol/buf.h"

/* This enum and the next are packed, since a source may keep a million columns in memory. */
enum __attribute__((packed)) type_kind {
    TYPE_UNKNOWN, /* the text of the type is not understood */
    TYPE_OTHER,   /* a type with no counterpart in other databases, such as DM8's ROWID */
    TYPE_ANY,     /* each value has a type of its own, as in SQLite */

    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_DECIMAL,
    TYPE_FLOAT, /* IEEE 754, in four bytes */
    TYPE_DOUBLE,
    TYPE_BITS,

    TYPE_CHAR, /* padded with blanks to its length */
    TYPE_VARCHAR,
    TYPE_TEXT,
    TYPE_BINARY, /* padded with zero bytes to its length */
    TYPE_VARBINARY,
    TYPE_BLOB,

    TYPE_YEAR,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_ZONED_TIME,     /* each value has its offset from UTC */
    TYPE_DATETIME,       /* a date and a time as a wall clock shows them */
    TYPE_ZONED_DATETIME, /* each value has its offset from UTC */
    TYPE_TIMESTAMP,      /* a point in time, which the server prints in the session's time zone */
    TYPE_INTERVAL,

    TYPE_ENUM,
    TYPE_SET,
    TYPE_JSON,
    TYPE_UUID,
    TYPE_INET,
    TYPE_GEOMETRY,
    TYPE_VECTOR,
};

/* The numbers of java.sql.Types, which entries carry. */
enum __attribute__((packed)) jdbc_type {
    JDBC_BIT = -7,
    JDBC_TINYINT = -6,
    JDBC_BIGINT = -5,
    JDBC_LONGVARBINARY = -4,
    JDBC_VARBINARY = -3,
    JDBC_BINARY = -2,
    JDBC_LONGVARCHAR = -1,
    JDBC_CHAR = 1,
    JDBC_NUMERIC = 2,
    JDBC_DECIMAL = 3,
    JDBC_INTEGER = 4,
    JDBC_SMALLINT = 5,
    JDBC_FLOAT = 6,
    JDBC_REAL = 7,
    JDBC_DOUBLE = 8,
    JDBC_VARCHAR = 12,
    JDBC_DATE = 91,
    JDBC_TIME = 92,
    JDBC_TIMESTAMP = 93,
    JDBC_OTHER = 1111,
    JDBC_BLOB = 2004,
    JDBC_CLOB = 2005,
    JDBC_ZONED_TIME = 2013,
    JDBC_ZONED_TIMESTAMP = 2014,
};

/* The members of an ENUM or a SET, in order, as UTF-8. A label may contain zero bytes. */
struct labels {
    struct buf text; /* all the labels, with nothing between them */
    struct buf ends; /* a size_t for each label: the offset in text at which it ends */
    size_t count;
};

/* Start with a zeroed one. It owns what it points to. A number that the type lacks is 0. */
struct type {
    char *text;            /* as the database writes the type */
    char *charset;         /* of the values, by the database's name for it; may be NULL */
    char *collation;       /* NULL unless the server's catalog was asked for it */
    struct labels *labels; /* of an ENUM or a SET, else NULL */
    enum type_kind kind;
    enum jdbc_type sql_type;
    /* The most that a value holds: characters of a CHAR or VARCHAR, bits of BITS, numbers of a
     * VECTOR, and bytes of a TEXT, BINARY, VARBINARY, BLOB, INTEGER or INET. */
    uint32_t length;
    /* All the digits of a DECIMAL, or of a FLOAT or DOUBLE with has_scale. The width in which an
     * INTEGER or a YEAR is printed. */
    uint16_t precision;
    uint8_t scale;  /* the digits after the point, of a number or of the seconds */
    bool has_scale; /* the text of the type gives scale, though it may be 0 */
    bool is_unsigned;
    bool zerofill; /* values are printed with leading zeros, up to precision */
};

/* Frees what type points to, and zeroes it. */
void type_clear(struct type *type);
struct type type_copy(const struct type *type);

/* Whether values are strings of characters. */
static inline bool type_is_text(const struct type *type)
{
    return type->kind == TYPE_CHAR || type->kind == TYPE_VARCHAR || type->kind == TYPE_TEXT;
}

/* Whether values are strings of bytes. */
static inline bool type_is_bytes(const struct type *type)
{
    return type->kind == TYPE_BINARY || type->kind == TYPE_VARBINARY || type->kind == TYPE_BLOB;
}

static inline bool type_is_float(const struct type *type)
{
    return type->kind == TYPE_FLOAT || type->kind == TYPE_DOUBLE;
}

static inline bool type_has_labels(const struct type *type)
{
    return type->kind == TYPE_ENUM || type->kind == TYPE_SET;
}

struct labels *labels_new(void);
/* These two accept NULL. */
struct labels *labels_copy(const struct labels *labels);
void labels_free(struct labels *labels);
void labels_add(struct labels *labels, struct span label);

/* index counts from 0. */
static inline struct span labels_get(const struct labels *labels, size_t index)
{
    const size_t *ends = (const void *)labels->ends.data;
    size_t start = index > 0 ? ends[index - 1] : 0;
    return (struct span){ buf_span(&labels->text).data + start, ends[index] - start };
}
