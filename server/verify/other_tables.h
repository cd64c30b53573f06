/* other_tables.h: tables that may be shards of a copy, although they are not compared with it.
 *
 * A row of such a table looks like an extra one in the copy, and a repair must not delete it. A
 * table may be a shard if it has the key of the compared table, and
 *
 *     its name or a rule leads to the same copy, or
 *     the filter includes it, it has the same columns, and the target has no copy of it. */
#pragma once

#include "verify/recheck.h"

/* A zeroed one is empty. Nothing is asked of either side until the first search. */
struct other_tables {
    struct other_table *all;
    size_t count;
};

/* Copies the connections and the names of p. `included` says whether the filter includes the
 * table. */
void other_tables_add(struct other_tables *o, const struct table_pair *p, bool included);
void other_tables_clear(struct other_tables *o);

/* Sets owners[i] to a table that may be one more shard of p and has keys[i], or to NULL. The
 * tables belong to o. */
MUST_CHECK bool other_tables_search(struct other_tables *o, const struct table_pair *p,
                                    struct key_location *keys, size_t count,
                                    const struct db_table **owners, struct error *err);
