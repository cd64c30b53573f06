/* A run connects, checks the preconditions, finds its first position if there is none, and then
 * polls until something fails. Each poll emits the new commits and gives a snapshot its turn. What
 * a run delivers depends only on the position and the schema history. */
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
#include "source/note.h"
#include "source/remedy.h"

enum {
    SHORTEST_PAUSE_MS = 10,
    IDLE_PAUSE_MS = 1000, /* a longer pause counts as idle, and is cut short for a request */
    RECHECK_MS = 30000,   /* logging can be turned off while the server runs */
};

struct dm8_stream {
    const struct source_context *context;
    const struct instance_settings *settings;
    struct dm8_stream_state *state;
    struct dm8_session session;
    struct dm8_poll poller;
    struct dm8_schema *tables;
    struct dm8_emit *emit;
    struct table_reader *table_reader;
    struct time_zone *zone;
    struct buf position;
    struct dm8_position committed; /* the last that commit_position emitted, without its XIDs */
    uint64_t oldest_lsn;           /* for dm8_rewind_prune */
    int64_t polled_ms;             /* by the wall clock, when the last whole poll began; or 0 */
};

static struct span position_text(struct dm8_stream *stream)
{
    return dm8_position_format(&stream->poller.at, &stream->position);
}

static void log_start(struct dm8_stream *stream, const char *where)
{
    const struct instance_settings *s = stream->settings;
    position_text(stream);
    log_info(s->name, "starting at %s: %s", where, buf_text(&stream->position));
}

static bool start_at_end(struct dm8_stream *stream, struct error *err)
{
    if (!dm8_catalog_at_end(&stream->session, &stream->poller.at, stream->tables, err) ||
        !dm8_start_within_archives(&stream->session, &stream->poller.at, err))
        return false;
    dm8_rewind_inherit_ids(stream->context->history, stream->tables);
    log_start(stream, "the end of the redo archive");
    return true;
}

static bool warn_of_purge(struct dm8_stream *stream, struct error *err)
{
    struct buf text = { 0 };
    bool good = dm8_start_explain(&stream->session, &stream->poller.at, &text, err);
    if (text.size > 0)
        log_warning(stream->settings->name, "%s", buf_text(&text));
    buf_free(&text);
    return good;
}

/* For a run without a schema history: chooses the position, and loads the table definitions at it.
 * sought says that canalctl seek has set the position already. */
static bool first_start(struct dm8_stream *stream, bool sought, struct error *err)
{
    const struct instance_settings *s = stream->settings;
    struct dm8_position *at = &stream->poller.at;
    bool by_scn = !sought && dm8_settings_of(s)->start_scn > 0,
         by_time = !sought && s->master.timestamp_ms > 0;
    dm8_schema_reset(stream->tables, NULL);
    if (!sought && (stream->context->observer || (!by_scn && !by_time)))
        return start_at_end(stream, err);
    if (by_scn && by_time)
        log_warning(s->name, "canal.instance.master.timestamp is ignored: an SCN is set as well");
    if (by_scn) {
        if (!dm8_start_at_scn(&stream->session, (uint64_t)dm8_settings_of(s)->start_scn, at, err))
            return false;
        log_start(stream, "canald.dm8.start.scn");
    } else if (by_time) {
        if (!dm8_start_at_time(&stream->session, s->master.timestamp_ms, at, err))
            return false;
        log_start(stream, "canal.instance.master.timestamp");
    } else {
        log_start(stream, "the position set by canalctl seek");
    }
    return dm8_rewind_schema(stream->context, &stream->session, at, stream->tables, err);
}

static bool connect_session(struct dm8_stream *stream, struct error *err)
{
    if (!dm8_session_connect(&stream->session, stream->settings, stream->context->cancel, err))
        return false;
    if (stream->state->raised_timeout_seconds > 0)
        odbc_conn_set_limits(stream->session.conn, stream->context->cancel,
                             stream->state->raised_timeout_seconds);
    return true;
}

/* After a call has timed out. The next run repeats that call, and with the same timeout would load
 * the server in vain. */
