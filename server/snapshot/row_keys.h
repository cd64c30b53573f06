/* row_keys.h: the keys and values of the rows in an entry from the log. */
#pragma once

#include "protocol/view.h"

/* A key, as scan.h describes it. names has a part (order.h) for each key column. Each column comes
 * from the image, or else from `fallback`, which may be NULL. Replaces the contents of key. */
MUST_CHECK bool row_key_build(struct view_list image, const struct view_list *fallback,
                              struct span names, struct buf *key);

/* A zeroed one is ready for use. */
struct row_keys {
    enum entry_event event;
    struct span row;
    struct buf before, after; /* the keys; an insert has only the second, a delete only the first */
};

/* Fails if the images lack a key column. An insert's may: then its key is empty. */
MUST_CHECK bool row_keys_read(struct row_keys *d, enum entry_event event, struct span row,
                              struct span names);
/* Whether the new key has U+FFFD, which may stand for bytes that its character set does not define.
 * The row could then not be found by that text. */
bool row_keys_are_lossy(const struct row_keys *d);
void row_keys_free(struct row_keys *d);

static inline bool row_keys_differ(const struct row_keys *d)
{
    return d->event == EVENT_UPDATE && !span_equal(buf_span(&d->before), buf_span(&d->after));
}

bool row_image_is_whole(struct view_list image, size_t column_count);
/* How many of its columns are not set in scan_shape.unlogged. */
size_t row_image_count_logged(struct view_list image, struct span unlogged);

/* Below, a row is one member of an INSERT entry's rows, with its tag and length. */

/* Replaces the contents of row with image's columns, or with newer's where that has them. The
 * images may lie in row. */
void row_image_merge(struct buf *row, struct view_list image, struct view_list newer,
                     struct buf *scratch);
struct view_list row_image_of(struct span row);
/* Replaces the contents of values with bytes that are equal for rows with equal values. */
struct span row_image_values(struct span row, struct buf *values);
/* The same, but for the columns that are set in scan_shape.unlogged. */
struct span row_image_logged_values(struct span row, struct span unlogged, struct buf *values);
