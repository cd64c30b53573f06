/* selftest_rows.h: the mined rows that are the selftest's own, among those of all sessions. */
#pragma once

#include "source/dm8/logminer/logminer.h"
#include "source/dm8/tools/selftest_scratch.h"

/* Zero it, and set scratch. */
struct dm8_test_rows {
    const struct dm8_scratch *scratch;
    struct dm8_row *rows; /* in the order of the redo */
    size_t count;
    uint64_t from;           /* the range's first SCN */
    bool shared;             /* another session has written to the scratch tables */
    bool quotable;           /* the rows are known to be the selftest's, and may be quoted */
    struct map transactions; /* every transaction of the range, by XID */
};

/* Replaces the contents of e with the selftest's rows of one mining run. After a failure e has the
 * rows that came before it. */
MUST_CHECK bool dm8_test_rows_read(struct dm8_test_rows *e, const struct dm8_archives *archives,
                                   struct dm8_scn_range range, struct error *err);
void dm8_test_rows_clear(struct dm8_test_rows *e);
/* Whether row, of the range last read, is the selftest's own. */
bool dm8_test_rows_owns(const struct dm8_test_rows *e, const struct dm8_row *row);
/* Whether the range has nothing of the transaction xid but a COMMIT, after the range's first
 * SCN. */
bool dm8_test_rows_only_commit(const struct dm8_test_rows *e, uint64_t xid);
/* Adds the rows to the report. */
void dm8_test_rows_report(const struct dm8_test_rows *e);