static void raise_timeout(struct dm8_stream *stream, struct error *err)
{
    stream->state->raised_timeout_seconds = odbc_conn_longer_timeout(stream->session.conn);
    if (err->transient)
        error_hint(err,
                   "The next try waits %" PRId64 " s. If the server is often this slow, raise "
                   "canald.dm8.call.timeout.seconds.",
                   stream->state->raised_timeout_seconds);
}

/* Returns to the configured timeout once the reader has caught up, with a poll that took less than
 * that. */
static void restore_timeout(struct dm8_stream *stream, enum dm8_poll_result result)
{
    int64_t seconds = dm8_settings_of(stream->settings)->call_timeout_seconds;
    if (stream->state->raised_timeout_seconds == 0 || result == DM8_POLL_BEHIND ||
        clock_wall_ms() - stream->polled_ms >= seconds * 1000)
        return;
    stream->state->raised_timeout_seconds = 0;
    odbc_conn_set_limits(stream->session.conn, stream->context->cancel, seconds);
}

static bool prepare_run(struct dm8_stream *stream, const char *position, struct error *err)
{
    const struct source_context *c = stream->context;
    bool resuming = position && dm8_schema_stored(c->history);
    if (position && !dm8_position_parse(&stream->poller.at, position, err))
        return false;
    if (!connect_session(stream, err) || !dm8_preflight_require(&stream->session, resuming, err) ||
        !dm8_session_identify(&stream->session, err))
        return false;
    if (position && !dm8_session_validate_position(&stream->session, &stream->poller.at, err))
        return false;
    stream->zone = timezone_open(stream->settings->timezone, err);
    stream->tables = stream->zone ? dm8_schema_load(c->history, stream->session.syntax, err) : NULL;
    if (!stream->tables)
        return false;
    if (resuming)
        return true;
    if (!first_start(stream, position, err) || !warn_of_purge(stream, err) ||
        !dm8_column_filter_move(c, &stream->session, stream->tables, &stream->poller.at, err))
        return false;
    return emitter_start(c->emitter, position_text(stream)) || error_retry(err, "interrupted");
}

/* Emits the position if it has moved without a commit, so that the cursor of an idle instance keeps
 * ahead of the purge. Returns as emitter_commit does. */
static bool commit_position(struct dm8_stream *stream)
{
    const struct dm8_position *at = &stream->poller.at;
    if (at->scn == stream->committed.scn && at->restart == stream->committed.restart &&
        at->sealed == stream->committed.sealed &&
        memcmp(&at->proof, &stream->committed.proof, sizeof at->proof) == 0)
        return true;
    stream->committed = dm8_position_after(at->magic, at->scn, at->restart);
    stream->committed.sealed = at->sealed;
    stream->committed.proof = at->proof;
    return emitter_commit(stream->context->emitter, position_text(stream));
}

/* Records the redo that waits to be archived. flushed is the server's LSN at polled_ms. What waits
 * at the first poll may be of any age, so the server is asked for that. */
static bool track_unarchived(struct dm8_stream *stream, uint64_t flushed, int64_t polled_ms,
                             struct error *err)
{
    const struct dm8_archives *a = &stream->poller.archives;
    struct dm8_flush flush = { flushed, stream->polled_ms, polled_ms };
    if (stream->polled_ms == 0) {
        if (!dm8_archives_reached(a, flushed) &&
            !dm8_unarchived_since(&stream->session, a, stream->zone, &flush.seen_ms, err))
            return false;
        flush.after_ms = flush.seen_ms - 1;
    }
    dm8_unarchived_update(&stream->state->unarchived, flush, a);
    stream->polled_ms = polled_ms;
    return true;
}

