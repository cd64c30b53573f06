/* column_codec.h: what decoding a column's values needs, derived from the column's type. */
#pragma once

#include "base/error.h"
#include "db/mysql_charset.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/row/table_map_columns.h"
#include "source/mysql/row/temporal.h"

enum mysql_codec_kind {
    MYSQL_CODEC_INTEGER,
    MYSQL_CODEC_TEXT,
    MYSQL_CODEC_BYTES,
    MYSQL_CODEC_PADDED_BYTES,
    MYSQL_CODEC_DECIMAL,
    MYSQL_CODEC_REAL,
    MYSQL_CODEC_TEMPORAL,
    MYSQL_CODEC_YEAR,
    MYSQL_CODEC_BIT,
    MYSQL_CODEC_ENUM,
    MYSQL_CODEC_SET,
    MYSQL_CODEC_JSON,
    MYSQL_CODEC_UUID,
    MYSQL_CODEC_INET,
};

/* How the binlog stores the values of one column type. */
struct mysql_codec_type {
    enum type_kind type_kind;
    uint32_t type_length; /* the type.length that this entry matches, or 0 for any */
    const char *name;
    enum mysql_codec_kind kind;
    enum binlog_column_type logged_as;
    unsigned size; /* bytes of a value or its length prefix; 0 if the type's arguments decide */
    /* The JDBC types that canal reports instead of type.sql_type: for a NULL, and for an unsigned
     * value that the signed type cannot hold. 0 where canal reports type.sql_type. */
    enum jdbc_type sql_type_null, sql_type_promoted;
};

/* The commonest values, which mysql_value_decode_quickly() decodes inline. */
enum mysql_codec_shortcut {
    MYSQL_SHORTCUT_NONE,
    MYSQL_SHORTCUT_INT,    /* from 0 to INT32_MAX, with no padding */
    MYSQL_SHORTCUT_BIGINT, /* from 0 to INT64_MAX, with no padding */
    MYSQL_SHORTCUT_ASCII,
};

struct mysql_column_codec {
    enum mysql_codec_kind kind;
    enum mysql_codec_shortcut shortcut; /* from mysql_value_shortcut() */
    uint8_t size;                       /* bytes of a stored value, or of its length prefix */
    bool counted;                       /* a stored value has a length prefix */

    /* mysql_row_codec_new() sets these five. */
    bool delivered;      /* neither hidden nor removed by the column filter */
    bool key;            /* in the primary key */
    bool readable;       /* delivered, and read back if an update lacks the value */
    bool generated;      /* by an expression, or as the hash of a unique index */
    bool garbled_before; /* the before image of an update holds the wrong bytes */

    bool is_unsigned, zerofill, compressed;
    bool has_decimals;
    uint8_t decimals; /* type.scale of a number */
    uint32_t length;  /* type.precision of a number, type.scale of a time, else type.length */
    struct mysql_temporal_type temporal;
    const struct mysql_charset *charset; /* of text, labels or bytes */
    const struct mysql_codec_type *type;
    struct labels *labels; /* the type's, or the binlog's if it has them */
    char *type_text; /* the type's text, if mysql_column_codec_reinterpret() changed a label */
};

/* Returns false if canald cannot decode the column's type or character set. Call
 * mysql_column_codec_free() either way. codec->size is set later, by mysql_column_codec_match(). */
MUST_CHECK bool mysql_column_codec_init(struct mysql_column_codec *codec,
                                        const struct column *column, struct error *err);
void mysql_column_codec_free(struct mysql_column_codec *codec);
/* Makes a latin1 column's text and labels decode in the character set actual, for
 * canal.instance.connectionCharset. Does nothing to other columns, or if actual is NULL. */
void mysql_column_codec_reinterpret(struct mysql_column_codec *codec,
                                    const struct mysql_charset *actual);
