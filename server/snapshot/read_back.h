/* read_back.h: fills in changed columns whose new values the source did not log, by reading them
 * from the table by key, many rows to a query. Reader thread only.
 *
 * A value is as of the read, which is no earlier than the change. A row that is gone by then gets
 * no value: its DELETE, or the update of its key, comes later in the stream. For each run of rows
 * of one table, a source calls
 *
 *     read_back_begin, read_back_add for each row, read_back_fill for each row in the same order */
#pragma once

#include "base/cancel.h"
#include "source/table_reader.h"

/* The index of a column is that of its value in a row. */
struct read_back_columns {
    const struct entry_column *key; /* table_reader_info.key */
    size_t key_count;
    const struct entry_column *missing; /* in order of index */
    size_t missing_count;
};

struct read_back;
/* The arguments must outlive the result. */
struct read_back *read_back_new(const struct table_reader_ops *ops,
                                struct table_reader *table_reader, struct cancel *cancel);
void read_back_free(struct read_back *r);

/* The table reader must be prepared for the rows' table, and positioned after their transaction.
 * Waits until a read would see that transaction. What columns points to must stay valid until the
 * last row is filled. */
MUST_CHECK bool read_back_begin(struct read_back *r, const struct read_back_columns *columns,
                                struct error *err);
/* Notes a row's key, which is taken from before where after lacks it. before may be NULL. */
void read_back_add(struct read_back *r, const struct entry_value *before,
                   const struct entry_value *after);
/* After read_back_begin: sets about how many bytes of rows are kept, in place of 4 MiB. */
void read_back_limit(struct read_back *r, size_t max_bytes);
/* Sets those of the next row's missing columns that are absent, to texts that are valid until the
 * next call. *lost is set if the row may still exist, but cannot be found by its key, or if
 * several rows' keys have that text. */
MUST_CHECK bool read_back_fill(struct read_back *r, struct entry_value *values, bool *lost,
                               struct error *err);
/* Skips the next row, in place of read_back_fill. */
void read_back_skip(struct read_back *r);
/* Frees the rows that were read. Those that are still needed will be read again. */
void read_back_drop_rows(struct read_back *r);
/* The same, but only if they have all been used or take far more than the limit. */
void read_back_trim(struct read_back *r);
