/* segment.h: writes and reads one file of the change log. One thread for each writer or reader.
 *
 * A file is a list of frames: size (4) | CRC-32 of the size and the bytes (4) | bytes.
 *
 *     first frame    the header, a line of base/kvline.h: see struct segment_header
 *     second frame   the table definitions before the first record: see definitions.h
 *     the others     one zstd stream of pages (page.h), each as
 *                    the size of its entries (4) | that of its records (4) | entries | records
 *
 * A transient error says that the file may be intact. Any other says that it is damaged. */
#pragma once

#include "base/error.h"
#include "store/page.h"

/* Where a stretch of a sequence's records begins. Records are numbered from 0 in each sequence. */
struct extent_start {
    uint64_t first; /* its first record */
    /* The latest checkpoint up to that record. Its number is less than `first` if the stretch
     * begins inside a transaction. */
    uint64_t checkpoint;
    char *position;
    int64_t time_ms; /* of the latest entry before the stretch, or 0 */
};

struct segment_header {
    uint64_t sequence;
    char *scope; /* see changelog.h */
    struct extent_start start;
    int64_t created_ms;     /* by the wall clock */
    uint64_t previous_size; /* of the file that this one continues exactly, or 0 */
};

void segment_header_free(struct segment_header *h);

struct segment_writer;
/* Creates the file, which must not exist. definitions is already compressed. */
struct segment_writer *segment_create(const char *path, const struct segment_header *header,
                                      struct span definitions, struct error *err);
/* Adds the records of b from `from` to `to`. They reach the file at segment_flush at the latest. */
MUST_CHECK bool segment_add(struct segment_writer *w, const struct block *b,
                            struct page_offsets from, struct page_offsets to, struct error *err);
MUST_CHECK bool segment_flush(struct segment_writer *w, bool sync, struct error *err);
uint64_t segment_size(const struct segment_writer *w);
/* Cuts off what was added since the last flush. w may be NULL. */
void segment_close_writer(struct segment_writer *w);

struct segment_reader;
/* Fills header, which the caller frees. definitions may be NULL. */
struct segment_reader *segment_open(const char *path, struct segment_header *header,
                                    struct buf *definitions, struct error *err);
/* Returns the next page in a new block, whose records end at *end. Returns NULL after an error, and
 * at the end of an intact file, where it sets *ended. */
struct block *segment_read(struct segment_reader *r, struct page_offsets *end, bool *ended,
                           struct error *err);
/* r may be NULL. */
void segment_close_reader(struct segment_reader *r);
