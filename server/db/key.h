/* key.h: the rule for a usable key, by which a table is read in ranges and its rows are found
 * again.
 *
 * A table's key is its first index that is unique, and in which no column
 *
 *     is an expression, or may be NULL,
 *     has values that the server compares otherwise than it sorts or prints them, or
 *     is refused by the caller.
 *
 * A table without such an index has no key, and is read whole. */
#pragma once

#include "schema/table.h"

struct db_key_part {
    const struct column *column; /* of the table that the key was chosen for */
    bool descending;
};

/* A zeroed one is no key. */
struct db_key {
    struct db_key_part *parts;
    size_t count;
    bool primary;
    bool ordered; /* its index serves a range, so the server need not sort the table for each */
};

/* How a caller adjusts the rule above. A zeroed one leaves the rule as it is. */
struct db_key_needs {
    /* Whether the caller reads the column, and can find a row by the value that it reads. */
    bool (*accepts)(void *arg, const struct column *column);
    void *arg;
    uint64_t max_rows_to_sort; /* if not 0, a larger table has no key that is not ordered */
    bool converts_timestamps;  /* the caller compares a TIMESTAMP through an expression */
    bool compares_geometry;    /* a geometry is usable, as MariaDB compares its bytes */
};

/* Chooses among t->indexes, in their order. equal is as for table_find_column. */
struct db_key db_key_choose(const struct table *t, name_equal_fn *equal,
                            const struct db_key_needs *needs);
void db_key_add(struct db_key *key, const struct column *column, bool descending);
bool db_key_has(const struct db_key *key, const struct column *column);
void db_key_clear(struct db_key *key);

/* Whether a column of this type must be compared as COLUMN*1e0, which no index serves. MySQL's
 * FLOAT(M,D) and DOUBLE(M,D) can hold a value just beyond the declared range, and the server
 * decides a comparison of the bare column with such a constant without reading the column. */
bool db_key_needs_expression(const struct type *type);
