/* row_spool.h: the rows of one table on disk, in order and by value. One thread at a time.
 *
 * A row is one member of an INSERT entry's rows, with its tag and length. Equal rows may occur any
 * number of times. The file has no name, and is not kept across restarts. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "protocol/buf.h"

enum row_state {
    ROW_NONE,
    ROW_UNSENT,
    ROW_SENT, /* the consumers have it */
};

struct row_spool;
/* The file takes at most max_bytes, and leaves a tenth of the room that the disk has now. unlogged
 * is as in struct table_reader_info, and must outlive the spool. */
struct row_spool *row_spool_open(const char *dir, uint64_t max_bytes, struct span unlogged,
                                 struct error *err);
void row_spool_close(struct row_spool *s);

/* Loads an unsent row. After the last, and before any call below, call row_spool_index. */
MUST_CHECK bool row_spool_load(struct row_spool *s, struct span row, struct error *err);
MUST_CHECK bool row_spool_index(struct row_spool *s, struct cancel *cancel, struct error *err);

MUST_CHECK bool row_spool_add(struct row_spool *s, struct span row, enum row_state state,
                              struct error *err);
/* Removes one row with row's values, a sent one if there is any. *removed is its state, or
 * ROW_NONE. */
MUST_CHECK bool row_spool_remove(struct row_spool *s, struct span row, enum row_state *removed,
                                 struct error *err);
/* Visits one of each set of equal rows that have row's logged values, until visit returns false. */
MUST_CHECK bool row_spool_each_like(struct row_spool *s, struct span row,
                                    bool (*visit)(void *arg, struct span row), void *arg,
                                    struct error *err);
/* Adds or removes unsent rows, until count rows have these values. */
MUST_CHECK bool row_spool_set_count(struct row_spool *s, struct span row, int64_t count,
                                    struct error *err);
/* Visits the unsent rows in order, until visit returns false. A row for which it returns true
 * counts as sent. *finished tells whether none is left. */
MUST_CHECK bool row_spool_send_next(struct row_spool *s, bool (*visit)(void *arg, struct span row),
                                    void *arg, bool *finished, struct error *err);
