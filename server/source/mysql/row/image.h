/* image.h: decodes a row's before image or after image into values. */
#pragma once

#include "base/input.h"
#include "source/mysql/row/row_codec.h"

/* A zeroed image is empty. It is reused from row to row and from table to table, so that decoding
 * allocates nothing once the image has grown. */
struct binlog_image {
    struct entry_value *values; /* valid until the next read, while the event exists */
    struct binlog_image_cell *cells;
    size_t capacity;
    struct span present; /* a bit for each column that the event's images hold */
    size_t present_count;
    struct span partial; /* a bit for each JSON column that holds diffs; data may be NULL */
    bool plain;          /* every column is present and delivered, and none is garbled_before */
};

static inline bool binlog_bit_at(struct span bits, size_t index)
{
    return bits.data[index / 8] >> index % 8 & 1;
}

/* Prepares image for an event's rows. present has a bit for each column of codec. */
void binlog_image_begin(struct binlog_image *image, const struct mysql_row_codec *codec,
                        struct span present);
/* Call after an event's rows. Frees the buffers if a huge row has made them large. */
void binlog_image_end(struct binlog_image *image, const struct mysql_row_codec *codec);
void binlog_image_free(struct binlog_image *image);

/* The state of reading one event's images. */
struct binlog_image_reader {
    const struct mysql_row_codec *codec;
    const struct mysql_value_format *format;
    struct input rows;
    bool update;
    bool partial_json; /* an after image starts with options, and may hold JSON diffs */
};

/* Reads the next image from r->rows. before is the before image if this is the after image of an
 * update, and otherwise NULL. */
MUST_CHECK bool binlog_image_read(struct binlog_image *image, struct binlog_image_reader *r,
                                  const struct binlog_image *before, struct error *err);

/* Which readable columns of an updated row must be read back from the table. */
enum mysql_image_lack {
    MYSQL_LACKS_NOTHING,
    MYSQL_LACKS_CHANGED, /* those with JSON diffs whose document the before image lacks */
    MYSQL_LACKS_ALL,
};

/* For an update on MySQL. A row with a new key lacks all its documents, since its earlier partial
 * updates may have been read back too late to find it under the old one. */
enum mysql_image_lack binlog_image_lacks(const struct binlog_image *after,
                                         const struct binlog_image *before,
                                         const struct mysql_row_codec *codec);
/* Whether image is a past version of a row in a system-versioned table, which SELECT does not show.
 * codec->row_end must be set. */
bool binlog_image_is_history(const struct binlog_image *image, const struct mysql_row_codec *codec);