static void update_stats(struct dm8_stream *stream, enum dm8_poll_result result)
{
    struct source_stats *p = stream->context->stats;
    struct dm8_poll *poller = &stream->poller;
    const struct dm8_unarchived *u = &stream->state->unarchived;
    /* The time that it took to learn of nothing new is no lag. */
    p->contact_ms = result == DM8_POLL_IDLE ? stream->polled_ms : clock_wall_ms();
    p->held = poller->open_count;
    p->held_since_ms =
        poller->open_count > 0 ? dm8_datetime_to_utc(stream->zone, poller->open[0].since) : 0;
    p->unarchived_ms = u->count > 0 ? stream->polled_ms - u->flushes[0].seen_ms + 1 : 0;
    if (result == DM8_POLL_BEHIND)
        return;
    p->read_until_ms = u->count > 0 ? u->flushes[0].after_ms : stream->polled_ms;
    p->before_first_change = false;
}

static bool on_commit(void *arg, const struct dm8_commit *commit, struct error *err)
{
    struct dm8_stream *stream = arg;
    if (!dm8_emit_txn(stream->emit, commit, err))
        return false;
    stream->context->stats->before_first_change = false;
    dm8_table_reader_committed(stream->table_reader, commit);
    return snapshot_step(stream->context->snapshot, stream->table_reader) != SNAPSHOT_REFUSED ||
           error_retry(err, "interrupted");
}

/* For dm8_poll.accept_bare. Sets a fatal error, unless canalctl resume --skip has allowed this
 * commit. */
