/* row_keys.h: extracts keys and values from the encoded rows of an entry. */
#pragma once

#include "protocol/view.h"

/* Sets key to a row's key, in the form of struct table_reader_request. names has a counted part
 * (request.h) for each key column. Each column comes from image, or else from fallback, which may
 * be NULL. Returns false if both lack a column. */
MUST_CHECK bool row_key_build(struct view_list image, const struct view_list *fallback,
                              struct span names, struct buf *key);

/* One changed row with its old and new key. A zeroed struct is ready for use. */
struct row_keys {
    enum entry_event event;
    struct span row;
    struct buf before, after; /* the keys; an insert has only the second, a delete only the first */
};

/* Returns false if the row's images lack a key column. An insert may lack one: its key is then
 * empty. */
MUST_CHECK bool row_keys_read(struct row_keys *keys, enum entry_event event, struct span row,
                              struct span names);
/* Whether the new key has U+FFFD, which may stand for bytes that its character set does not define.
 * The row could then not be found by that text. */
bool row_keys_are_lossy(const struct row_keys *keys);
void row_keys_free(struct row_keys *keys);

static inline bool row_keys_differ(const struct row_keys *keys)
{
    return keys->event == EVENT_UPDATE &&
           !span_equal(buf_span(&keys->before), buf_span(&keys->after));
}

bool row_image_is_whole(struct view_list image, size_t column_count);
/* Counts the columns of image that are not set in unlogged (see struct table_reader_info). */
size_t row_image_count_logged(struct view_list image, struct span unlogged);

/* Below, a row is one member of an INSERT entry's rows, with its tag and length. */

/* Replaces the contents of row with image's columns, or with newer's where that has them. The
 * images may lie in row. */
void row_image_merge(struct buf *row, struct view_list image, struct view_list newer,
                     struct buf *scratch);
struct view_list row_image_of(struct span row);
/* Replaces the contents of values with bytes that are equal for rows with equal values. */
struct span row_image_values(struct span row, struct buf *values);
/* As row_image_values, but leaves out the columns that are set in unlogged. */
struct span row_image_logged_values(struct span row, struct span unlogged, struct buf *values);
