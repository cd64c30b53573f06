/* verify_table.h: a table as one side of a comparison has it, and its values as they are read. */
#pragma once

#include "protocol/buf.h"
#include "source/mysql/row/charset.h"

enum role {
    SOURCE,
    TARGET,
    ROLES
};

enum kind {
    KIND_TEXT,
    KIND_CHAR, /* padded with blanks */
    KIND_BYTES,
    KIND_BINARY, /* padded with zeros */
    KIND_NUMBER,
    KIND_BITS, /* a number that is written in base 2 */
    KIND_FLOAT,
    KIND_DOUBLE,
    KIND_MOMENT,  /* a date, with or without a time, as a wall clock shows it */
    KIND_INSTANT, /* the same in UTC, unless it names its offset */
    KIND_TIME,
    KIND_ENUM,
    KIND_SET,
    KIND_JSON,
    KIND_UUID,
    KIND_ANY, /* SQLite: each value has a type of its own */
};

struct shape_column {
    char *name;
    enum kind kind;
    unsigned size, scale; /* the bytes of a BINARY; decimals */
    bool has_time;        /* a moment that is more than a date */
    bool is_bit;          /* a number that MySQL sends as bytes unless it is asked */
    bool not_null;
    bool is_local; /* an instant of a shape that is in_server_zone */
    char **labels; /* of an ENUM or a SET */
    size_t label_count;
    char *charset, *collation;  /* of a MySQL text, else NULL */
    bool is_latin1;             /* a MySQL text, ENUM or SET */
    const struct charset *held; /* what such a column really holds, or NULL */
};

/* Start with a zeroed one. */
struct shape {
    char *schema, *name; /* schema may be NULL */
    struct shape_column *columns;
    size_t count;
    size_t *key; /* indexes of columns; only a source tells its key */
    size_t key_count;
    uint64_t estimate;   /* of the rows; 0 if there is none */
    bool in_server_zone; /* MySQL: it is not read in UTC, since a virtual column depends on that */
};

/* The result is valid until the next call. */
struct shape_column *shape_add(struct shape *s, const char *name, enum kind kind);
void shape_add_key(struct shape *s, const struct shape_column *c);
/* The column of that name, else the first that differs from it only in case, else NULL. */
const struct shape_column *shape_find(const struct shape *s, const char *name);
void shape_clear(struct shape *s);
/* Takes the latin1 columns and their labels to hold that set, unless it is NULL. */
void shape_reinterpret(struct shape *s, const struct charset *held);
/* What a text that was read from c stands for. The result may be in scratch. */
struct span shape_text(const struct shape_column *c, struct span read, struct buf *scratch);
/* The number of a label, counted from 1, or 0. */
size_t shape_label(const struct shape_column *c, struct span label);
/* The number that MySQL stores for the text of an ENUM or a SET. */
MUST_CHECK bool shape_label_number(const struct shape_column *c, struct span text,
                                   uint64_t *number);

static inline bool kind_is_bytes(enum kind k)
{
    return k == KIND_BYTES || k == KIND_BINARY;
}

static inline bool kind_is_numeric(enum kind k)
{
    return k == KIND_NUMBER || k == KIND_FLOAT || k == KIND_DOUBLE;
}

static inline bool kind_has_labels(enum kind k)
{
    return k == KIND_ENUM || k == KIND_SET;
}

enum cell_form {
    CELL_NULL,
    CELL_TEXT,
    CELL_NUMBER,
    CELL_BYTES,
    CELL_HELD_TEXT, /* to look up: the column has its encoding in shape_column.held */
};

struct cell {
    enum cell_form form;
    struct span data;
};

/* The form in which a column's values are read. */
static inline enum cell_form kind_form(enum kind k)
{
    return kind_is_bytes(k) ? CELL_BYTES : kind_is_numeric(k) ? CELL_NUMBER : CELL_TEXT;
}

/* A tuple is cells in a row:  form (1) | size (4, big-endian) | data
 * Tuples that are sorted as bytes have their whole numbers in order. */
void tuple_add(struct buf *tuple, struct cell cell);
/* For a cell that is written in place: what is appended between these two is its data. */
size_t tuple_begin(struct buf *tuple);
void tuple_end(struct buf *tuple, size_t begun, enum cell_form form);
/* Takes the first cell off a tuple that is not empty. */
struct cell tuple_take(struct span *tuple);

void hex_add(struct buf *out, struct span bytes);
