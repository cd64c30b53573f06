/* The marks between which a chunk is read.
 *
 * Low: a commit may be in the archives before a SELECT can see it, and V$TRX lists it until then.
 * So a read waits while that view lists a transaction that has just been delivered.
 *
 * High: with flashback the read is AS OF the reader's own SCN, which is then the high mark too.
 * Such a read shows today's names, so that holds only if the table has never been altered, or not
 * since a mark that the reader has passed. Otherwise the high mark is CUR_LSN after the read, which
 * is of the present if the server refuses flashback.
 *
 * Several commits may share an SCN. So one is passed only when a later SCN has been mined, or when
 * a poll that began after the mark has found nothing more. An idle server may never flush up to
 * CUR_LSN, so it is enough that such a poll has mined all that is flushed.
 *
 * Rows come over a connection of their own. The marks use the reader's, which is idle between
 * commits. */
#include "source/dm8/select/table_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/current_names.h"
#include "source/dm8/select/table_list.h"
#include "source/dm8/select/select_plan.h"
#include "source/source.h"

enum {
    RECENT_COMMITS = 4096,
    PATIENCE_MS = 30000, /* before a wait for either mark is reported */
    FLASHBACK_REST_MS = 10000,
};

struct scanner {
    const struct source_context *context;
    struct dm8_server server;

    /* The rest is a reader's. */
    const struct dm8_miner *miner;
    const struct dm8_tables *tables;
    uint64_t recent[RECENT_COMMITS], commits; /* XIDs, in a circle */
    uint64_t settled;                         /* every commit up to here is delivered */

    struct dm8_subject *subject;
    uint32_t marked_version, known_version; /* the catalog's: at the last mark, and the history's */
    bool flashback;
    int64_t flashback_from_ms;
    int64_t timeout_seconds; /* of each call on its own connection */

    uint64_t low_commits;
    uint64_t as_of; /* of the read, or 0 */
    uint64_t held;  /* the same for a whole read, where the reader can look at it meanwhile */
    uint64_t high, high_poll;
    int64_t high_ms;   /* since when the mark has had that value */
    bool high_flushed; /* each commit up to the mark, before the next poll begins */
    bool high_passed;
    int64_t report_ms; /* when the wait for a mark has lasted too long, or 0 */
};

static struct scanner *open_scanner(const struct source_context *context)
{
    struct scanner *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->timeout_seconds = context->settings->dm8.call_timeout_seconds;
    return s;
}

struct scanner *dm8_scanner_new(const struct source_context *context, const struct dm8_miner *miner,
                                const struct dm8_tables *tables)
{
    struct scanner *s = open_scanner(context);
    s->miner = miner;
    s->tables = tables;
    return s;
}

static void close_scanner(struct scanner *s)
{
    if (!s)
        return;
    snapshot_forget_scanner(s->context->snapshot, s);
    dm8_subject_free(s->subject);
    dm8_server_close(&s->server);
    free(s);
}

static bool connect_server(struct scanner *s, struct error *err)
{
    const struct source_context *c = s->context;
    if (!s->server.link && !dm8_server_open(&s->server, c->settings, c->stop, err)) {
        dm8_server_close(&s->server);
        return false;
    }
    dm8_link_set_limits(s->server.link, c->stop, s->timeout_seconds);
    return true;
}

static void raise_timeout_if_due(struct scanner *s)
{
    if (dm8_link_timed_out(s->server.link))
        s->timeout_seconds = dm8_link_longer_timeout(s->server.link);
}

/* Every error of the link is transient, but waiting does not cure a refusal. */
static bool failed(struct scanner *s, struct error *err)
{
    raise_timeout_if_due(s);
    if (dm8_server_refused(&s->server))
        err->transient = false;
    else
        dm8_server_close(&s->server);
    s->as_of = 0;
    return false;
}

static bool list(struct scanner *s, void (*visit)(void *arg, const struct scan_listed *table),
                 void *arg, struct error *err)
{
    return connect_server(s, err) &&
           (dm8_roster_list(&s->server, s->context->filter, visit, arg, err) || failed(s, err));
}

static bool try_out(struct scanner *s, struct table_name name, const char *where, struct error *err)
{
    return connect_server(s, err) &&
           (dm8_roster_try(&s->server, name, where, err) || failed(s, err));
}

static void settle(struct scanner *s, uint64_t scn)
{
    if (scn > s->settled)
        s->settled = scn;
}

void dm8_scanner_committed(struct scanner *s, const struct dm8_commit *commit)
{
    s->recent[s->commits++ % RECENT_COMMITS] = commit->xid;
    settle(s, commit->scn - !commit->ends_scn);
}

