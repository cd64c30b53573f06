/* verify_table.h: a table as one side of a comparison has it, and its values as they are read. */
#pragma once

#include "protocol/buf.h"
#include "source/mysql/row/charset.h"

enum verify_role {
    SOURCE,
    TARGET,
    ROLES
};

enum db_kind {
    DB_KIND_TEXT,
    DB_KIND_CHAR, /* padded with blanks */
    DB_KIND_BYTES,
    DB_KIND_BINARY, /* padded with zeros */
    DB_KIND_NUMBER,
    DB_KIND_BITS, /* a number that is written in base 2 */
    DB_KIND_FLOAT,
    DB_KIND_DOUBLE,
    DB_KIND_DATETIME, /* a date, with or without a time, as a wall clock shows it */
    DB_KIND_INSTANT,  /* the same in UTC, unless it names its offset */
    DB_KIND_TIME,
    DB_KIND_ENUM,
    DB_KIND_SET,
    DB_KIND_JSON,
    DB_KIND_UUID,
    DB_KIND_ANY, /* SQLite: each value has a type of its own */
};

struct verify_column {
    char *name;
    enum db_kind kind;
    unsigned size, scale; /* the bytes of a BINARY; decimals */
    bool has_time;        /* a moment that is more than a date */
    bool is_bit;          /* a number that MySQL sends as bytes unless it is asked */
    bool not_null;
    bool is_local; /* an instant of a shape that is in_server_zone */
    char **labels; /* of an ENUM or a SET */
    size_t label_count;
    char *charset, *collation;        /* of a MySQL text, else NULL */
    bool is_latin1;                   /* a MySQL text, ENUM or SET */
    const struct mysql_charset *held; /* what such a column really holds, or NULL */
};

/* Start with a zeroed one. */
struct verify_table {
    char *schema, *name; /* schema may be NULL */
    struct verify_column *columns;
    size_t count;
    size_t *key; /* indexes of columns; only a source tells its key */
    size_t key_count;
    uint64_t estimate;   /* of the rows; 0 if there is none */
    bool in_server_zone; /* MySQL: it is not read in UTC, since a virtual column depends on that */
};

/* The result is valid until the next call. */
struct verify_column *verify_table_add_column(struct verify_table *s, const char *name,
                                              enum db_kind kind);
void verify_table_add_key(struct verify_table *s, const struct verify_column *c);
/* The column of that name, else the first that differs from it only in case, else NULL. */
const struct verify_column *verify_table_find_column(const struct verify_table *s,
                                                     const char *name);
void verify_table_clear(struct verify_table *s);
/* Takes the latin1 columns and their labels to hold that set, unless it is NULL. */
void verify_table_reinterpret(struct verify_table *s, const struct mysql_charset *held);
/* What a text that was read from c stands for. The result may be in scratch. */
struct span verify_column_text(const struct verify_column *c, struct span read,
                               struct buf *scratch);
/* The number of a label, counted from 1, or 0. */
size_t verify_column_label(const struct verify_column *c, struct span label);
/* The number that MySQL stores for the text of an ENUM or a SET. */
MUST_CHECK bool verify_column_label_number(const struct verify_column *c, struct span text,
                                           uint64_t *number);

static inline bool db_kind_is_bytes(enum db_kind k)
{
    return k == DB_KIND_BYTES || k == DB_KIND_BINARY;
}

static inline bool db_kind_is_numeric(enum db_kind k)
{
    return k == DB_KIND_NUMBER || k == DB_KIND_FLOAT || k == DB_KIND_DOUBLE;
}

static inline bool db_kind_has_labels(enum db_kind k)
{
    return k == DB_KIND_ENUM || k == DB_KIND_SET;
}

enum db_value_form {
    DB_VALUE_NULL,
    DB_VALUE_TEXT,
    DB_VALUE_NUMBER,
    DB_VALUE_BYTES,
    DB_VALUE_HELD_TEXT, /* to look up: the column has its encoding in verify_table_column.held */
};

struct db_value {
    enum db_value_form form;
    struct span data;
};

/* The form in which a column's values are read. */
static inline enum db_value_form db_kind_form(enum db_kind k)
{
    return db_kind_is_bytes(k)     ? DB_VALUE_BYTES
           : db_kind_is_numeric(k) ? DB_VALUE_NUMBER
                                   : DB_VALUE_TEXT;
}

/* A tuple is cells in a row:  form (1) | size (4, big-endian) | data
 * Tuples that are sorted as bytes have their whole numbers in order. */
void tuple_add(struct buf *tuple, struct db_value cell);
/* For a cell that is written in place: what is appended between these two is its data. */
size_t tuple_begin(struct buf *tuple);
void tuple_end(struct buf *tuple, size_t begun, enum db_value_form form);
/* Takes the first cell off a tuple that is not empty. */
struct db_value tuple_take(struct span *tuple);

void hex_add(struct buf *out, struct span bytes);
