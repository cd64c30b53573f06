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
    /* These two are never read from a database. They are only compared with a column. */
    DB_VALUE_ACTUAL_TEXT, /* a text that the column stores in its db_actual_charset */
    DB_VALUE_CHAR,        /* a text that is compared without its trailing blanks */
};

struct db_value {
    enum db_value_form form;
    struct span data;
};

void tuple_add(struct buf *tuple, struct db_value value);
/* Add a value in place: what is appended to tuple between the two calls is its data. Pass the
 * result of tuple_begin as data_start. */
size_t tuple_begin(struct buf *tuple);
void tuple_end(struct buf *tuple, size_t data_start, enum db_value_form form);
/* Takes the first value off a tuple that is not empty. */
struct db_value tuple_take(struct span *tuple);
