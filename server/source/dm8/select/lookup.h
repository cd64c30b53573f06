/* lookup.h: reads rows of one table of the redo as they are now, for snapshot/read_back.h. It uses
 * the reader's connection, which is idle while a commit is delivered. */
#pragma once

#include "base/map.h"
#include "snapshot/read_back.h"
#include "source/dm8/ddl/current_names.h"

/* What all lookups of a reader share. */
struct dm8_lookups {
    /* Set by the user, who zeroes the rest. */
    struct dm8_later_ddl later;
    bool visible;      /* a read is known to see the commit in hand */
    uint64_t read_lsn; /* no read so far has seen a later commit; each read sets it */

    struct map unseen; /* the XIDs of the transactions that had not ended when visible was set */
};

void dm8_lookups_free(struct dm8_lookups *all);

struct dm8_lookup {
    struct read_back *read_back; /* NULL if there is no key */
    const size_t *key;           /* the indexes of its columns */
    size_t key_count;
    bool *wanted; /* for each column: whether to read it. The user sets it */
};

/* A row has one value more than the table has columns. That is its ROW_ID, which with by_row_id is
 * the key; only one row at a time can be read so. Copies t. */
struct dm8_lookup *dm8_lookup_new(struct dm8_lookups *all, const struct dm8_table *t,
                                  bool by_row_id, struct error *err);
void dm8_lookup_free(struct dm8_lookup *l);
/* For a row that was not found: whether it may be there all the same, since the server does not
 * take the key's values as they are bound. */
bool dm8_lookup_misses_rows(struct dm8_lookup *l);
/* Calls read_back_begin, and clears wanted. */
MUST_CHECK bool dm8_lookup_begin(struct dm8_lookup *l, struct error *err);
