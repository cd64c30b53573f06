/* What a run delivers depends only on the position and the history. */
#include "source/dm8/stream.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "snapshot/snapshot.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/rewind.h"
#include "source/dm8/emit.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/preflight.h"
#include "source/dm8/select/table_reader.h"
#include "source/dm8/settings.h"
#include "source/dm8/start.h"
#include "source/missing_rows.h"
#include "source/remedy.h"

enum {
    SHORTEST_PAUSE_MS = 10,
    DOZE_MS = 1000,     /* a longer pause is cut short for an order */
    RECHECK_MS = 30000, /* logging can be turned off while the server runs */
};

struct dm8_stream {
    const struct source_context *context;
    const struct instance_settings *settings;
    struct dm8_stream_state *memory;
    struct dm8_session server;
    struct dm8_poll poller;
    struct dm8_schema *tables;
    struct dm8_emit *emit;
    struct table_reader *scanner;
    struct time_zone *zone;
    struct buf position;
    struct dm8_position offered; /* to the sink, without its XIDs */
    uint64_t oldest_lsn;         /* for dm8_rewind_prune */
    int64_t polled_ms;           /* by the wall clock, when the last whole poll began; or 0 */
};

static struct span position_text(struct dm8_stream *r)
{
    return dm8_position_format(&r->poller.at, &r->position);
}

static void log_start(struct dm8_stream *r, const char *where)
{
    const struct instance_settings *s = r->settings;
    position_text(r);
    log_info(s->name, "starting at %s: %s", where, buf_text(&r->position));
}

static bool start_now(struct dm8_stream *r, struct error *err)
{
    if (!dm8_catalog_at_end(&r->server, &r->poller.at, r->tables, err) ||
        !dm8_start_within_archives(&r->server, &r->poller.at, err))
        return false;
    dm8_rewind_inherit_ids(r->context->history, r->tables);
    log_start(r, "the end of the log");
    return true;
}

static bool warn_of_purge(struct dm8_stream *r, struct error *err)
{
    struct buf text = { 0 };
    bool good = dm8_start_explain(&r->server, &r->poller.at, &text, err);
    if (text.size > 0)
        log_warning(r->settings->name, "%s", buf_text(&text));
    buf_free(&text);
    return good;
}

/* sought says that the position is set, by canalctl seek. */
static bool start(struct dm8_stream *r, bool sought, struct error *err)
{
    const struct instance_settings *s = r->settings;
    struct dm8_position *at = &r->poller.at;
    bool by_scn = !sought && dm8_settings_of(s)->start_scn > 0,
         by_time = !sought && s->master.timestamp_ms > 0;
    dm8_schema_reset(r->tables, NULL);
    if (!sought && (r->context->observer || (!by_scn && !by_time)))
        return start_now(r, err);
    if (by_scn && by_time)
        log_warning(s->name, "canal.instance.master.timestamp is ignored: an SCN is set as well");
    if (by_scn ? !dm8_start_at_scn(&r->server, (uint64_t)dm8_settings_of(s)->start_scn, at, err)
               : by_time && !dm8_start_at_time(&r->server, s->master.timestamp_ms, at, err))
        return false;
    log_start(r, by_scn    ? "canald.dm8.start.scn"
                 : by_time ? "canal.instance.master.timestamp"
                           : "the position that was sought");
    return dm8_rewind_schema(r->context, &r->server, at, r->tables, err);
}

static bool connect_server(struct dm8_stream *r, struct error *err)
{
    if (!dm8_session_connect(&r->server, r->settings, r->context->cancel, err))
        return false;
    if (r->memory->raised_timeout_seconds > 0)
        odbc_conn_set_limits(r->server.conn, r->context->cancel, r->memory->raised_timeout_seconds);
    return true;
}

/* The same call comes again in the next run, and would load the server to no purpose. */
static void raise_timeout(struct dm8_stream *r, struct error *err)
{
    r->memory->raised_timeout_seconds = odbc_conn_longer_timeout(r->server.conn);
    if (err->transient)
        error_hint(err,
                   "The next try waits %" PRId64 " s. If the server is often this slow, raise "
                   "canald.dm8.call.timeout.seconds.",
                   r->memory->raised_timeout_seconds);
}

/* Once it has caught up with a poll that took less than the configured timeout, that holds again.
 */
static void restore_timeout(struct dm8_stream *r, enum dm8_poll_result result)
{
    int64_t seconds = dm8_settings_of(r->settings)->call_timeout_seconds;
    if (r->memory->raised_timeout_seconds == 0 || result == DM8_POLL_BEHIND ||
        clock_wall_ms() - r->polled_ms >= seconds * 1000)
        return;
    r->memory->raised_timeout_seconds = 0;
    odbc_conn_set_limits(r->server.conn, r->context->cancel, seconds);
}