static bool high_reached(struct scanner *s)
{
    return s->high_passed || s->settled >= s->high;
}

void dm8_scanner_polled(struct scanner *s, enum dm8_poll result, bool all_archived)
{
    const struct dm8_miner *m = s->miner;
    settle(s, m->scanned - (m->scanned > 0));
    s->high_passed |=
        result != DM8_POLL_BEHIND && m->polls > s->high_poll &&
        (dm8_archives_passed(&m->archives, s->high) || (s->high_flushed && all_archived));
    s->high_flushed = clock_ms() - s->high_ms >= DM8_FLUSH_GRACE_MS;
    if (high_reached(s) || s->report_ms == 0 || clock_ms() < s->report_ms ||
        dm8_archives_passed(&m->archives, s->high))
        return;
    s->report_ms = 0;
    struct error why;
    dm8_archiver_explain(m->server, &why);
    log_failure(LOG_LEVEL_WARNING, s->context->settings->name, "a snapshot waits for the archives",
                &why);
}

static void mark_low(struct scanner *s)
{
    s->low_commits = s->commits;
    s->as_of = 0;
    s->report_ms = clock_ms() + PATIENCE_MS;
}

struct unseen {
    const struct scanner *scanner;
    uint64_t xid;
};

static bool find_unseen(void *arg, const struct dm8_cell *row, struct error *err)
{
    (void)err;
    struct unseen *u = arg;
    const struct scanner *s = u->scanner;
    uint64_t n = s->commits > RECENT_COMMITS ? s->commits - RECENT_COMMITS : 0;
    for (; row[1].number > 0 && n < s->low_commits; n++) {
        if (s->recent[n % RECENT_COMMITS] == (uint64_t)row[0].number)
            u->xid = (uint64_t)row[0].number;
    }
    return true;
}

/* The moment of a read. The latest SCN that has the reader's rows has the youngest undo. */
static uint64_t choose_moment(const struct scanner *s)
{
    uint64_t scn = s->miner->at.scn > s->settled ? s->miner->at.scn : s->settled;
    return s->flashback && clock_ms() >= s->flashback_from_ms ? scn : 0;
}

static bool low_visible(struct scanner *s, bool *visible, struct error *err)
{
    struct unseen u = { .scanner = s };
    if (!dm8_server_transactions(s->miner->server, find_unseen, &u, err))
        return false;
    *visible = u.xid == 0;
    s->as_of = *visible ? choose_moment(s) : 0;
    return *visible || clock_ms() < s->report_ms ||
           error_retry(err, "V$TRX still lists transaction %" PRIu64 ", whose commit is in the log",
                       u.xid);
}

/* Whether the catalog has the table as the history has it. DDL on it brings another prepare. */
static bool is_unaltered(struct scanner *s, bool *unaltered, struct error *err)
{
    const struct dm8_table *t = dm8_subject_table(s->subject);
    struct dm8_listing now = { 0 };
    bool good = dm8_listing_read(&now, s->miner->server, t, err);
    *unaltered =
        now.id == t->id && now.version == s->known_version && dm8_listing_has_names(&now, t);
    s->marked_version = now.version;
    buf_free(&now.names);
    return good;
}

static bool mark_high(struct scanner *s, struct error *err)
{
    struct dm8_server *server = s->miner->server;
    bool exact = false;
    if (high_reached(s))
        s->known_version = s->marked_version;
    uint64_t former = s->high;
    s->high = s->as_of;
    s->high_poll = s->miner->polls;
    s->high_passed = s->high_flushed = false;
    s->report_ms = clock_ms() + PATIENCE_MS;
    if (s->as_of > 0 && !is_unaltered(s, &exact, err))
        return false;
    if (!exact && !dm8_server_lsn(server, &s->high, err))
        return false;
    if (s->high != former)
        s->high_ms = clock_ms();
    return true;
}

/* Returns a copy of the table with its structure at the reader's position. */
static struct dm8_table *structure_of(struct scanner *s, const struct dm8_table *known,
                                      struct error *err)
{
    struct dm8_table *t = NULL;
    if (!dm8_catalog_complete(&s->server, known, &t, err)) {
        failed(s, err);
        return NULL;
    }
    if (known->state == DM8_KNOWN)
        return t ? t : dm8_table_copy(known);
    if (known->state == DM8_UNKNOWN && dm8_has_server_id(known) &&
        dm8_column_filter_trusts_catalog(s->context->history, known) &&
        !dm8_past_table(&s->server, &s->miner->at, known->id, &t, err)) {
        failed(s, err);
        return NULL;
    }
    if (t && t->state == DM8_KNOWN)
        return t;
    const char *doubt = t ? t->doubt : known->doubt;
    error_set(err, "the table's structure is not known: %s", doubt ? doubt : "no reason is stored");
    error_hint(err, "Run canalctl schema with --reread or --define, and order the snapshot again.");
    dm8_table_free(t);
    return NULL;
}

