/* image.h: one image of a row, the one before or the one after a change, decoded into values. */
#pragma once

#include "base/input.h"
#include "source/mysql/row/row_codec.h"

/* A zeroed one is empty. It is reused from row to row and from table to table, so that decoding
 * allocates nothing once it has grown. */
struct image {
    struct entry_value *values; /* valid until the next read, and while the event is */
    struct cell *cells;
    size_t capacity;
    struct span present; /* a bit for each column that the event's images hold */
    size_t present_count;
    struct span partial; /* a bit for each JSON column that holds changes; data may be NULL */
    bool plain;          /* every column is present and wanted */
};

static inline bool bit_at(struct span bits, size_t index)
{
    return bits.data[index / 8] >> index % 8 & 1;
}

/* Prepares for an event's rows. present has a bit for each column of the plan. */
void image_begin(struct image *image, const struct row_plan *plan, struct span present);
/* After an event: gives back the memory that a huge row took. */
void image_end(struct image *image, const struct row_plan *plan);
void image_free(struct image *image);

struct image_reading {
    const struct row_plan *plan;
    const struct style *style;
    struct cursor rows;
    bool update;
    bool partial_json; /* an after image starts with options, and may hold changes for documents */
};

/* Reads the next image. before is given for the after image of an update. */
MUST_CHECK bool image_read(struct image *image, struct image_reading *r, const struct image *before,
                           struct error *err);

/* Which of its readable columns an updated row needs read back. */
enum lack {
    LACKS_NOTHING,
    LACKS_CHANGED, /* those that the image holds changes for, where before lacks the document */
    LACKS_ALL,
};

/* For an update on MySQL. A row with a new key lacks all its documents, since its earlier partial
 * updates may have been read back too late to find it under the old one. */
enum lack image_lacks(const struct image *after, const struct image *before,
                      const struct row_plan *plan);
/* Whether the image is that of a past version, which a system-versioned table keeps out of sight.
 */
bool image_is_history(const struct image *image, const struct row_plan *plan);
