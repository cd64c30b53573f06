/* selftest_copy.h: a consumer's copy of one small table, whose first column is its key, ID. */
#pragma once

#include "base/map.h"
#include "source/dm8/session.h"

/* A zeroed one is empty. */
struct dm8_copy {
    struct map rows; /* the text of ID -> its columns */
};

/* A dm8_take_entry. */
bool dm8_copy_take(void *copy, struct span entry);
void dm8_copy_free(struct dm8_copy *m);
/* A column's text, or NULL if it is NULL or was not delivered. */
const char *dm8_copy_value(const struct dm8_copy *m, const char *id, const char *column);
/* Fails, saying how, unless the copy has the table's rows, each with so many columns, and with the
 * values that SELECT gives. table is as SQL spells it. An error that is not transient is such a
 * difference, and quotes nothing but that table's column names and values. */
MUST_CHECK bool dm8_copy_compare(const struct dm8_copy *m, struct dm8_session *s, const char *table,
                                 size_t columns, struct error *err);
