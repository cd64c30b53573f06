/* table_map_columns.h: what a TABLE_MAP event says about a table's columns. */
#pragma once

#include "db/mysql_server_info.h"
#include "protocol/buf.h"

/* The servers' numbers for column types. */
enum binlog_column_type {
    BINLOG_TYPE_TINY = 1,
    BINLOG_TYPE_SHORT = 2,
    BINLOG_TYPE_LONG = 3,
    BINLOG_TYPE_FLOAT = 4,
    BINLOG_TYPE_DOUBLE = 5,
    BINLOG_TYPE_OLD_TIMESTAMP = 7,
    BINLOG_TYPE_LONGLONG = 8,
    BINLOG_TYPE_INT24 = 9,
    BINLOG_TYPE_DATE = 10,
    BINLOG_TYPE_OLD_TIME = 11,
    BINLOG_TYPE_OLD_DATETIME = 12,
    BINLOG_TYPE_YEAR = 13,
    BINLOG_TYPE_VARCHAR = 15,
    BINLOG_TYPE_BIT = 16,
    BINLOG_TYPE_TIMESTAMP = 17,
    BINLOG_TYPE_DATETIME = 18,
    BINLOG_TYPE_TIME = 19,
    BINLOG_TYPE_COMPRESSED_BLOB = 140,
    BINLOG_TYPE_COMPRESSED_VARCHAR = 141,
    BINLOG_TYPE_VECTOR = 242,
    BINLOG_TYPE_JSON = 245,
    BINLOG_TYPE_DECIMAL = 246,
    BINLOG_TYPE_ENUM = 247,
    BINLOG_TYPE_SET = 248,
    BINLOG_TYPE_BLOB = 252,
    BINLOG_TYPE_VAR_STRING = 253,
    BINLOG_TYPE_STRING = 254,
    BINLOG_TYPE_GEOMETRY = 255,
};

struct binlog_column {
    enum binlog_column_type type; /* the compressed ones are given as their plain type */
    bool compressed, nullable;
    /* The maximum bytes of a string, the bits of a BIT, the digits of a DECIMAL, the bytes of an
     * ENUM or a SET, or the bytes of a BLOB's length prefix. */
    unsigned length;
    unsigned decimals;

    /* The rest depends on binlog_row_metadata. Zero or false means not known. */
    bool is_signed, is_unsigned;
    bool key; /* in the primary key, or in the unique one that stands in for it */
    uint64_t collation, dimensions;
    struct span name;
    uint64_t label_count;
    struct span labels; /* each after its size, which is a packed integer */
};

struct binlog_table {
    struct binlog_column *columns; /* the caller frees it, after a failure too */
    size_t count;
    unsigned unknown_type; /* after a failure: one more than the type that caused it, or 0 */
};

/* description is the event from its column count on, and *out points into it. Returns false if the
 * event is damaged or has an unknown type. */
MUST_CHECK bool binlog_table_read(struct span description, const struct mysql_server_info *server,
                                  struct binlog_table *out);
