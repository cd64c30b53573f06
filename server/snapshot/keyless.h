/* keyless.h: the snapshot of a table without a key. Reader thread only, but for keyless_read.
 *
 *     keyless_begin_read, keyless_read, keyless_end_read     until keyless_is_exact
 *     keyless_next_chunk                                     until keyless_chunk.finished
 *
 * keyless_on_rows gets every change to the table from the first keyless_begin_read on. */
#pragma once

#include "snapshot/chunk.h"

struct keyless_setup {
    const char *spool_dir;
    uint64_t max_spool_bytes;
    size_t column_count;
    struct span unlogged; /* see struct table_reader_info */
    bool whole_table;     /* no --where, so the snapshot replaces the consumer's copy */
    bool hides_changes;   /* the settings leave some of the table's changes out of the stream */
};

struct keyless;
struct keyless *keyless_new(const struct keyless_setup *setup, struct error *err);
void keyless_free(struct keyless *k);

/* Call it at the low watermark. */
void keyless_begin_read(struct keyless *k);
/* Reads the whole table, after table_reader_ops.begin_consistent_read. It may run on any thread,
 * while the reader calls keyless_on_rows. */
MUST_CHECK bool keyless_read(struct keyless *k, const struct table_reader_ops *ops,
                             struct table_reader *table_reader, struct cancel *cancel,
                             struct error *err);
/* Call it at the high watermark. */
MUST_CHECK bool keyless_end_read(struct keyless *k, struct error *err);
/* Whether k is between keyless_begin_read and keyless_end_read. */
bool keyless_is_reading(const struct keyless *k);
/* Whether the spool holds the table's rows as they are at the reader's position. */
bool keyless_is_exact(const struct keyless *k);

/* visibility says whether the read shows the change, and counts only between the watermarks. A
 * failure is returned by the next keyless_end_read or keyless_next_chunk. Returns how many unsent
 * rows e updates. They are to be sent ahead of e, and *ahead has them until the next call. */
size_t keyless_on_rows(struct keyless *k, const struct entry *e, enum read_visibility visibility,
                       struct span *ahead);

struct keyless_chunk {
    bool replaces; /* these are the table's first rows: consumers empty their copy before them */
    bool finished;
};

/* Fills an empty chunk with up to `limit` rows, which must be sent before the source's next
 * change. */
MUST_CHECK bool keyless_next_chunk(struct keyless *k, struct chunk *chunk, uint64_t limit,
                                   struct keyless_chunk *out, struct error *err);
