/* table_map_columns.h: what a TABLE_MAP event says about a table's columns. */
#pragma once

#include "protocol/buf.h"
#include "db/mysql_server_info.h"

/* The servers' numbers for column types. */
enum logged_type {
    TYPE_TINY = 1,
    TYPE_SHORT = 2,
    TYPE_LONG = 3,
    TYPE_FLOAT = 4,
    TYPE_DOUBLE = 5,
    TYPE_OLD_TIMESTAMP = 7,
    TYPE_LONGLONG = 8,
    TYPE_INT24 = 9,
    TYPE_DATE = 10,
    TYPE_OLD_TIME = 11,
    TYPE_OLD_DATETIME = 12,
    TYPE_YEAR = 13,
    TYPE_VARCHAR = 15,
    TYPE_BIT = 16,
    TYPE_TIMESTAMP = 17,
    TYPE_DATETIME = 18,
    TYPE_TIME = 19,
    TYPE_COMPRESSED_BLOB = 140,
    TYPE_COMPRESSED_VARCHAR = 141,
    TYPE_VECTOR = 242,
    TYPE_JSON = 245,
    TYPE_DECIMAL = 246,
    TYPE_ENUM = 247,
    TYPE_SET = 248,
    TYPE_BLOB = 252,
    TYPE_VAR_STRING = 253,
    TYPE_STRING = 254,
    TYPE_GEOMETRY = 255,
};

struct logged_column {
    enum logged_type type; /* the compressed ones are given as their plain type */
    bool compressed, nullable;
    /* The most bytes of a string, the bits of a BIT, the digits of a DECIMAL, the bytes of an ENUM
     * or a SET, or the bytes that count a BLOB's. */
    unsigned length;
    unsigned decimals;

    /* The rest depends on binlog_row_metadata. Zero is not known. */
    bool is_signed, is_unsigned;
    bool key; /* in the primary key, or in the unique one that stands in for it */
    uint64_t collation, dimensions;
    struct span name;
    uint64_t label_count;
    struct span labels; /* each after its size, which is a packed integer */
};

struct logged_table {
    struct logged_column *columns; /* the caller frees it, after a failure too */
    size_t count;
    unsigned unknown_type; /* after a failure: one more than the type that caused it, or 0 */
};

/* description is the event from its column count on. The result points into it. */
MUST_CHECK bool logged_read(struct span description, const struct server *server,
                            struct logged_table *out);
