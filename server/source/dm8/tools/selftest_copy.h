/* selftest_copy.h: a consumer's copy of one small table, whose first column is its key, ID. */
#pragma once

#include "base/map.h"
#include "source/dm8/session.h"

/* A zeroed copy is empty. */
struct dm8_copy {
    struct map rows; /* the text of ID -> its columns */
};

/* Applies a serialized Entry to copy. Returns false if entry is malformed. */
bool dm8_copy_apply(void *copy, struct span entry);
void dm8_copy_free(struct dm8_copy *copy);
/* A column's text, or NULL if it is NULL or was not delivered. */
const char *dm8_copy_value(const struct dm8_copy *copy, const char *id, const char *column);
/* Fails unless copy has the table's rows, each with `columns` columns, and with the values that
 * SELECT gives. table is quoted for SQL. An error that is not transient describes such a
 * difference, and quotes nothing but that table's column names and values. */
MUST_CHECK bool dm8_copy_compare(const struct dm8_copy *copy, struct dm8_session *s,
                                 const char *table, size_t columns, struct error *err);
