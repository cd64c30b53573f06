/* column_codec.h: a column's type, worked out from its spelling into what decoding needs. */
#pragma once

#include "base/error.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/row/charset.h"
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

struct mysql_codec_type {
    const char *name;
    enum mysql_codec_kind kind;
    enum binlog_column_type logged_as;
    unsigned size; /* of a value, or of its count of bytes; 0 where the arguments decide */
    int sql_type;  /* java.sql.Types, as canal chooses among them */
    int sql_type_null, sql_type_promoted; /* 0: the same */
};

/* The labels of an ENUM or a SET, as UTF-8. */
struct mysql_codec_labels {
    struct buf text;
    struct buf ends; /* a size_t for each */
    size_t count;
    char *type; /* the column's type with these labels, if mysql_column_codec_reinterpret has
                   changed any */
};

/* The commonest values, which value.h decodes in line. */
enum mysql_codec_shortcut {
    MYSQL_SHORTCUT_NONE,
    MYSQL_SHORTCUT_INT,    /* from 0 to INT32_MAX, with no padding */
    MYSQL_SHORTCUT_BIGINT, /* likewise, to INT64_MAX */
    MYSQL_SHORTCUT_ASCII,
};

struct mysql_column_codec {
    enum mysql_codec_kind kind;
    enum mysql_codec_shortcut shortcut; /* see mysql_value_shortcut */
    uint8_t size; /* of a stored value, or if it is counted, of the count before it */
    bool counted;
    bool wanted;         /* these five are for the owner to set */
    bool key;            /* in the primary key */
    bool readable;       /* wanted, and read back where an update lacks its value */
    bool generated;      /* by an expression, or as the hash of a unique index */
    bool garbled_before; /* the before image of an update holds the wrong bytes */
    bool is_unsigned, zerofill, compressed;
    bool has_decimals;
    uint8_t decimals; /* the second argument */
    uint32_t length;  /* the first */
    struct mysql_temporal_type temporal;
    const struct mysql_charset *charset; /* of text, labels or bytes */
    const struct mysql_codec_type *type;
    struct mysql_codec_labels *labels;
};

/* Leaves f fit for mysql_column_codec_free in any case. The size of a value is known after
 * mysql_column_codec_match. */
MUST_CHECK bool mysql_column_codec_parse(struct mysql_column_codec *f,
                                         const struct mysql_column *column, struct error *err);
void mysql_column_codec_free(struct mysql_column_codec *f);
/* If f is a latin1 column, has its text and labels decoded as held, unless that is NULL. */
void mysql_column_codec_reinterpret(struct mysql_column_codec *f, const struct mysql_charset *held);

void mysql_labels_add(struct mysql_codec_labels *l, struct span label);

static inline struct span mysql_labels_get(const struct mysql_codec_labels *l, size_t index)
{
    const size_t *ends = (const void *)l->ends.data;
    size_t start = index > 0 ? ends[index - 1] : 0;
    return (struct span){ buf_span(&l->text).data + start, ends[index] - start };
}
