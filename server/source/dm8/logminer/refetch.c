#include "source/dm8/logminer/refetch.h"

#include <inttypes.h>

enum {
    MAX_RANGES = 100
};

/* XID is a BINARY(8), and 0x... is the server's own text form of such a value. */
static void add_xids(struct buf *sql, const struct dm8_refetch *r)
{
    for (size_t i = 0; i < r->count; i++)
        buf_printf(sql, "%s0x%016" PRIX64, i == 0 ? " OR XID IN (" : ", ", r->partials[i].xid);
    buf_add_byte(sql, ')');
}

/* Overlapping ranges are joined. So are adjacent ones, if there would be more than MAX_RANGES. */
static void add_ranges(struct buf *sql, const struct dm8_refetch *r)
{
    const struct dm8_partial_txn *p = r->partials;
    size_t group = (r->count + MAX_RANGES - 1) / MAX_RANGES;
    for (size_t i = 0; i < r->count;) {
        uint64_t first = p[i].start, last = 0;
        for (size_t n = 0; i < r->count && (n < group || p[i].start <= last); n++, i++)
            last = MAX(p[i].last, last);
        buf_printf(sql, " OR (SCN >= %" PRIu64 " AND SCN <= %" PRIu64 ")", first, last);
    }
}

bool dm8_refetch(struct dm8_session *s, const struct dm8_archives *archives,
                 const struct dm8_refetch *r, dm8_visit_row *visit, void *arg, struct error *err)
{
    struct buf sql = { 0 };
    buf_printf(&sql, "OPERATION_CODE = %d", DM8_MISSING_SCN);
    if (r->rest_from > 0)
        buf_printf(&sql, " OR SCN >= %" PRIu64, r->rest_from);
    if (r->by_scn)
        add_ranges(&sql, r);
    else
        add_xids(&sql, r);
    struct dm8_scn_range range = { r->partials[0].start, r->to, r->without_dml };
    bool good = dm8_logminer_run_where(s, archives, range, buf_text(&sql), visit, arg, err);
    buf_free(&sql);
    return good;
}

/* START_SCN and COMMIT_SCN are empty where that end of the transaction is outside the run. The
 * condition holds whether a build shows that as NULL or as a number. */
void dm8_add_not_within(struct buf *sql, uint64_t first, uint64_t last)
{
    buf_printf(sql,
               "(START_SCN IS NULL OR START_SCN < %" PRIu64 " OR COMMIT_SCN IS NULL OR "
               "COMMIT_SCN < %" PRIu64 " OR COMMIT_SCN > %" PRIu64 ")",
               first, first, last);
}
