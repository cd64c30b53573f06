#include "source/dm8/logminer/start_search.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/logminer/refetch.h"

/* How many SCNs dm8_start_search_bound reads the commits of. */
enum {
    FEW_SCNS = 1000,
    MANY_SCNS = 1000000,
};

struct xid_at_scn {
    uint64_t xid, scn;
};

/* A START whose transaction ends in a later archive stays in search->starts. That does no harm,
 * since its XID never commits again. */
static bool track_start(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)err;
    struct dm8_start_search *search = arg;
    if (row->code == DM8_START) {
        struct xid_at_scn *start = xmalloc(sizeof *start);
        *start = (struct xid_at_scn){ row->xid, row->scn };
        free(map_put(&search->starts, map_number_key(&row->xid), start));
    } else if (dm8_row_commits(row) || dm8_row_aborts(row)) {
        free(map_remove(&search->starts, map_number_key(&row->xid)));
    }
    return true;
}

static bool mine_boundaries(struct dm8_start_search *search, struct dm8_session *s,
                            const struct dm8_archives *archives, struct dm8_scn_range range,
                            struct error *err)
{
    struct buf sql = { 0 };
    buf_printf(&sql, "OPERATION_CODE IN (%d, %d, %d, %d) AND ", DM8_START, DM8_COMMIT, DM8_ROLLBACK,
               DM8_XA_COMMIT);
    dm8_add_not_within(&sql, range.from, range.to);
    bool good =
        dm8_logminer_run_where(s, archives, range, buf_text(&sql), track_start, search, err);
    buf_free(&sql);
    return good;
}

bool dm8_start_search_step(struct dm8_start_search *search, struct dm8_session *s,
                           const struct dm8_archives *archives, bool *moved, struct error *err)
{
    struct dm8_scn_range range = { dm8_archives_before(archives, search->from, 1), search->from - 1,
                                   true };
    *moved = range.from < search->from;
    if (!*moved)
        return true;
    search->from = range.from;
    if (!search->unfiltered) {
        if (mine_boundaries(search, s, archives, range, err))
            return true;
        if (!dm8_session_alive(s))
            return false;
        search->unfiltered = true;
    }
    return dm8_logminer_run(s, archives, range, track_start, search, err);
}

struct xid_bound_search {
    struct dm8_start_search *search;
    struct map last_commits; /* of struct xid_at_scn, by SESSION# */
};

/* XIDs rise, but a transaction gets its XID at its first statement, which may come long before its
 * START. So only the previous commit of the same session shows when an XID was assigned: after that
 * commit. This does not hold for an XA transaction, which any session may commit. */
static bool lower_first_xid(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)err;
    struct xid_bound_search *bound = arg;
    if (row->session == 0 || !row->has_xid)
        return true;
    struct xid_at_scn *last = map_get(&bound->last_commits, map_number_key(&row->session));
    if (!last)
        map_put(&bound->last_commits, map_number_key(&row->session), last = xmalloc(sizeof *last));
    else if (row->code == DM8_COMMIT && row->scn > last->scn && row->xid > last->xid &&
             !dm8_start_search_covers(bound->search, row->xid))
        bound->search->first_xid = row->xid;
    *last = (struct xid_at_scn){ row->xid, row->scn };
    return true;
}

/* While older archives remain, first_xid only saves searching for the START of an empty commit, and
 * one bound is enough for most of those. At the oldest archive it saves the instance from a fatal
 * error, so more commits are read. */
bool dm8_start_search_bound(struct dm8_start_search *search, struct dm8_session *s,
                            const struct dm8_archives *archives, uint64_t to, struct error *err)
{
    bool last = dm8_archives_before(archives, search->from, 1) == search->from;
    if (s->lacks_session || search->bounded_at == search->from ||
        (last ? dm8_start_search_complete(search, archives) : search->first_xid > 0))
        return true;
    search->bounded_at = search->from;
    uint64_t end = search->from + (last ? MANY_SCNS : FEW_SCNS);
    struct dm8_scn_range range = { search->from, MIN(to, end), true };
    struct xid_bound_search bound = { .search = search };
    struct buf sql = { 0 };
    buf_printf(&sql, "OPERATION_CODE IN (%d, %d)", DM8_COMMIT, DM8_XA_COMMIT);
    bool good =
        dm8_logminer_run_where(s, archives, range, buf_text(&sql), lower_first_xid, &bound, err);
    map_clear(&bound.last_commits, free);
    buf_free(&sql);
    return good;
}

bool dm8_start_search_covers(const struct dm8_start_search *search, uint64_t xid)
{
    return search->first_xid > 0 && xid >= search->first_xid;
}

uint64_t dm8_start_search_scn(const struct dm8_start_search *search, uint64_t xid)
{
    const struct xid_at_scn *start = map_get(&search->starts, map_number_key(&xid));
    return start ? start->scn : 0;
}

uint64_t dm8_start_search_last_xid(const struct dm8_start_search *search)
{
    uint64_t last = 0;
    for (struct map_walk w = { 0 }; map_next(&search->starts, &w);) {
        const struct xid_at_scn *start = w.value;
        last = MAX(start->xid, last);
    }
    return last;
}

bool dm8_start_search_complete(const struct dm8_start_search *search,
                               const struct dm8_archives *archives)
{
    return search->from > 0 && dm8_archives_none_before(archives, search->from);
}

void dm8_start_search_clear(struct dm8_start_search *search)
{
    map_clear(&search->starts, free);
    *search = (struct dm8_start_search){ .unfiltered = search->unfiltered };
}
