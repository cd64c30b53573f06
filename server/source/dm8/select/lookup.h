/* lookup.h: reads the current values of rows of one table, for snapshot/read_back.h. It uses the
 * reader's connection, which is idle while a commit is delivered. */
#pragma once

#include "base/map.h"
#include "snapshot/read_back.h"
#include "source/dm8/ddl/current_names.h"

/* What all lookups of a reader share. */
struct dm8_lookups {
    /* The caller sets later, and zeroes the rest. */
    struct dm8_later_ddl later;
    bool visible;      /* a read is known to see the commit that is being delivered */
    uint64_t read_lsn; /* no read so far has seen a later commit; each read sets it */

    /* The set of the XIDs of the transactions that had not ended when visible was set. */
    struct map invisible_xids;
};

void dm8_lookups_free(struct dm8_lookups *shared);

struct dm8_lookup {
    struct read_back *read_back; /* NULL if there is no key */
    const size_t *key;           /* the indexes of the key's columns */
    size_t key_count;
    bool *needed; /* for each column: whether to read it. The caller sets it */
};

/* Returns a lookup for t, which it copies, or NULL on failure. A row has one value more than t has
 * columns: its ROW_ID. With by_row_id that value is the key, and only one row can be read at a
 * time. */
struct dm8_lookup *dm8_lookup_new(struct dm8_lookups *shared, const struct dm8_table *t,
                                  bool by_row_id, struct error *err);
void dm8_lookup_free(struct dm8_lookup *l);
/* Call it for a row that was not found. Returns whether the row may exist all the same, because a
 * test has shown that the server does not find rows by bound values of this key. */
bool dm8_lookup_misses_rows(struct dm8_lookup *l);
/* Calls read_back_begin, and clears l->needed. */
MUST_CHECK bool dm8_lookup_begin(struct dm8_lookup *l, struct error *err);
