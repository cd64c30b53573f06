/* definitions.h: the table definitions that belong to a sequence of the change log: a compressed
 * copy of the schema history as of one record, and the changes since. One thread at a time. */
#pragma once

#include "schema/history.h"

/* A zeroed one is empty. */
struct definitions {
    uint64_t base;     /* packed stands before this record */
    struct buf packed; /* a zstd frame of the history's records (base/write_batch.h) */
    /* For each checkpoint that has some: its number (8), and them, counted (8). */
    struct buf changes;
};

/* Replaces packed with those records of h that are definitions: see history_key_is_definition. */
void definitions_pack(struct definitions *d, struct history *h);
void definitions_add(struct definitions *d, uint64_t record, struct span changes);
/* Returns a copy with the changes that lie before that record. */
struct definitions definitions_copy(const struct definitions *d, uint64_t record);
/* Applies packed and then the changes to h. Returns false if packed is damaged. */
MUST_CHECK bool definitions_unpack(const struct definitions *d, struct history *h);
/* Applies a copy's changes to its packed part, so that it has none. */
void definitions_compact(struct definitions *d);
/* Takes over compacted, which was made from definitions_copy(d, record). */
void definitions_rebase(struct definitions *d, struct definitions *compacted, uint64_t record);
void definitions_free(struct definitions *d);
