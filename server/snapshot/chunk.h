/* chunk.h: rows that a snapshot has read and not yet sent, kept up to date with their changes.
 *
 * The rows are kept encoded. Their keys are decoded only if the table changes while they wait, so a
 * quiet table's rows are encoded once and copied once. source/table_reader.h declares chunk_add and
 * chunk_clear, which sources call. */
#pragma once

#include "snapshot/row_keys.h"
#include "source/table_reader.h"

struct chunk_rules {
    size_t max_bytes;      /* the last row that is added may go beyond it */
    struct span key_names; /* for row_key_build; stays the caller's */
    size_t column_count;
    bool is_reread; /* the rows are read again, since they changed during an earlier read */
    /* If set, spill is called whenever max_bytes is reached, and the chunk is then emptied. It
     * returns false to end the read. */
    bool (*spill)(void *arg);
    void *arg;
};

struct chunk *chunk_new(void);
void chunk_free(struct chunk *c);
/* Empties c, and gives it new rules. */
void chunk_begin(struct chunk *c, const struct chunk_rules *rules);
/* As chunk_add, for a row that another chunk has encoded. */
MUST_CHECK bool chunk_add_encoded(struct chunk *c, struct span row);
/* The rows and bytes that were added, those that chunk_apply has dropped included. */
size_t chunk_count(const struct chunk *c);
size_t chunk_bytes(const struct chunk *c);

/* After a read by keys: notes that key was asked for, for chunk_lacks. */
void chunk_expect(struct chunk *c, struct span key);
/* Whether the read did not find an expected key, and no change has named that key since. */
bool chunk_lacks(const struct chunk *c, struct span key);

/* Applies a change to the chunk. Returns true if the row with the key change->after has to be read
 * again. */
bool chunk_apply(struct chunk *c, const struct row_keys *change);

/* Iterates over the remaining rows, in runs of up to run_bytes, or of one larger row. *at starts at
 * 0. Returns false after the last run. */
bool chunk_next_run(const struct chunk *c, size_t *at, size_t run_bytes, struct span *rows,
                    size_t *count);
