/* tuple.h: a value as a database gives or takes it, and several of them in one buffer.
 *
 * In a tuple the values follow one another:  form (1) | size (4, big-endian) | data
 * Tuples that are sorted as bytes have their whole numbers in order. */
#pragma once

#include "protocol/buf.h"

enum db_value_form {
    DB_VALUE_NULL,
    DB_VALUE_TEXT,
    DB_VALUE_NUMBER,
    DB_VALUE_BYTES,
    /* These two are only given to a database, to compare a column with. */
    DB_VALUE_HELD_TEXT, /* the column has it in the character set of db_held_charset */
    DB_VALUE_CHAR,      /* a text that is compared without its trailing blanks */
};

struct db_value {
    enum db_value_form form;
    struct span data;
};

void tuple_add(struct buf *tuple, struct db_value value);
/* For a value that is written in place: what is appended between these two calls is its data. */
size_t tuple_begin(struct buf *tuple);
void tuple_end(struct buf *tuple, size_t begun, enum db_value_form form);
/* Takes the first value off a tuple that is not empty. */
struct db_value tuple_take(struct span *tuple);
