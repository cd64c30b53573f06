/* A poll mines from the last SCN that it saw, inclusive, since one SCN may span two files. Between
 * polls it remembers only where each open transaction lies. When one of those commits, a second run
 * fetches its rows alone, from its START, so that one run holds all of it.
 *
 * On a busy server nearly every poll would need a second run. So the first run also fetches again
 * the open transactions that are young and small, in case they commit in it. */
#include "source/dm8/logminer/poll.h"
#include "source/dm8/logminer/unarchived.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/dm8/logminer/refetch.h"
#include "source/dm8/start.h"

enum {
    ROWS_PER_REPORT = 512,
    YOUNG_POLLS = 3,
    YOUNG_BYTES = 64 << 10, /* of all young transactions together */
    ROLL_CALL_MS = 2000,
    ARCHIVER_PATIENCE_MS = 30000,
    ARCHIVER_PAUSE_MS = 20,
};

struct dm8_poll_run {
    struct dm8_poll *poller;
    struct dm8_reassembly *reassembly;
    bool second, any_row;
    uint64_t rows, bytes; /* since progress was last told */
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void report(struct dm8_poll_run *run)
{
    struct source_stats *p = run->poller->progress;
    if (p) {
        p->contact_ms = clock_wall_ms();
        p->received_bytes += run->bytes;
    }
    run->rows = run->bytes = 0;
}

static bool take_row(void *arg, const struct dm8_row *row, struct error *err)
{
    struct dm8_poll_run *run = arg;
    struct dm8_poll *m = run->poller;
    run->any_row = true;
    run->bytes += row->text.size;
    if (++run->rows == ROWS_PER_REPORT)
        report(run);
    if (run->second)
        return dm8_reassembly_refill(run->reassembly, row, err);
    return (!m->tap || m->tap(m->arg, row, err)) && dm8_reassembly_add(run->reassembly, row, err);
}

/* After a run that asked for XIDs: whether to repeat it by SCNs. A server may refuse the condition,
 * or match nothing in silence, which shows since each of those XIDs has a START in the run. */
static bool give_up_xids(struct dm8_poll *m, const struct dm8_poll_run *run, bool good,
                         struct error *err)
{
    if (m->by_scn || (good ? dm8_reassembly_starts_due(run->reassembly) == 0
                           : run->any_row || err->code || !dm8_session_alive(m->server)))
        return false;
    m->by_scn = true;
    log_info(m->server->settings->name,
             "open transactions will be mined again by SCN, since that failed by XID: %s",
             good ? "a START was not found" : err->cause);
    return true;
}

static bool is_young(const struct dm8_open_txn *t)
{
    return t->has_start && t->carried < YOUNG_POLLS;
}

/* Carries the open transactions into w, and lists in young those to be fetched again. */
static size_t carry(const struct dm8_poll *m, struct dm8_reassembly *w, uint64_t from,
                    struct dm8_partial_txn *young)
{
    size_t count = 0;
    uint64_t bytes = 0;
    dm8_reassembly_resume(w, from, m->missing_scn);
    for (const struct dm8_open_txn *t = m->open; t < m->open + m->open_count; t++) {
        bool again = is_young(t) && t->start < from && from >= m->at.scn &&
                     count < DM8_REFETCH_XIDS && bytes + t->bytes <= YOUNG_BYTES;
        dm8_reassembly_carry(w, t, again);
        if (again) {
            young[count++] = (struct dm8_partial_txn){ t->xid, t->start, t->last, 0, false };
            bytes += t->bytes;
        }
    }
    return count;
}

/* After a restart, the log between the oldest open transaction and the position is mostly of
 * transactions that have been delivered. They are left out, unless the server refuses the
 * condition or finds nothing by it. */
static bool mine_undelivered(struct dm8_poll_run *run, struct dm8_scn_range range,
                             struct error *err)
{
    struct dm8_poll *m = run->poller;
    if (range.from < m->at.scn) {
        struct buf sql = { 0 };
        dm8_add_not_within(&sql, range.from + 1, least(range.to, m->at.scn - 1));
        bool good = dm8_logminer_run_where(m->server, &m->archives, range, buf_text(&sql), take_row,
                                           run, err);
        buf_free(&sql);
        if (run->any_row || (!good && !dm8_session_alive(m->server)))
            return good;
    }
    return dm8_logminer_run(m->server, &m->archives, range, take_row, run, err);
}

static struct dm8_reassembly *first_run(struct dm8_poll *m, struct dm8_scn_range range,
                                        struct error *err)
{
    struct dm8_partial_txn young[DM8_REFETCH_XIDS];
    struct dm8_poll_run run = { .poller = m,
                                .reassembly = dm8_reassembly_new(m->spool, &m->at, m->keep) };
    struct dm8_refetch r = { young,
                             carry(m, run.reassembly, range.from, young),
                             range.from,
                             range.to,
                             range.without_dml,
                             m->by_scn };
    bool good = (!m->tap || m->tap(m->arg, NULL, err)) &&
                (r.count > 0 ? dm8_refetch(m->server, &m->archives, &r, take_row, &run, err)
                             : mine_undelivered(&run, range, err)) &&
                dm8_reassembly_close(run.reassembly, err);
    report(&run);
    bool repeat = r.count > 0 && give_up_xids(m, &run, good, err);
    if (good && !repeat)
        return run.reassembly;
    dm8_reassembly_free(run.reassembly);
    return repeat ? first_run(m, range, err) : NULL;
}

static bool second_run(struct dm8_poll *m, struct dm8_reassembly *w,
                       const struct dm8_partial_txn *partials, size_t count, struct error *err)
{
    struct dm8_poll_run run = { .poller = m, .reassembly = w, .second = true };
    struct dm8_refetch r = { partials, count, 0, 0, m->keep == DM8_KEEP_DDL, m->by_scn };
    for (size_t i = 0; i < count; i++) {
        dm8_reassembly_expect(w, &partials[i]);
        r.to = partials[i].commit > r.to ? partials[i].commit : r.to;
    }
    bool good = dm8_refetch(m->server, &m->archives, &r, take_row, &run, err) &&
                dm8_reassembly_end_refill(w, err);
    report(&run);
    return give_up_xids(m, &run, good, err) ? second_run(m, w, partials, count, err) : good;
}

/* Whether the archives hold only a part of the SCN: they begin with it, and share it with a file
 * that has been purged. */
static bool is_cut(const struct dm8_archives *a, uint64_t scn)
{
    return a->count > 0 && a->files[0].first == scn && a->files[0].previous == scn;
}

/* For when the search has found all that was open before the position. */
static void prove_by_search(struct dm8_poll *m)
{
    if (m->at.proof.proved > dm8_position_next(&m->at)) {
        m->at.proof.proved = dm8_position_next(&m->at);
        dm8_position_add_older(&m->at, dm8_start_search_last_xid(&m->search));
    }
}

/* Leaves p->start 0 if there is no START, or none in the archives. */
static bool find_start(struct dm8_poll *m, struct dm8_partial_txn *p, struct error *err)
{
    struct dm8_start_search *search = &m->search;
    const struct dm8_proof *proof = &m->at.proof;
    for (bool moved = true; moved && !(p->start = dm8_start_search_scn(search, p->xid));) {
        if (search->from <= proof->since && !is_cut(&m->archives, proof->since)) {
            prove_by_search(m);
            if (p->bare && dm8_position_proves(&m->at, p->commit, p->xid))
                break;
        }
        if (p->bare && !dm8_start_search_covers(search, p->xid) &&
            !dm8_start_search_bound(search, m->server, &m->archives, p->commit, err))
            return false;
        if (p->bare && dm8_start_search_covers(search, p->xid))
            break;
        if (!dm8_start_search_step(search, m->server, &m->archives, &moved, err))
            return false;
        if (m->progress)
            m->progress->contact_ms = clock_wall_ms();
    }
    if (dm8_start_search_complete(search, &m->archives))
        prove_by_search(m);
    p->last = p->commit;
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const struct dm8_partial_txn *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Mines again the transactions that commit in w but began before `from`. */
static bool refill(struct dm8_poll *m, struct dm8_reassembly *w, uint64_t from, struct error *err)
{
    struct dm8_partial_txn *partials;
    size_t all = dm8_reassembly_partials(w, &partials), count = 0;
    uint64_t unbroken = all > 0 ? dm8_archives_before(&m->archives, from, SIZE_MAX) : 0;
    for (struct dm8_partial_txn *p = partials; p < partials + all; p++) {
        if (p->start == 0 && m->search.from == 0)
            m->search.from = from;
        if (p->start == 0 && !find_start(m, p, err))
            return false;
        if (p->start >= unbroken && p->start > 0)
            partials[count++] = *p;
        else if (p->start > 0)
            dm8_reassembly_lose(w, p);
    }
    if (count == 0)
        return true;
    qsort(partials, count, sizeof *partials, compare_starts);
    m->earliest = m->earliest > 0 ? least(m->earliest, partials->start) : partials->start;
    for (size_t i = 0, n; i < count; i += n) {
        n = m->by_scn ? count - i : least(count - i, DM8_REFETCH_XIDS);
        if (!second_run(m, w, partials + i, n, err))
            return false;
    }
    return true;
}

/* Whether a bare commit may pass. It cannot be told from a transaction whose rows were all purged,
 * unless the position or the search proves that there is none. */
static bool judge_bare(struct dm8_poll *m, const struct dm8_commit *c, struct error *err)
{
    struct dm8_proof *proof = &m->at.proof;
    if (dm8_position_proves(&m->at, c->scn, c->xid) ||
        dm8_start_search_covers(&m->search, c->xid) ||
        dm8_start_search_complete(&m->search, &m->archives))
        return true;
    if (c->scn > proof->accepted) {
        if (!m->accept)
            return dm8_commit_lacks_start(c, err);
        if (!m->accept(m->arg, c, err) || !dm8_session_lsn(m->server, &proof->accepted, err))
            return false;
        if (proof->proved > proof->accepted + 1) {
            proof->proved = proof->accepted + 1;
            dm8_position_add_older(&m->at, dm8_start_search_last_xid(&m->search));
        }
    }
    if (!m->warned_of_bare)
        log_warning(m->server->settings->name,
                    "from SCN %" PRIu64 " to %" PRIu64
                    ", a COMMIT with neither START nor rows in any archive is taken to be empty",
                    c->scn, proof->accepted);
    m->warned_of_bare = true;
    return true;
}

static bool take_commit(void *arg, const struct dm8_commit *c, struct error *err)
{
    struct dm8_poll *m = arg;
    if (c->bare && !judge_bare(m, c, err))
        return false;
    dm8_position_advance(&m->at, c->scn, c->xid, c->restart);
    return !m->visit || m->visit(m->arg, c, err);
}

static bool mine_window(struct dm8_poll *m, uint64_t from, uint64_t to, struct error *err)
{
    struct dm8_reassembly *w =
        first_run(m, (struct dm8_scn_range){ from, to, m->keep == DM8_KEEP_DDL }, err);
    bool good = w && refill(m, w, from, err) && dm8_reassembly_each(w, take_commit, m, err);
    if (good) {
        m->open_count = dm8_reassembly_open_txns(w, &m->open);
        m->missing_scn = dm8_reassembly_missing_scn(w);
        m->scanned = to;
        m->at.sealed = dm8_archives_sealed(&m->archives, to);
    }
    dm8_reassembly_free(w);
    return good;
}

static bool answer(void *present, const struct odbc_value *row, struct error *err)
{
    (void)err;
    map_put(present, (struct span){ (const uint8_t *)&row[0].number, sizeof(uint64_t) }, present);
    return true;
}

/* Crash recovery may end a transaction without a word in the log, and it would then hold the
 * position for ever. One that the server no longer lists has ended by the LSN read afterwards. */
static bool call_roll(struct dm8_poll *m, struct error *err)
{
    if (m->open_count == 0 || clock_ms() < m->next_open_txn_check_ms)
        return true;
    m->next_open_txn_check_ms = clock_ms() + ROLL_CALL_MS;
    struct map present = { 0 };
    uint64_t lsn;
    bool good = dm8_session_transactions(m->server, answer, &present, err) &&
                dm8_session_lsn(m->server, &lsn, err);
    for (size_t i = 0; good && i < m->open_count; i++) {
        struct dm8_open_txn *t = &m->open[i];
        if (map_get(&present, (struct span){ (const uint8_t *)&t->xid, sizeof t->xid }))
            t->gone_at = 0;
        else if (t->gone_at == 0)
            t->gone_at = lsn;
    }
    map_clear(&present, NULL);
    return good;
}

static void settle_restart(struct dm8_poll *m)
{
    size_t kept = 0;
    for (size_t i = 0; i < m->open_count; i++) {
        if (m->open[i].gone_at == 0 || m->open[i].gone_at > m->scanned) {
            m->open[kept++] = m->open[i];
        } else { /* should it commit after all, its START is searched for */
            dm8_position_add_older(&m->at, m->open[i].xid);
            dm8_start_search_clear(&m->search);
        }
    }
    m->open_count = kept;
    if (m->scanned > 0)
        m->at.restart = kept > 0 ? m->open[0].start : m->scanned;
    m->at.sealed &= kept == 0;
}

/* A transaction may have logged all its rows in the purged part of the SCN at which mining resumes.
 */
static bool check_proof(struct dm8_poll *m, struct error *err)
{
    if (m->polls > 1 || m->keep == DM8_KEEP_DDL ||
        (m->at.proof.proved > 0 && !is_cut(&m->archives, m->at.restart)))
        return true;
    struct dm8_position later = { .restart = m->at.restart + 1, .proof = m->at.proof };
    bool good = dm8_start_prove(m->server, &later, err);
    m->at.proof = later.proof;
    return good;
}

enum dm8_poll_result dm8_poll_once(struct dm8_poll *m, struct error *err)
{
    m->polls++;
    if (!call_roll(m, err) || !dm8_archives_list(&m->archives, m->server, err) ||
        !check_proof(m, err))
        return DM8_POLL_FAILED;
    struct error gap;
    uint64_t reach, from = m->scanned > 0 ? m->scanned : m->at.restart;
    bool whole = dm8_archives_cover(&m->archives, m->at.restart + m->at.sealed, &reach, &gap);
    if (m->limit > 0 && m->limit <= reach) {
        reach = m->limit;
        whole = true;
    }
    uint64_t to = least(reach, dm8_archives_run_end(&m->archives, from, m->window_bytes));
    uint64_t stamp = dm8_archives_stamp(&m->archives);
    bool news = to > from || (to == from && to > 0 && stamp != m->stamp);
    m->stamp = stamp;
    if (news && !mine_window(m, from, to, err))
        return DM8_POLL_FAILED;
    settle_restart(m);
    /* A gap counts once all before it is given out, and if a second listing shows it too. */
    bool stuck = !whole && !news && m->saw_gap;
    m->saw_gap = !whole;
    if (stuck) {
        *err = gap;
        return DM8_POLL_FAILED;
    }
    return !whole || (news && to < reach) ? DM8_POLL_BEHIND
           : news                         ? DM8_POLL_CAUGHT_UP
                                          : DM8_POLL_IDLE;
}

bool dm8_poll_catch_up(struct dm8_poll *m, struct error *err)
{
    enum dm8_poll_result result;
    do
        result = dm8_poll_once(m, err);
    while (result == DM8_POLL_BEHIND);
    return result != DM8_POLL_FAILED;
}

/* An idle server may never flush up to the limit, but what it leaves unflushed holds no commit. */
bool dm8_poll_reach_limit(struct dm8_poll *m, struct error *err)
{
    uint64_t flushed = UINT64_MAX;
    int64_t began_ms = clock_ms();
    for (int64_t moved_ms = began_ms; clock_ms() - moved_ms < ARCHIVER_PATIENCE_MS;) {
        uint64_t before = m->scanned;
        if (clock_ms() - began_ms >= DM8_FLUSH_GRACE_MS &&
            !dm8_flushed_lsn(m->server, &flushed, err))
            return false;
        if (!dm8_poll_catch_up(m, err))
            return false;
        if (dm8_archives_passed(&m->archives, least(m->limit, flushed)))
            return true;
        if (m->scanned != before)
            moved_ms = clock_ms();
        if (!cancel_sleep(m->server->cancel, ARCHIVER_PAUSE_MS))
            return error_retry(err, "interrupted");
    }
    dm8_unarchived_explain(m->server, err);
    err->transient = true;
    return error_prefix(err, "the archives stay at SCN %" PRIu64 ", short of the server's %" PRIu64,
                        dm8_archives_end(&m->archives), least(m->limit, flushed));
}

void dm8_poll_free(struct dm8_poll *m)
{
    dm8_position_free(&m->at);
    dm8_archives_free(&m->archives);
    dm8_start_search_clear(&m->search);
    free(m->open);
    *m = (struct dm8_poll){ 0 };
}
