/* A poll's first run mines from the last SCN of the poll before, inclusive, since one SCN may span
 * two files. Between polls only the SCN range of each open transaction is kept, not its rows. When
 * such a transaction commits, a second run fetches its rows alone, from its START, so that one run
 * has all of it: reassembly.h says why.
 *
 * On a busy server nearly every poll would need a second run. So the first run also fetches again
 * the open transactions that are young and small, in case they commit in that run. */
#include "source/dm8/logminer/poll.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/dm8/logminer/refetch.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/start.h"

enum {
    ROWS_PER_STATS_UPDATE = 512,
    YOUNG_POLLS = 3,
    YOUNG_BYTES = 64 << 10, /* of all young transactions together */
    OPEN_TXN_CHECK_MS = 2000,
    ARCHIVER_TIMEOUT_MS = 30000,
    ARCHIVER_PAUSE_MS = 20,
};

struct dm8_poll_run {
    struct dm8_poll *poller;
    struct dm8_reassembly *reassembly;
    bool second, any_row;
    uint64_t rows, bytes; /* since the last update_stats */
};

static void update_stats(struct dm8_poll_run *run)
{
    struct source_stats *p = run->poller->stats;
    if (p) {
        p->contact_ms = clock_wall_ms();
        p->received_bytes += run->bytes;
    }
    run->rows = run->bytes = 0;
}

static bool on_row(void *arg, const struct dm8_row *row, struct error *err)
{
    struct dm8_poll_run *run = arg;
    struct dm8_poll *poller = run->poller;
    run->any_row = true;
    run->bytes += row->text.size;
    if (++run->rows == ROWS_PER_STATS_UPDATE)
        update_stats(run);
    if (run->second)
        return dm8_reassembly_refill(run->reassembly, row, err);
    if (poller->tap && !poller->tap(poller->arg, row, err))
        return false;
    return dm8_reassembly_add(run->reassembly, row, err);
}

/* Call after a run that selected by XID; good is its result. Returns true if the run must be
 * repeated by SCN, as all later ones then are. A server may refuse the condition on XID, or
 * silently match nothing, which is noticed because each of those XIDs has a START in the run. */
static bool fall_back_to_scns(struct dm8_poll *poller, const struct dm8_poll_run *run, bool good,
                              struct error *err)
{
    if (poller->by_scn)
        return false;
    if (good && dm8_reassembly_starts_due(run->reassembly) == 0)
        return false;
    if (!good && (run->any_row || err->code || !dm8_session_alive(poller->session)))
        return false;
    poller->by_scn = true;
    log_info(poller->session->settings->name,
             "open transactions will be mined again by SCN, since that failed by XID: %s",
             good ? "a START was not found" : err->cause);
    return true;
}

static bool is_young(const struct dm8_open_txn *t)
{
    return t->has_start && t->carried < YOUNG_POLLS;
}

/* Carries the open transactions into reassembly. Lists in young those that the run is to fetch
 * again, and returns their number. */
static size_t carry_open_txns(const struct dm8_poll *poller, struct dm8_reassembly *reassembly,
                              uint64_t from, struct dm8_partial_txn *young)
{
    size_t count = 0;
    uint64_t bytes = 0;
    dm8_reassembly_resume(reassembly, from, poller->missing_scn);
    for (const struct dm8_open_txn *t = poller->open; t < poller->open + poller->open_count; t++) {
        bool again = is_young(t) && t->start < from && from >= poller->at.scn &&
                     count < DM8_REFETCH_XIDS && bytes + t->bytes <= YOUNG_BYTES;
        dm8_reassembly_carry(reassembly, t, again);
        if (again) {
            young[count++] = (struct dm8_partial_txn){ t->xid, t->start, t->last, 0, false };
            bytes += t->bytes;
        }
    }
    return count;
}

/* After a restart, the redo between the oldest open transaction and the position is mostly of
 * transactions that have been delivered. This run leaves them out, unless the server refuses the
 * condition or finds nothing by it. */
static bool mine_undelivered(struct dm8_poll_run *run, struct dm8_scn_range range,
                             struct error *err)
{
    struct dm8_poll *poller = run->poller;
    if (range.from < poller->at.scn) {
        struct buf sql = { 0 };
        dm8_add_not_within(&sql, range.from + 1, MIN(range.to, poller->at.scn - 1));
        bool good = dm8_logminer_run_where(poller->session, &poller->archives, range,
                                           buf_text(&sql), on_row, run, err);
        buf_free(&sql);
        if (run->any_row || (!good && !dm8_session_alive(poller->session)))
            return good;
    }
    return dm8_logminer_run(poller->session, &poller->archives, range, on_row, run, err);
}

