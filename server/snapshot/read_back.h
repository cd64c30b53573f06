/* read_back.h: gives changed rows the columns that have changed and that a source's log leaves
 * out, by reading them from the table by key, many rows to a query. Reader thread only.
 *
 * A value is that of the moment of the read, which is no earlier than the change. A row that is
 * gone by then lacks it, since the log has its DELETE or its new key further on. For each run of
 * rows of one table, a source calls
 *
 *     read_back_begin, read_back_add for each row, read_back_fill for each row in the same order */
#pragma once

#include "base/cancel.h"
#include "source/table_reader.h"

/* The index of a column is that of its value in a row. */
struct read_back_columns {
    const struct entry_column *key; /* scan_shape.key */
    size_t key_count;
    const struct entry_column *missing; /* in order of index */
    size_t missing_count;
};

struct read_back;
/* The arguments must outlive it. */
struct read_back *read_back_new(const struct table_reader_ops *ops, struct table_reader *scanner,
                                struct cancel *cancel);
void read_back_free(struct read_back *r);

/* The scanner is prepared for the rows' table, and its position lies after their transaction. Waits
 * until a read would see that. What columns points to must stay until the last row is filled. */
MUST_CHECK bool read_back_begin(struct read_back *r, const struct read_back_columns *columns,
                                struct error *err);
/* Notes a row's key, which is taken from before where after lacks it. before may be NULL. */
void read_back_add(struct read_back *r, const struct entry_value *before,
                   const struct entry_value *after);
/* After read_back_begin: about how many bytes of rows to hold, if not the usual 4 MiB. */
void read_back_limit(struct read_back *r, size_t max_bytes);
/* Sets those of the next row's missing columns that are absent, to texts that are valid until the
 * next call. *lost is set if the row may still exist, but cannot be found by its key, or if
 * several rows' keys have that text. */
MUST_CHECK bool read_back_fill(struct read_back *r, struct entry_value *values, bool *lost,
                               struct error *err);
/* Passes over the next row, in place of read_back_fill. */
void read_back_skip(struct read_back *r);
/* Frees the rows that are held. Those that are still needed will be read again. */
void read_back_forget(struct read_back *r);
/* The same, but only if they have all been used or take far more than the limit. */
void read_back_trim(struct read_back *r);
