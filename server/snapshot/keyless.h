/* keyless.h: the snapshot of a table without a key. Reader thread only, but for keyless_read.
 *
 *     keyless_begin_read, keyless_read, keyless_end_read     until keyless_is_exact
 *     keyless_next_chunk                                     until it has finished
 *
 * keyless_see_rows gets every change to the table from the first keyless_begin_read on. */
#pragma once

#include "snapshot/chunk.h"

struct keyless_setup {
    const char *spool_dir;
    uint64_t max_spool_bytes;
    size_t column_count;
    struct span unlogged; /* see scan_shape */
    bool whole_table;     /* there is no condition, so the first row sent replaces the copy */
    bool hides_changes;   /* the settings leave some of the table's changes out of the stream */
};

struct keyless;
struct keyless *keyless_new(const struct keyless_setup *setup, struct error *err);
void keyless_free(struct keyless *k);

/* At the low mark. */
void keyless_begin_read(struct keyless *k);
/* After scan_ops.hold, on any thread. keyless_see_rows may be called meanwhile. */
MUST_CHECK bool keyless_read(struct keyless *k, const struct table_reader_ops *ops,
                             struct table_reader *scanner, struct cancel *cancel,
                             struct error *err);
/* At the high mark. */
MUST_CHECK bool keyless_end_read(struct keyless *k, struct error *err);
/* Whether it is between those marks. */
bool keyless_is_reading(const struct keyless *k);
/* Whether the spool holds the table's rows as they are at the reader's position. */
bool keyless_is_exact(const struct keyless *k);

/* visibility says whether the read shows the change, and counts only between the marks. A failure
 * is returned by the next keyless_end_read or keyless_next_chunk. Returns how many unsent rows e
 * updates. They are to be sent ahead of e, and *ahead has them until the next call. */
size_t keyless_see_rows(struct keyless *k, const struct entry *e, enum read_visibility visibility,
                        struct span *ahead);

struct keyless_chunk {
    bool replaces; /* it has the first rows of the whole table */
    bool finished;
};

/* Fills an empty chunk with up to `limit` rows, which must be sent before the log flows again. */
MUST_CHECK bool keyless_next_chunk(struct keyless *k, struct chunk *chunk, uint64_t limit,
                                   struct keyless_chunk *out, struct error *err);