/* Mines range. Returns a closed reassembly, or NULL with err set. */
static struct dm8_reassembly *first_run(struct dm8_poll *poller, struct dm8_scn_range range,
                                        struct error *err)
{
    struct dm8_partial_txn young[DM8_REFETCH_XIDS];
    struct dm8_poll_run run = { .poller = poller,
                                .reassembly =
                                    dm8_reassembly_new(poller->spool, &poller->at, poller->keep) };
    struct dm8_refetch r = { young,
                             carry_open_txns(poller, run.reassembly, range.from, young),
                             range.from,
                             range.to,
                             range.without_dml,
                             poller->by_scn };
    bool good = !poller->tap || poller->tap(poller->arg, NULL, err);
    if (good && r.count > 0)
        good = dm8_refetch(poller->session, &poller->archives, &r, on_row, &run, err);
    else if (good)
        good = mine_undelivered(&run, range, err);
    good = good && dm8_reassembly_close(run.reassembly, err);
    update_stats(&run);
    bool repeat = r.count > 0 && fall_back_to_scns(poller, &run, good, err);
    if (good && !repeat)
        return run.reassembly;
    dm8_reassembly_free(run.reassembly);
    return repeat ? first_run(poller, range, err) : NULL;
}

static bool second_run(struct dm8_poll *poller, struct dm8_reassembly *reassembly,
                       const struct dm8_partial_txn *partials, size_t count, struct error *err)
{
    struct dm8_poll_run run = { .poller = poller, .reassembly = reassembly, .second = true };
    struct dm8_refetch r = { partials, count, 0, 0, poller->keep == DM8_KEEP_DDL, poller->by_scn };
    for (size_t i = 0; i < count; i++) {
        dm8_reassembly_expect(reassembly, &partials[i]);
        r.to = MAX(partials[i].commit, r.to);
    }
    bool good = dm8_refetch(poller->session, &poller->archives, &r, on_row, &run, err) &&
                dm8_reassembly_end_refill(reassembly, err);
    update_stats(&run);
    if (fall_back_to_scns(poller, &run, good, err))
        return second_run(poller, reassembly, partials, count, err);
    return good;
}

/* Whether the archives hold only a part of scn: they begin with it, and share it with a file that
 * has been purged. */
static bool is_partly_purged(const struct dm8_archives *a, uint64_t scn)
{
    return a->count > 0 && a->files[0].first == scn && a->files[0].previous == scn;
}

/* Extends the position's proof, once the search has found every transaction that was open before
 * the position. */
static void prove_by_search(struct dm8_poll *poller)
{
    if (poller->at.proof.proved > dm8_position_next(&poller->at)) {
        poller->at.proof.proved = dm8_position_next(&poller->at);
        dm8_position_add_older(&poller->at, dm8_start_search_last_xid(&poller->search));
    }
}

/* Searches older archives for p's START. Leaves p->start 0 if p has none, or none in the
 * archives. */