static bool prepare(struct dm8_stream *r, const char *position, struct error *err)
{
    const struct source_context *c = r->context;
    bool resuming = position && dm8_schema_stored(c->history);
    if ((position && !dm8_position_parse(&r->poller.at, position, err)) ||
        !connect_server(r, err) || !dm8_preflight_require(&r->server, resuming, err) ||
        !dm8_session_identify(&r->server, err) ||
        (position && !dm8_session_validate_position(&r->server, &r->poller.at, err)))
        return false;
    r->zone = timezone_open(r->settings->timezone, err);
    r->tables = r->zone ? dm8_schema_load(c->history, r->server.syntax, err) : NULL;
    if (!r->tables)
        return false;
    return resuming ||
           (start(r, position, err) && warn_of_purge(r, err) &&
            dm8_column_filter_move(c, &r->server, r->tables, &r->poller.at, err) &&
            (emitter_start(c->emitter, position_text(r)) || error_retry(err, "interrupted")));
}

/* Offers what has moved without a commit, so that an idle cursor keeps ahead of the purge. */
static bool offer_position(struct dm8_stream *r)
{
    const struct dm8_position *at = &r->poller.at;
    if (at->scn == r->offered.scn && at->restart == r->offered.restart &&
        at->sealed == r->offered.sealed &&
        memcmp(&at->proof, &r->offered.proof, sizeof at->proof) == 0)
        return true;
    r->offered = dm8_position_after(at->magic, at->scn, at->restart);
    r->offered.sealed = at->sealed;
    r->offered.proof = at->proof;
    return emitter_commit(r->context->emitter, position_text(r));
}

/* flushed is the server's LSN at polled_ms. What waits at the first poll may be of any age. */
static bool track_archiver(struct dm8_stream *r, uint64_t flushed, int64_t polled_ms,
                           struct error *err)
{
    const struct dm8_archives *a = &r->poller.archives;
    struct dm8_flush flush = { flushed, r->polled_ms, polled_ms };
    if (r->polled_ms == 0) {
        if (!dm8_archives_reached(a, flushed) &&
            !dm8_unarchived_since(&r->server, a, r->zone, &flush.seen_ms, err))
            return false;
        flush.after_ms = flush.seen_ms - 1;
    }
    dm8_unarchived_update(&r->memory->unarchived, flush, a);
    r->polled_ms = polled_ms;
    return true;
}

static void report_progress(struct dm8_stream *r, enum dm8_poll_result result)
{
    struct source_stats *p = r->context->progress;
    struct dm8_poll *m = &r->poller;
    const struct dm8_unarchived *u = &r->memory->unarchived;
    /* The time that it took to learn of nothing new is no lag. */
    p->contact_ms = result == DM8_POLL_IDLE ? r->polled_ms : clock_wall_ms();
    p->held = m->open_count;
    p->held_since_ms = m->open_count > 0 ? dm8_datetime_to_utc(r->zone, m->open[0].since) : 0;
    p->unarchived_ms = u->count > 0 ? r->polled_ms - u->flushes[0].seen_ms + 1 : 0;
    if (result == DM8_POLL_BEHIND)
        return;
    p->read_until_ms = u->count > 0 ? u->flushes[0].after_ms : r->polled_ms;
    p->before_first_change = false;
}

static bool take_commit(void *arg, const struct dm8_commit *commit, struct error *err)
{
    struct dm8_stream *r = arg;
    if (!dm8_emit_txn(r->emit, commit, err))
        return false;
    r->context->progress->before_first_change = false;
    dm8_table_reader_committed(r->scanner, commit);
    return snapshot_step(r->context->snapshot, r->scanner) != SNAPSHOT_REFUSED ||
           error_retry(err, "interrupted");
}

/* See struct dm8_poll. The stop is one that canalctl resume --skip can pass. */
static bool accept_bare(void *arg, const struct dm8_commit *commit, struct error *err)
{
    const struct dm8_stream *r = arg;
    struct missing_rows m = { 0 };
    char place[64];
    snprintf(place, sizeof place, "SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid);
    if (!missing_rows_add_unnamed(
            &m, r->context->filter, (struct table_name){ "", "" }, err,
            "a COMMIT has neither START nor rows, which may have been purged"))
        return false;
    if (missing_rows_enforce(&m, r->context, span_of(place), place, err))
        return true;
    dm8_commit_lacks_start(commit, err);
    error_fatal(err, err->code, "%s, nor is any row: it is empty, or they were all purged",
                err->cause);
    error_hint(err, "Put the older archive files back, or pass all such commits so far with "
                    "canalctl resume INSTANCE --skip, or with --resend to send the tables again.");
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, commit->scn + 1);
}

