/* chunk.h: rows that have been read and not yet sent, kept up with the log meanwhile.
 *
 * They are held in wire form. Their keys are looked at only if their table changes while they wait,
 * so a quiet table's rows are encoded once and copied once. */
#pragma once

#include "snapshot/row_keys.h"
#include "source/table_reader.h"

struct chunk_rules {
    size_t max_bytes;      /* which its first row may exceed */
    struct span key_names; /* for row_key_build; stays the caller's */
    size_t column_count;
    bool second_read; /* its rows were changed under an earlier one */
    /* If set, it is called whenever max_bytes are reached, and the chunk is then emptied. */
    bool (*spill)(void *arg);
    void *arg;
};

struct chunk *chunk_new(void);
void chunk_free(struct chunk *c);
/* Empties it. */
void chunk_begin(struct chunk *c, const struct chunk_rules *rules);
/* As chunk_add, for a row that another chunk has encoded. */
MUST_CHECK bool chunk_add_encoded(struct chunk *c, struct span row);
/* What chunk_add has taken. */
size_t chunk_count(const struct chunk *c);
size_t chunk_bytes(const struct chunk *c);

/* After the read: notes that a key was asked for. */
void chunk_expect(struct chunk *c, struct span key);
/* Whether the read did not find that key, and no change has named it since. */
bool chunk_lacks(const struct chunk *c, struct span key);

/* Brings the chunk up to a change. Returns true if the row with its new key has to be read again.
 */
bool chunk_apply(struct chunk *c, const struct row_keys *delta);

/* Gives the rows that remain, in runs of about run_bytes. *at starts at 0. */
bool chunk_next_run(const struct chunk *c, size_t *at, size_t run_bytes, struct span *rows,
                    size_t *count);
