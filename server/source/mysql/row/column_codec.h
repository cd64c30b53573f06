/* column_codec.h: a column's type, worked out from its spelling into what decoding needs. */
#pragma once

#include "base/error.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/row/charset.h"
#include "source/mysql/row/table_map_columns.h"
#include "source/mysql/row/temporal.h"

enum field_kind {
    FIELD_INTEGER,
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_PADDED_BYTES,
    FIELD_DECIMAL,
    FIELD_REAL,
    FIELD_TEMPORAL,
    FIELD_YEAR,
    FIELD_BIT,
    FIELD_ENUM,
    FIELD_SET,
    FIELD_JSON,
    FIELD_UUID,
    FIELD_INET,
};

struct field_type {
    const char *name;
    enum field_kind kind;
    enum logged_type logged_as;
    unsigned size; /* of a value, or of its count of bytes; 0 where the arguments decide */
    int sql_type;  /* java.sql.Types, as canal chooses among them */
    int sql_type_null, sql_type_promoted; /* 0: the same */
};

/* The labels of an ENUM or a SET, as UTF-8. */
struct labels {
    struct buf text;
    struct buf ends; /* a size_t for each */
    size_t count;
    char *type; /* the column's type with these labels, if field_reinterpret has changed any */
};

/* The commonest values, which value.h decodes in line. */
enum field_shortcut {
    SHORTCUT_NONE,
    SHORTCUT_INT,    /* from 0 to INT32_MAX, with no padding */
    SHORTCUT_BIGINT, /* likewise, to INT64_MAX */
    SHORTCUT_ASCII,
};

struct field {
    enum field_kind kind;
    enum field_shortcut shortcut; /* see value_shortcut */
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
    struct temporal_shape temporal;
    const struct charset *charset; /* of text, labels or bytes */
    const struct field_type *type;
    struct labels *labels;
};

/* Leaves f fit for field_free in any case. The size of a value is known after field_match. */
MUST_CHECK bool field_parse(struct field *f, const struct column *column, struct error *err);
void field_free(struct field *f);
/* If f is a latin1 column, has its text and labels decoded as held, unless that is NULL. */
void field_reinterpret(struct field *f, const struct charset *held);

void labels_add(struct labels *l, struct span label);

static inline struct span labels_get(const struct labels *l, size_t index)
{
    const size_t *ends = (const void *)l->ends.data;
    size_t start = index > 0 ? ends[index - 1] : 0;
    return (struct span){ buf_span(&l->text).data + start, ends[index] - start };
}