static bool find_start(struct dm8_poll *poller, struct dm8_partial_txn *p, struct error *err)
{
    struct dm8_start_search *search = &poller->search;
    const struct dm8_proof *proof = &poller->at.proof;
    for (bool moved = true; moved && !(p->start = dm8_start_search_scn(search, p->xid));) {
        if (search->from <= proof->since && !is_partly_purged(&poller->archives, proof->since)) {
            prove_by_search(poller);
            if (p->bare && dm8_position_proves(&poller->at, p->commit, p->xid))
                break;
        }
        if (p->bare && !dm8_start_search_covers(search, p->xid) &&
            !dm8_start_search_bound(search, poller->session, &poller->archives, p->commit, err))
            return false;
        if (p->bare && dm8_start_search_covers(search, p->xid))
            break;
        if (!dm8_start_search_step(search, poller->session, &poller->archives, &moved, err))
            return false;
        if (poller->stats)
            poller->stats->contact_ms = clock_wall_ms();
    }
    if (dm8_start_search_complete(search, &poller->archives))
        prove_by_search(poller);
    p->last = p->commit;
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const struct dm8_partial_txn *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Mines again the transactions that commit in reassembly's run but began before `from`. */
static bool refetch_partials(struct dm8_poll *poller, struct dm8_reassembly *reassembly,
                             uint64_t from, struct error *err)
{
    struct dm8_partial_txn *partials;
    size_t all = dm8_reassembly_partials(reassembly, &partials), count = 0;
    uint64_t gapless_from = all > 0 ? dm8_archives_before(&poller->archives, from, SIZE_MAX) : 0;
    for (struct dm8_partial_txn *p = partials; p < partials + all; p++) {
        if (p->start == 0 && poller->search.from == 0)
            poller->search.from = from;
        if (p->start == 0 && !find_start(poller, p, err))
            return false;
        if (p->start >= gapless_from && p->start > 0)
            partials[count++] = *p;
        else if (p->start > 0)
            dm8_reassembly_set_purged(reassembly, p);
    }
    if (count == 0)
        return true;
    qsort(partials, count, sizeof *partials, compare_starts);
    poller->earliest =
        poller->earliest > 0 ? MIN(poller->earliest, partials->start) : partials->start;
    for (size_t i = 0, n; i < count; i += n) {
        n = poller->by_scn ? count - i : MIN(count - i, DM8_REFETCH_XIDS);
        if (!second_run(poller, reassembly, partials + i, n, err))
            return false;
    }
    return true;
}

/* Returns true if the bare commit c may be treated as empty. It looks just like a transaction whose
 * rows were all purged, unless the position or the search proves that there is no such
 * transaction. */
static bool validate_bare_commit(struct dm8_poll *poller, const struct dm8_commit *c,
                                 struct error *err)
{
    struct dm8_proof *proof = &poller->at.proof;
    if (dm8_position_proves(&poller->at, c->scn, c->xid) ||
        dm8_start_search_covers(&poller->search, c->xid) ||
        dm8_start_search_complete(&poller->search, &poller->archives))
        return true;
    if (c->scn > proof->accepted) {
        if (!poller->accept_bare)
            return dm8_commit_lacks_start(c, err);
        if (!poller->accept_bare(poller->arg, c, err) ||
            !dm8_session_lsn(poller->session, &proof->accepted, err))
            return false;
        if (proof->proved > proof->accepted + 1) {
            proof->proved = proof->accepted + 1;
            dm8_position_add_older(&poller->at, dm8_start_search_last_xid(&poller->search));
        }
    }
    if (!poller->warned_of_bare)
        log_warning(poller->session->settings->name,
                    "from SCN %" PRIu64 " to %" PRIu64
                    ", a COMMIT with neither START nor rows in any archive is taken to be empty",
                    c->scn, proof->accepted);
    poller->warned_of_bare = true;
    return true;
}

static bool on_commit(void *arg, const struct dm8_commit *c, struct error *err)
{
    struct dm8_poll *poller = arg;
    if (c->bare && !validate_bare_commit(poller, c, err))
        return false;
    dm8_position_advance(&poller->at, c->scn, c->xid, c->restart);
    return !poller->visit || poller->visit(poller->arg, c, err);
}

static bool mine_range(struct dm8_poll *poller, uint64_t from, uint64_t to, struct error *err)
{
    struct dm8_reassembly *reassembly =
        first_run(poller, (struct dm8_scn_range){ from, to, poller->keep == DM8_KEEP_DDL }, err);
    bool good = reassembly && refetch_partials(poller, reassembly, from, err) &&
                dm8_reassembly_each(reassembly, on_commit, poller, err);
    if (good) {
        poller->open_count = dm8_reassembly_open_txns(reassembly, &poller->open);
        poller->missing_scn = dm8_reassembly_missing_scn(reassembly);
        poller->scanned = to;
        poller->at.sealed = dm8_archives_sealed(&poller->archives, to);
    }
    dm8_reassembly_free(reassembly);
    return good;
}

static bool add_open_xid(void *present, const struct odbc_value *row, struct error *err)
{
    (void)err;
    map_put(present, dm8_cell_key(&row[0]), present);
    return true;
}

/* Sets gone_at in the open transactions that V$TRX no longer lists. Crash recovery may end a
 * transaction without a redo record, and it would then hold the position back for ever. One that is
 * not listed has ended by the LSN that is read afterwards. */
static bool check_open_txns(struct dm8_poll *poller, struct error *err)
{
    if (poller->open_count == 0 || clock_ms() < poller->next_open_txn_check_ms)
        return true;
    poller->next_open_txn_check_ms = clock_ms() + OPEN_TXN_CHECK_MS;
    struct map present = { 0 };
    uint64_t lsn;
    bool good = dm8_session_transactions(poller->session, add_open_xid, &present, err) &&
                dm8_session_lsn(poller->session, &lsn, err);
    for (size_t i = 0; good && i < poller->open_count; i++) {
        struct dm8_open_txn *t = &poller->open[i];
        if (map_get(&present, map_number_key(&t->xid)))
            t->gone_at = 0;
        else if (t->gone_at == 0)
            t->gone_at = lsn;
    }
    map_clear(&present, NULL);
    return good;
}

/* Drops the open transactions whose gone_at has been mined, and moves the position's restart to the
 * oldest that is left. */
static void update_restart(struct dm8_poll *poller)
{
    size_t kept = 0;
    for (size_t i = 0; i < poller->open_count; i++) {
        if (poller->open[i].gone_at == 0 || poller->open[i].gone_at > poller->scanned) {
            poller->open[kept++] = poller->open[i];
        } else { /* should it commit after all, its START is searched for */
            dm8_position_add_older(&poller->at, poller->open[i].xid);
            dm8_start_search_clear(&poller->search);
        }
    }
    poller->open_count = kept;
    if (poller->scanned > 0)
        poller->at.restart = kept > 0 ? poller->open[0].start : poller->scanned;
    poller->at.sealed &= kept == 0;
}

/* On the first poll, makes a new proof if the position has none, or if a part of its restart SCN
 * has been purged: a transaction may have logged all its rows in that part. */
static bool renew_proof(struct dm8_poll *poller, struct error *err)
{
    if (poller->polls > 1 || poller->keep == DM8_KEEP_DDL ||
        (poller->at.proof.proved > 0 && !is_partly_purged(&poller->archives, poller->at.restart)))
        return true;
    struct dm8_position later = { .restart = poller->at.restart + 1, .proof = poller->at.proof };
    bool good = dm8_start_prove(poller->session, &later, err);
    poller->at.proof = later.proof;
    return good;
}

enum dm8_poll_result dm8_poll_once(struct dm8_poll *poller, struct error *err)
{
    poller->polls++;
    if (!check_open_txns(poller, err) ||
        !dm8_archives_list(&poller->archives, poller->session, err) || !renew_proof(poller, err))
        return DM8_POLL_FAILED;
    struct error gap;
    uint64_t reach, from = poller->scanned > 0 ? poller->scanned : poller->at.restart;
    bool gapless =
        dm8_archives_cover(&poller->archives, poller->at.restart + poller->at.sealed, &reach, &gap);
    if (poller->limit > 0 && poller->limit <= reach) {
        reach = poller->limit;
        gapless = true;
    }
    uint64_t run_end = dm8_archives_run_end(&poller->archives, from, poller->run_bytes);
    uint64_t to = MIN(reach, run_end);
    uint64_t stamp = dm8_archives_stamp(&poller->archives);
    bool has_new = to > from || (to == from && to > 0 && stamp != poller->stamp);
    poller->stamp = stamp;
    if (has_new && !mine_range(poller, from, to, err))
        return DM8_POLL_FAILED;
    update_restart(poller);
    /* A gap is fatal only once all commits before it are visited, and a second listing shows it
     * too. */
    bool at_gap = !gapless && !has_new && poller->saw_gap;
    poller->saw_gap = !gapless;
    if (at_gap) {
        *err = gap;
        return DM8_POLL_FAILED;
    }
    if (!gapless || (has_new && to < reach))
        return DM8_POLL_BEHIND;
    return has_new ? DM8_POLL_CAUGHT_UP : DM8_POLL_IDLE;
}

bool dm8_poll_catch_up(struct dm8_poll *poller, struct error *err)
{
    enum dm8_poll_result result;
    do
        result = dm8_poll_once(poller, err);
    while (result == DM8_POLL_BEHIND);
    return result != DM8_POLL_FAILED;
}

/* An idle server may never flush up to the limit, but what it leaves unflushed holds no commit. */
bool dm8_poll_reach_limit(struct dm8_poll *poller, struct error *err)
{
    uint64_t flushed = UINT64_MAX;
    int64_t began_ms = clock_ms();
    for (int64_t moved_ms = began_ms; clock_ms() - moved_ms < ARCHIVER_TIMEOUT_MS;) {
        uint64_t before = poller->scanned;
        if (clock_ms() - began_ms >= DM8_FLUSH_GRACE_MS &&
            !dm8_flushed_lsn(poller->session, &flushed, err))
            return false;
        if (!dm8_poll_catch_up(poller, err))
            return false;
        if (dm8_archives_reached(&poller->archives, MIN(poller->limit, flushed)))
            return true;
        if (poller->scanned != before)
            moved_ms = clock_ms();
        if (!cancel_sleep(poller->session->cancel, ARCHIVER_PAUSE_MS))
            return error_retry(err, "interrupted");
    }
    dm8_unarchived_explain(poller->session, err);
    err->transient = true;
    return error_prefix(err, "the archives stay at SCN %" PRIu64 ", short of the server's %" PRIu64,
                        dm8_archives_end(&poller->archives), MIN(poller->limit, flushed));
}

void dm8_poll_free(struct dm8_poll *poller)
{
    dm8_position_free(&poller->at);
    dm8_archives_free(&poller->archives);
    dm8_start_search_clear(&poller->search);
    free(poller->open);
    *poller = (struct dm8_poll){ 0 };
}
