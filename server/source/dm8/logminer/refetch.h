/* refetch.h: mining runs that fetch the rows of some transactions only. */
#pragma once

#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/reassembly.h"

enum {
    DM8_REFETCH_XIDS = 500 /* the most that one query names */
};

struct dm8_refetch {
    const struct dm8_partial_txn *partials; /* at least one, in the order of their starts */
    size_t count;
    uint64_t rest_from; /* every row from this SCN on is fetched as well. 0: none */
    uint64_t to;
    bool without_dml;
    /* Ask for their ranges of SCNs, which is known to work on DM8, and not for their XIDs, which is
     * not. Rows of other transactions then come too, and count has no limit. */
    bool by_scn;
};

/* As dm8_logminer_run, from the first of their starts. Holes in the log are visited too. */
MUST_CHECK bool dm8_refetch(struct dm8_session *s, const struct dm8_archives *archives,
                            const struct dm8_refetch *r, dm8_visit_row *visit, void *arg,
                            struct error *err);

/* Appends a condition that leaves out the transactions which start and commit from first to last.
 */
void dm8_add_not_within(struct buf *sql, uint64_t first, uint64_t last);
