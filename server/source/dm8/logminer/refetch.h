/* refetch.h: mining runs that fetch the rows of some transactions only. */
#pragma once

#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/reassembly.h"

enum {
    DM8_REFETCH_XIDS = 500 /* the most XIDs that one query names */
};

struct dm8_refetch {
    const struct dm8_partial_txn *partials; /* the transactions: at least one, sorted by start */
    size_t count;
    uint64_t rest_from; /* every row from this SCN on is fetched as well. 0: none */
    uint64_t to;
    bool without_dml;
    /* Select the partials by their ranges of SCNs, which is known to work on DM8, instead of by
     * XID, which is not. Rows of other transactions then come too, and count has no limit. */
    bool by_scn;
};

/* Like dm8_logminer_run, from the start of r's first transaction to r->to. MISSING_SCN rows are
 * visited too. */
MUST_CHECK bool dm8_refetch(struct dm8_session *s, const struct dm8_archives *archives,
                            const struct dm8_refetch *r, dm8_visit_row *visit, void *arg,
                            struct error *err);

/* Appends to sql a condition that leaves out the transactions which both start and commit between
 * the SCNs first and last, inclusive. */
void dm8_add_not_within(struct buf *sql, uint64_t first, uint64_t last);
