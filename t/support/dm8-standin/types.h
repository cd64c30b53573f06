/* types.h: column types, and the one spelling in which each value is stored. */
#pragma once

#include "lexer.h"

enum kind {
    KIND_INTEGER,
    KIND_BIT,
    KIND_DECIMAL,
    KIND_FLOAT,
    KIND_CHAR,
    KIND_VARCHAR,
    KIND_BINARY,
    KIND_DATE,
    KIND_TIME,
    KIND_TIMESTAMP,
    KIND_INTERVAL,
    KIND_CLOB,
    KIND_BLOB,
};

struct standin_column {
    const char *name;
    const char *type; /* type, length and scale are as in SYSCOLUMNS */
    int64_t length, scale;
    enum kind kind;
    int odbc_type;
    int64_t slot; /* names the column in SQLite, and outlasts renaming and renumbering */
    int64_t key;  /* its place in the primary key from 1, or 0 */
    bool required;
    const char *default_sql; /* or the expression of a virtual column */
    bool is_virtual;
};

enum {
    LOCAL_ZONE = 0x1000, /* bits of a scale */
    JSON_SCALE = 0x4000
};

void type_parse(struct lexer *l, struct standin_column *c);
void type_parse_interval(struct lexer *l,
                         struct standin_column *c); /* what follows the word INTERVAL */

/* A declaration for SQLite, whose two numbers are the ODBC type and the size to describe. */
const char *type_storage(struct session *s, const struct standin_column *c);
struct value type_coerce(struct session *s, const struct standin_column *c, struct value given);

/* Drops the trailing zeros of a fraction that ends the text. */
char *trim_fraction(char *text);