static bool accept_bare(void *arg, const struct dm8_commit *commit, struct error *err)
{
    const struct dm8_stream *stream = arg;
    struct missing_rows poller = { 0 };
    char where[64];
    snprintf(where, sizeof where, "SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid);
    struct missing_change change = { { "", "" }, .unnamed = true, .despite_switches = true };
    if (!missing_rows_add(&poller, stream->context, change, err,
                          "a COMMIT has neither START nor rows, which may have been purged"))
        return false;
    if (missing_rows_enforce(&poller, stream->context, span_of(where), where, err))
        return true;
    dm8_commit_lacks_start(commit, err);
    error_fatal(err, err->code, "%s, nor is any row: it is empty, or they were all purged",
                err->cause);
    error_hint(err, "Put the older archive files back, or skip all such commits so far with "
                    "canalctl resume INSTANCE --skip, or with --resend to send the tables again.");
    return remedy_add_seek(err, NULL, "--scn %" PRIu64, commit->scn + 1);
}

/* How long to pause after a poll, given the pause before it. */
static int64_t next_pause(const struct dm8_stream *stream, enum dm8_poll_result result,
                          enum snapshot_status snapshot_status, int64_t pause_ms)
{
    if (result == DM8_POLL_BEHIND || snapshot_status == SNAPSHOT_AGAIN)
        return 0;
    pause_ms = result == DM8_POLL_IDLE && snapshot_status == SNAPSHOT_IDLE ? pause_ms * 2 : 0;
    if (pause_ms < SHORTEST_PAUSE_MS)
        pause_ms = SHORTEST_PAUSE_MS;
    return pause_ms < dm8_settings_of(stream->settings)->poll_ms
               ? pause_ms
               : dm8_settings_of(stream->settings)->poll_ms;
}

/* Returns false if the run was cancelled meanwhile. */
static bool pause_polling(const struct source_context *c, int64_t ms)
{
    c->stats->idle = ms > IDLE_PAUSE_MS;
    bool slept = cancel_sleep(c->cancel, ms);
    c->stats->idle = false;
    return slept;
}

/* ARCH_FLUSH_BUF_SIZE delays changes but loses none, so it is no reason not to read. */
static void warn_of_buffer(struct dm8_stream *stream)
{
    struct error why;
    bool buffered = dm8_unarchived_explain(&stream->session, &why);
    if (buffered && !stream->state->warned_of_buffer)
        log_failure(LOG_LEVEL_WARNING, stream->settings->name, "changes can be minutes late", &why);
    stream->state->warned_of_buffer = buffered;
}

static void poll_loop(struct dm8_stream *stream, struct error *err)
{
    const struct source_context *c = stream->context;
    struct dm8_poll *poller = &stream->poller;
    stream->emit = dm8_emit_new(c, stream->zone, stream->tables, &stream->session, &poller->at);
    stream->table_reader = dm8_table_reader_new(c, poller, stream->tables);
    poller->session = &stream->session;
    poller->spool = c->spool;
    poller->run_bytes = (uint64_t)dm8_settings_of(stream->settings)->window_bytes;
    poller->visit = on_commit;
    poller->accept_bare = accept_bare;
    poller->arg = stream;
    poller->stats = c->stats;
    warn_of_buffer(stream);
    c->stats->contact_ms = clock_wall_ms();
    c->stats->streaming = true;
    for (int64_t pause_ms = 0, checked_ms = clock_ms();;) {
        if (clock_ms() - checked_ms >= RECHECK_MS) {
            if (!dm8_preflight_settings(&stream->session, err))
                return;
            checked_ms = clock_ms();
        }
        int64_t polled_ms = clock_wall_ms();
        uint64_t flushed;
        if (!dm8_flushed_lsn(&stream->session, &flushed, err))
            return;
        enum dm8_poll_result result = dm8_poll_once(poller, err);
        if (result == DM8_POLL_FAILED || !track_unarchived(stream, flushed, polled_ms, err))
            return;
        dm8_rewind_prune(c, &stream->session, &poller->archives, &stream->oldest_lsn);
        if (!commit_position(stream))
            return;
        update_stats(stream, result);
        dm8_table_reader_polled(stream->table_reader, result, stream->state->unarchived.count == 0);
        enum snapshot_status snapshot_status = snapshot_step(c->snapshot, stream->table_reader);
        restore_timeout(stream, result);
        pause_ms = next_pause(stream, result, snapshot_status, pause_ms);
        if (snapshot_status == SNAPSHOT_REFUSED || !pause_polling(c, pause_ms))
            return;
    }
}

/* For canal.auto.reset.latest.pos.mode, which allows the instance to skip what has been purged. err
 * says what that is, and is replaced by a transient error. */
static void skip_to_end(struct dm8_stream *stream, struct error *err)
{
    struct error gap = *err;
    position_text(stream);
    dm8_schema_reset(stream->tables, buf_text(&stream->position));
    dm8_position_free(&stream->poller.at);
    if (!start_at_end(stream, err))
        return;
    if (stream->context->snapshot)
        snapshot_restart(stream->context->snapshot);
    struct emitter *em = stream->context->emitter;
    note_add(emitter_notes(em), NOTE_START, span_of(""));
    if (!emitter_commit(em, position_text(stream)) && !emitter_was_stopped(em))
        return;
    stream->context->stats->skips++;
    error_retry(err,
                "skipped to the end of the redo archive because "
                "canal.auto.reset.latest.pos.mode is set: %s",
                gap.cause);
}

void dm8_stream_run(const struct source_context *context, struct dm8_stream_state *state,
                    const char *position, struct error *err)
{
    struct dm8_stream stream = { .context = context,
                                 .settings = context->settings,
                                 .state = state };
    context->stats->before_first_change = true;
    error_retry(err, "interrupted");
    if (prepare_run(&stream, position, err)) {
        if (dm8_column_filter_start(context, &stream.session, stream.tables, &stream.poller.at,
                                    err) &&
            source_commit_column_filter(context))
            poll_loop(&stream, err);
        if (stream.settings->auto_reset && error_has_code(err, "position-purged") &&
            emitter_unfinished(context->emitter).size == 0)
            skip_to_end(&stream, err);
    }
    if (emitter_was_stopped(context->emitter))
        error_retry(err, "interrupted");
    if (odbc_conn_timed_out(stream.session.conn))
        raise_timeout(&stream, err);
    context->stats->unarchived_ms = 0;
    dm8_table_reader_ops.close(stream.table_reader);
    dm8_emit_free(stream.emit);
    dm8_schema_free(stream.tables);
    dm8_poll_free(&stream.poller);
    dm8_session_close(&stream.session);
    if (stream.zone)
        timezone_free(stream.zone);
    buf_free(&stream.position);
}