static bool prepare(struct scanner *s, struct table_name name, const char *where,
                    struct scan_shape *shape, struct error *err)
{
    const struct dm8_table *known = dm8_tables_find(s->tables, name.schema, name.table);
    struct dm8_word flashback;
    dm8_subject_free(s->subject);
    s->subject = NULL;
    s->marked_version = s->known_version = 0;
    s->as_of = 0;
    *shape = (struct scan_shape){ .missing = !known };
    if (!known)
        return true;
    if (!connect_server(s, err))
        return false;
    if (!dm8_server_parameter(&s->server, "ENABLE_FLASHBACK", &flashback, err))
        return failed(s, err);
    s->flashback = strcmp(flashback.text, "1") == 0;
    struct dm8_table *t = structure_of(s, known, err);
    if (!t)
        return false;
    s->subject = dm8_subject_new(&s->server, t, s->context->history, where, shape, err);
    return s->subject || failed(s, err);
}

/* After a failure: whether to read the present instead. The undo may be too old, the table of a
 * kind that has none, or the server a standby. */
static bool forgo_flashback(struct scanner *s)
{
    if (s->as_of == 0 || dm8_link_code(s->server.link) == 0)
        return false;
    s->flashback_from_ms = clock_ms() + FLASHBACK_REST_MS;
    s->as_of = 0;
    return true;
}

static bool select_rows(struct scanner *s, const struct scan_request *request, struct chunk *chunk,
                        struct scan_result *result, struct error *err)
{
    if (dm8_subject_read(s->subject, &s->server, s->as_of, request, chunk, result, err))
        return true;
    if (!forgo_flashback(s) || request->whole)
        return false;
    chunk_clear(chunk);
    return dm8_subject_read(s->subject, &s->server, 0, request, chunk, result, err);
}

static bool read_chunk(struct scanner *s, const struct scan_request *request, struct chunk *chunk,
                       struct scan_result *result, struct error *err)
{
    const struct source_context *c = s->context;
    if (!connect_server(s, err))
        return false;
    dm8_link_set_limits(s->server.link, request->stop, s->timeout_seconds);
    bool good = select_rows(s, request, chunk, result, err);
    dm8_link_set_limits(s->server.link, c->stop, s->timeout_seconds);
    raise_timeout_if_due(s);
    if (!good && request->whole && s->as_of != s->held)
        return false; /* the next try reads the present */
    if (!good)
        return failed(s, err);
    if (request->whole && !result->finished) /* the server keeps the rest of the result */
        dm8_server_close(&s->server);
    return true;
}

static bool hold(struct scanner *s, struct error *err)
{
    (void)err;
    s->held = s->as_of;
    return true;
}

/* Without flashback, the moment is that at which the server starts the statement. */
static enum scan_visibility visibility(struct scanner *s)
{
    return s->held > 0 && s->settled >= s->held ? SCAN_UNSEEN : SCAN_UNSURE;
}

static void release(struct scanner *s, bool idle)
{
    if (idle)
        s->timeout_seconds = s->context->settings->dm8.call_timeout_seconds;
    if (s->server.link && (idle || !dm8_link_alive(s->server.link)))
        dm8_server_close(&s->server);
}

static bool respell(struct scanner *s, size_t column, struct span given, struct buf *text,
                    struct error *err)
{
    return dm8_subject_respell(s->subject, column, given, text, err);
}

static bool define(struct scanner *s, struct buf *sql, struct error *err)
{
    (void)err;
    dm8_add_definition(sql, dm8_subject_table(s->subject));
    return true;
}

static void origin(struct scanner *s, struct entry_origin *origin)
{
    origin->file = span_of(DM8_LOG_NAME);
    origin->offset = s->miner->at.scn;
    origin->server_id = dm8_position_server_id(&s->miner->at);
}

const struct scan_ops dm8_scan = {
    .open = open_scanner,
    .close = close_scanner,
    .list = list,
    .try_out = try_out,
    .mark_low = mark_low,
    .low_visible = low_visible,
    .mark_high = mark_high,
    .high_reached = high_reached,
    .prepare = prepare,
    .read = read_chunk,
    .respell = respell,
    .hold = hold,
    .visibility = visibility,
    .release = release,
    .define = define,
    .origin = origin,
};