/* How long to pause after a poll, given the pause before it. */
static int64_t next_pause(const struct dm8_stream *r, enum dm8_poll_result result,
                          enum snapshot_status pace, int64_t pause_ms)
{
    if (result == DM8_POLL_BEHIND || pace == SNAPSHOT_AGAIN)
        return 0;
    pause_ms = result == DM8_POLL_IDLE && pace == SNAPSHOT_IDLE ? pause_ms * 2 : 0;
    if (pause_ms < SHORTEST_PAUSE_MS)
        pause_ms = SHORTEST_PAUSE_MS;
    return pause_ms < dm8_settings_of(r->settings)->poll_ms ? pause_ms
                                                            : dm8_settings_of(r->settings)->poll_ms;
}

static bool rest(const struct source_context *c, int64_t ms)
{
    c->progress->idle = ms > DOZE_MS;
    bool rested = cancel_sleep(c->cancel, ms);
    c->progress->idle = false;
    return rested;
}

/* The buffer delays changes and loses none, so it is no reason not to read. */
static void warn_of_buffer(struct dm8_stream *r)
{
    struct error why;
    bool buffered = dm8_unarchived_explain(&r->server, &why);
    if (buffered && !r->memory->warned_of_buffer)
        log_failure(LOG_LEVEL_WARNING, r->settings->name, "changes can be minutes late", &why);
    r->memory->warned_of_buffer = buffered;
}

static void follow(struct dm8_stream *r, struct error *err)
{
    const struct source_context *c = r->context;
    struct dm8_poll *m = &r->poller;
    r->emit = dm8_emit_new(c, r->zone, r->tables, &r->server, &m->at);
    r->scanner = dm8_table_reader_new(c, m, r->tables);
    m->session = &r->server;
    m->spool = c->spool;
    m->run_bytes = (uint64_t)dm8_settings_of(r->settings)->window_bytes;
    m->visit = take_commit;
    m->accept_bare = accept_bare;
    m->arg = r;
    m->stats = c->progress;
    warn_of_buffer(r);
    c->progress->contact_ms = clock_wall_ms();
    c->progress->streaming = true;
    for (int64_t pause_ms = 0, checked_ms = clock_ms();;) {
        if (clock_ms() - checked_ms >= RECHECK_MS) {
            if (!dm8_preflight_settings(&r->server, err))
                return;
            checked_ms = clock_ms();
        }
        int64_t polled_ms = clock_wall_ms();
        uint64_t flushed;
        if (!dm8_flushed_lsn(&r->server, &flushed, err))
            return;
        enum dm8_poll_result result = dm8_poll_once(m, err);
        if (result == DM8_POLL_FAILED || !track_archiver(r, flushed, polled_ms, err))
            return;
        dm8_rewind_prune(c, &r->server, &m->archives, &r->oldest_lsn);
        if (!offer_position(r))
            return;
        report_progress(r, result);
        dm8_table_reader_polled(r->scanner, result, r->memory->unarchived.count == 0);
        enum snapshot_status pace = snapshot_step(c->snapshot, r->scanner);
        restore_timeout(r, result);
        pause_ms = next_pause(r, result, pace, pause_ms);
        if (pace == SNAPSHOT_REFUSED || !rest(c, pause_ms))
            return;
    }
}

/* canal.auto.reset.latest.pos.mode is a standing order to give up what has been purged. */
static void skip_to_end(struct dm8_stream *r, struct error *err)
{
    struct error gap = *err;
    position_text(r);
    dm8_schema_reset(r->tables, buf_text(&r->position));
    dm8_position_free(&r->poller.at);
    if (!start_now(r, err))
        return;
    if (r->context->snapshot)
        snapshot_restart(r->context->snapshot);
    if (!emitter_commit(r->context->emitter, position_text(r)))
        return;
    r->context->progress->skips++;
    error_retry(err,
                "skipped to the end of the log by order of canal.auto.reset.latest.pos.mode: %s",
                gap.cause);
}

void dm8_stream_run(const struct source_context *context, struct dm8_stream_state *memory,
                    const char *position, struct error *err)
{
    struct dm8_stream r = { .context = context, .settings = context->settings, .memory = memory };
    context->progress->before_first_change = true;
    error_retry(err, "interrupted");
    if (prepare(&r, position, err)) {
        if (dm8_column_filter_start(context, &r.server, r.tables, &r.poller.at, err))
            follow(&r, err);
        if (r.settings->auto_reset && error_has_code(err, "position-purged") &&
            emitter_unfinished(context->emitter).size == 0)
            skip_to_end(&r, err);
    }
    if (odbc_conn_timed_out(r.server.conn))
        raise_timeout(&r, err);
    context->progress->unarchived_ms = 0;
    dm8_table_reader_ops.close(r.scanner);
    dm8_emit_free(r.emit);
    dm8_schema_free(r.tables);
    dm8_poll_free(&r.poller);
    dm8_session_close(&r.server);
    if (r.zone)
        timezone_free(r.zone);
    buf_free(&r.position);
}
