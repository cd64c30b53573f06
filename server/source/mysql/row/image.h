/* image.h: one image of a row, the one before or the one after a change, decoded into values. */
#pragma once

#include "base/input.h"
#include "source/mysql/row/row_codec.h"

/* A zeroed one is empty. It is reused from row to row and from table to table, so that decoding
 * allocates nothing once it has grown. */
struct binlog_image {
    struct entry_value *values; /* valid until the next read, and while the event is */
    struct binlog_image_cell *cells;
    size_t capacity;
    struct span present; /* a bit for each column that the event's images hold */
    size_t present_count;
    struct span partial; /* a bit for each JSON column that holds changes; data may be NULL */
    bool plain;          /* every column is present and wanted */
};

static inline bool binlog_bit_at(struct span bits, size_t index)
{
    return bits.data[index / 8] >> index % 8 & 1;
}

/* Prepares for an event's rows. present has a bit for each column of the plan. */
void binlog_image_begin(struct binlog_image *image, const struct mysql_row_codec *plan,
                        struct span present);
/* After an event: gives back the memory that a huge row took. */
void binlog_image_end(struct binlog_image *image, const struct mysql_row_codec *plan);
void binlog_image_free(struct binlog_image *image);

struct binlog_image_reading {
    const struct mysql_row_codec *plan;
    const struct mysql_value_format *format;
    struct input rows;
    bool update;
    bool partial_json; /* an after image starts with options, and may hold changes for documents */
};

/* Reads the next image. before is given for the after image of an update. */
MUST_CHECK bool binlog_image_read(struct binlog_image *image, struct binlog_image_reading *r,
                                  const struct binlog_image *before, struct error *err);

/* Which of its readable columns an updated row needs read back. */
enum mysql_image_lack {
    MYSQL_LACKS_NOTHING,
    MYSQL_LACKS_CHANGED, /* those that the image holds changes for, where before lacks the document
                          */
    MYSQL_LACKS_ALL,
};

/* For an update on MySQL. A row with a new key lacks all its documents, since its earlier partial
 * updates may have been read back too late to find it under the old one. */
enum mysql_image_lack binlog_image_lacks(const struct binlog_image *after,
                                         const struct binlog_image *before,
                                         const struct mysql_row_codec *plan);
/* Whether the image is that of a past version, which a system-versioned table keeps out of sight.
 */
bool binlog_image_is_history(const struct binlog_image *image, const struct mysql_row_codec *plan);
