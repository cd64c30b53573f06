/* The main loop of the MySQL source. A row takes this path, all on the reader thread:
 *
 *     binlog/dump.c      receives an event and verifies its checksum
 *     binlog/boundary.c  tells whether the event begins, continues or ends a transaction
 *     prefilter.c        drops the rows of excluded tables from a large transaction
 *     transaction.c      buffers the events until the transaction ends
 *     emit.c             turns a committed transaction into entries, with row/decoder.c
 *     source/emitter.c   encodes the entries into the ring
 *
 * Start at read_events(). The position advances only between transactions, and only once their
 * entries are in the ring, so a restart may repeat rows but cannot skip one. Snapshots run between
 * transactions too, which puts their rows in order with the changes. */
#include "source/mysql/stream.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "snapshot/snapshot.h"
#include "source/mysql/catalog/foreign_key_drift.h"
#include "source/mysql/continuity.h"
#include "source/mysql/emit.h"
#include "source/mysql/prefilter.h"
#include "source/mysql/select/read_back.h"
#include "source/mysql/settings.h"
#include "source/remedy.h"

enum {
    /* Over TLS the client library keeps a buffer as large as the largest event, and only a new
     * connection frees it. See must_reconnect_for_memory(). */
    HUGE_EVENT_BYTES = 8 << 20,
    /* The wait before reconnecting to a source that is never idle. */
    HUGE_EVENT_KEPT_MS = 10 * 1000,
    EVENTS_PER_REPORT = 256,
    IDLE_CHECK_MS = 30 * 1000,
    FAST_HEARTBEAT_KEPT_MS = 60 * 1000, /* after a snapshot, in case another follows */
};

struct stream {
    const struct mysql_stream_setup *setup;
    const struct source_context *context;
    struct mysql_position *position;
    struct mysql_decoder *decoder;
    struct mysql_emit *emit;
    struct mysql_drift *drift; /* drift, key_drift and read_back are NULL without a table_reader */
    struct mysql_fk_drift *key_drift;
    struct mysql_read_back *read_back;
    struct mysql_prefilter *prefilter;

    struct binlog_txn txn;            /* the transaction being buffered */
    struct binlog_walk_event current; /* the event being handled */

    uint64_t reported_bytes; /* how much of the dump's received_bytes is in the statistics */
    unsigned unreported_events;
    bool rotated;               /* the server closed the last file with a rotate event */
    int64_t huge_event_ms;      /* when the last huge event came; 0 if none has */
    bool fast_heartbeat;        /* as in struct binlog_dump_start */
    bool all_gtids_needed;      /* need_all_gtids() has been called */
    int64_t snapshot_waited_ms; /* when a snapshot last waited for the binlog */
    int64_t idle_check_ms;      /* when check_idle() is next due */
};

/* Updates the source's statistics. read_until_ms is the point in time up to which the binlog has
 * been read, or 0 to leave that as it is. */
static void report_progress(struct stream *s, int64_t read_until_ms)
{
    struct source_stats *progress = s->context->stats;
    progress->received_bytes += s->current.dump->received_bytes - s->reported_bytes;
    progress->contact_ms = clock_wall_ms();
    if (read_until_ms > 0)
        progress->read_until_ms = read_until_ms;
    s->reported_bytes = s->current.dump->received_bytes;
    s->unreported_events = 0;
}

/* Moves the position to the end of the current event, and gives it to the emitter as a checkpoint.
 * after_txn says that the event ended a transaction. Returns false if the emitter refuses. */
static bool commit_position(struct stream *s, bool after_txn)
{
    if (!mysql_position_move(s->position, s->current.dump, after_txn))
        return true;
    mysql_emit_apply_overrides(s->emit, &s->position->pos);
    return emitter_commit(s->context->emitter, mysql_position_text(s->position));
}

/* Whether a server that the instance fails over to must have the transaction just ended. It must if
 * the transaction gave an entry. DDL without an entry counts in two cases: when filter.query.ddl
 * withholds it, since it still shapes later rows; and on MariaDB, where a transaction that is not
 * needed may be read again, and the history must not get any DDL twice. */
static bool affects_consumers(const struct stream *s)
{
    const struct source_context *c = s->context;
    bool needs_ddl = c->settings->filter.query_ddl || s->setup->server->mariadb;
    return emitter_has_sent(c->emitter) || (needs_ddl && history_pending(c->history));
}

/* With deliver false the transaction is in the start's GTID set, and only its DDL is of use. */
static bool emit_txn(struct stream *s, bool deliver, struct error *err)
{
    if (deliver)
        return mysql_emit_txn(s->emit, &s->txn, err);
    return mysql_apply_ddl(s->emit, &s->txn, err);
}

/* Moves the position past s->txn, and frees its events. Returns false if the emitter refuses. */
static bool advance_past_txn(struct stream *s)
{
    if (affects_consumers(s))
        mysql_position_add_needed(s->position, &s->txn.gtid);
    if (!commit_position(s, true))
        return false;
    txn_buffer_truncate(s->txn.buffer, 0);
    return true;
}

/* For XA PREPARE: sets the events aside until an XA COMMIT or XA ROLLBACK decides them. */
static bool prepare_xa(struct stream *s)
{
    struct span xid = buf_span(&s->txn.xid);
    mysql_recent_commits_prepare_xa(s->setup->recent_commits, xid);
    mysql_position_add_prepared(s->position, xid, s->txn.start.file);
    mysql_xa_keep(s->setup->xa, s->context, &s->txn, s->position->time);
    return advance_past_txn(s);
}

/* For XA ROLLBACK, and the end of XA COMMIT: discards the prepared transaction. */
static bool end_xa(struct stream *s)
{
    struct span xid = buf_span(&s->txn.xid);
    mysql_position_drop_prepared(s->position, xid);
    bool advanced = advance_past_txn(s);
    struct span committed = emitter_position(s->context->emitter);
    if (span_equal(committed, mysql_position_text(s->position))) /* it may be, even if refused */
        mysql_xa_remove(s->setup->xa, s->context, xid);
    return advanced;
}

/* For XA COMMIT: emits the prepared transaction, and then the statement itself. */
static bool commit_xa(struct stream *s, bool deliver, struct error *err)
{
    const struct mysql_stream_setup *setup = s->setup;
    const struct binlog_txn *commit = &s->txn;
    mysql_recent_commits_commit_xa(setup->recent_commits, buf_span(&commit->xid));
    if (deliver) {
        const struct binlog_txn *prepared =
            mysql_xa_find(setup->xa, s->context, setup->server, setup->conn_params, commit, err);
        if (!prepared)
            return error_prefix(err, "at %s:%" PRIu64 "-%" PRIu64, commit->start.file,
                                commit->start.offset, s->current.dump->pos.offset);
        if (!mysql_emit_txn(s->emit, prepared, err))
            return false;
    }
    return emit_txn(s, deliver, err) && end_xa(s);
}

/* Acts on s->txn, whose last event has just been added. One that was rolled back has no rows left
 * by now, and is handled as committed. */
static bool finish_txn(struct stream *s, struct error *err)
{
    struct mysql_position *position = s->position;
    if (s->key_drift && !mysql_fk_drift_check(s->key_drift, err))
        return false;
    position->time = s->current.event.header.timestamp;
    bool deliver = mysql_position_add_read(position, &s->txn.gtid);
    s->setup->recent_commits->transactions++;

    struct span gtids = { 0 };
    if (position->gtids && mysql_settings_of(s->context->settings)->gtid_on)
        gtids = mysql_gtids_text(position->gtids);
    mysql_emit_set_gtid(s->emit, &s->txn, gtids);

    switch (s->txn.status) {
    case BINLOG_STATUS_PREPARED:
        return prepare_xa(s);
    case BINLOG_STATUS_XA_COMMIT:
        return commit_xa(s, deliver, err);
    case BINLOG_STATUS_XA_ROLLBACK:
        return end_xa(s);
    case BINLOG_STATUS_COMMITTED:
        break;
    }
    return emit_txn(s, deliver, err) && advance_past_txn(s);
}

/* Periodic work between transactions. Returns false to end the stream. */
static bool tick(struct stream *s, struct error *err)
{
    if (s->drift) {
        mysql_drift_trim(s->drift);
        mysql_read_back_trim(s->read_back);
    }
    return s->setup->tick(s->setup->arg, err);
}

/* If err is a fatal error that no setting can fix, adds to its remedy the seek that skips the
 * transaction. Returns false. */
static bool hint_seek_past_transaction(const struct stream *s, struct error *err)
{
    static const char *const codes[] = { "source-incident", "event-unknown", "event-malformed",
                                         "savepoint-unknown", "xa-missing" };
    const struct binlog_pos *end = &s->current.dump->pos;
    const char *name = s->context->settings->name;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (!error_has_code(err, codes[i]))
            continue;
        if (s->current.step.last)
            return remedy_add_seek(err, name, "--offset %s:%" PRIu64, end->file, end->offset);
        return remedy_add_seek(err, name, "--offset %s:END_OF_THE_TRANSACTION", end->file);
    }
    return false;
}

/* Buffers an event of a transaction, and finishes the transaction at its last event. */
static bool on_txn_event(struct stream *s, struct error *err)
{
    const struct binlog_header *header = &s->current.event.header;
    if (!mysql_prefilter_add(s->prefilter, &s->txn, &s->current, err))
        return error_prefix(err, "at %s:%" PRIu64, s->current.dump->pos.file, header->offset);
    if (header->type == BINLOG_TABLE_MAP && s->key_drift)
        mysql_fk_drift_on_table_map(s->key_drift, s->current.event.body);

    /* Periodic work goes by the events' timestamps, which saves reading the clock for each. */
    bool last = s->current.step.last;
    bool new_second = last && header->timestamp != s->position->time;
    if (new_second)
        report_progress(s, (int64_t)header->timestamp * 1000);
    else if (++s->unreported_events == EVENTS_PER_REPORT)
        report_progress(s, 0);

    if (!last)
        return true;
    if (!finish_txn(s, err))
        return false;
    return !new_second || tick(s, err);
}

static bool is_heartbeat(const struct binlog_event *event)
{
    return event->header.type == BINLOG_HEARTBEAT || event->header.type == BINLOG_HEARTBEAT_V2;
}

/* Each binlog file opens with a format event. If no rotate event led to the file, the server may
 * have restarted, and its table ids may then stand for other tables. */
static void note_file_change(struct stream *s)
{
    const struct binlog_header *header = &s->current.event.header;
    const struct binlog_dump_state *dump = s->current.dump;
    s->rotated |= header->type == BINLOG_ROTATE && !(header->flags & BINLOG_FLAG_ARTIFICIAL);
    if (header->type != BINLOG_FORMAT)
        return;
    mysql_emit_enter_file(s->emit, &s->current.event);
    if (s->drift && !mysql_drift_enter_file(s->drift, dump->pos.file, dump->created, s->rotated)) {
        mysql_decoder_reset_ids(s->decoder);
        mysql_fk_drift_clear_ids(s->key_drift);
    }
    s->rotated = false;
}

/* Now and then, checks that heartbeats mean an idle server, and not a binlog that was reset. */
static bool check_idle(struct stream *s, struct error *err)
{
    if (s->fast_heartbeat || clock_ms() < s->idle_check_ms)
        return true;
    s->idle_check_ms = clock_ms() + IDLE_CHECK_MS;
    return mysql_continuity_check_idle(s->setup->conn_params, s->position, err);
}

/* Handles an event between two transactions: a heartbeat, or one that opens or closes a file. */
static bool on_other_event(struct stream *s, struct error *err)
{
    const struct binlog_dump_state *dump = s->current.dump;
    bool heartbeat = is_heartbeat(&s->current.event);
    note_file_change(s);
    report_progress(s, heartbeat ? clock_wall_ms() : 0);
    if (s->current.event.header.type == BINLOG_FORMAT &&
        !mysql_continuity_check_next_file(s->setup->conn_params, s->position, dump, err))
        return false;
    if (heartbeat && !check_idle(s, err))
        return false;
    if (dump->created == 0)
        return true; /* a position in this file needs the time from its format event */
    return commit_position(s, false) && tick(s, err);
}

/* Whether to reconnect now, to free the buffer that a huge event left. Not beyond 4 GiB into a
 * file: the new dump would have to read the file from its start, and the next file is near
 * anyway. */
static bool must_reconnect_for_memory(struct stream *s, const struct binlog_boundary *boundary)
{
    if (s->current.event.header.size > HUGE_EVENT_BYTES)
        s->huge_event_ms = clock_ms();
    if (boundary->open || s->current.dump->largest_event <= HUGE_EVENT_BYTES ||
        s->current.dump->pos.offset > UINT32_MAX)
        return false;
    return is_heartbeat(&s->current.event) ||
           (s->huge_event_ms != 0 && clock_ms() - s->huge_event_ms > HUGE_EVENT_KEPT_MS);
}

/* A snapshot's rows may reflect any transaction so far, also one that gave no entry, so a server
 * that the instance fails over to needs them all. Returns false if the emitter refuses. */
static bool need_all_gtids(struct stream *s)
{
    s->all_gtids_needed = true;
    if (!s->position->needed)
        return true;
    mysql_gtids_add_all(s->position->needed, s->position->gtids);
    return emitter_commit(s->context->emitter, mysql_position_text(s->position));
}

/* Lets the snapshots advance. While the binlog has no new event, one chunk follows another. */
static enum snapshot_status serve_snapshots(struct stream *s, struct error *err)
{
    if (!snapshot_busy(s->context->snapshot))
        return SNAPSHOT_IDLE;
    if (!s->all_gtids_needed && !need_all_gtids(s))
        return SNAPSHOT_REFUSED;
    enum snapshot_status status;
    while ((status = snapshot_step(s->context->snapshot, s->setup->table_reader)) ==
           SNAPSHOT_AGAIN) {
        report_progress(s, clock_wall_ms());
        if (cancel_requested(s->context->cancel) || !s->setup->tick(s->setup->arg, err))
            return SNAPSHOT_REFUSED;
    }
    return status;
}

/* Whether to reconnect with the other heartbeat period, which is fixed for a connection.
 * binlog_dump_next() blocks until an event comes, so a waiting snapshot needs fast heartbeats. */
static bool must_change_heartbeat(struct stream *s, enum snapshot_status status)
{
    if (!s->fast_heartbeat)
        return status == SNAPSHOT_WAITING;
    if (status == SNAPSHOT_WAITING)
        s->snapshot_waited_ms = clock_ms();
    return is_heartbeat(&s->current.event) &&
           clock_ms() - s->snapshot_waited_ms > FAST_HEARTBEAT_KEPT_MS;
}

/* Waits for the next event, and puts it in s->current. Returns false on an error or
 * cancellation. */
static bool next_event(struct stream *s, struct binlog_dump *dump,
                       const struct binlog_boundary *boundary, struct error *err)
{
    atomic_bool *idle = &s->context->stats->idle;
    atomic_store_explicit(idle, !boundary->open && !s->fast_heartbeat, memory_order_relaxed);
    bool read = !cancel_requested(s->context->cancel) &&
                binlog_dump_next(dump, &s->current.event, err) == BINLOG_DUMP_EVENT;
    atomic_store_explicit(idle, false, memory_order_relaxed);
    if (read)
        return true;

    if (!err->transient) {
        mysql_emit_add_table_to_error(s->emit, &s->current.event, err);
        mysql_prefilter_add_table_to_error(s->prefilter, err);
    }
    /* What looks like a missing file may be a binlog that was reset to a higher file number. */
    struct error reset;
    if (error_has_code(err, "position-missing") &&
        !mysql_continuity_check_idle(s->setup->conn_params, s->position, &reset))
        *err = reset;
    return false;
}

/* Returns as mysql_stream_run() does. */
static bool read_events(struct stream *s, struct binlog_dump *dump, struct error *err)
{
    const char *name = s->context->settings->name;
    struct binlog_boundary boundary = { 0 };
    while (next_event(s, dump, &boundary, err)) {
        if (!s->context->stats->streaming) {
            log_info(name, "reading %s:%" PRId64 " from %s", s->setup->conn_params->endpoint->host,
                     s->setup->conn_params->endpoint->port, mysql_position_describe(s->position));
            s->context->stats->streaming = true;
        }
        binlog_boundary_step(&boundary, &s->current.event, &s->current.step);
        if (s->current.step.incomplete)
            log_warning(name, "the transaction at %s:%" PRIu64 " has no end, so it never committed",
                        s->txn.start.file, s->txn.start.offset);
        if (s->current.step.in_txn) {
            if (!on_txn_event(s, err))
                return hint_seek_past_transaction(s, err);
        } else if (!boundary.open && !on_other_event(s, err)) {
            return false;
        }

        if (must_reconnect_for_memory(s, &boundary))
            return true;
        if (boundary.open || s->current.dump->created == 0)
            continue;
        enum snapshot_status status = serve_snapshots(s, err);
        if (status == SNAPSHOT_REFUSED)
            return false;
        if (must_change_heartbeat(s, status))
            return true;
    }
    return false;
}

static bool check_table(void *stream, const struct mysql_cached_table *t, uint64_t id,
                        const struct entry_origin *row, struct error *err)
{
    struct stream *s = stream;
    bool good = mysql_drift_check_table(s->drift, t, id, row, err);
    mysql_drift_idle(s->drift);
    return good;
}

static bool begin_read_back(void *stream, const struct mysql_cached_table *t, struct read_back **r,
                            struct read_back_columns *columns, struct error *err)
{
    struct stream *s = stream;
    bool good = mysql_read_back_begin(s->read_back, t, r, columns, err);
    mysql_drift_idle(s->drift);
    return good;
}

/* Lets the decoder ask the server for what the binlog does not say: whether unlogged DDL has
 * changed a table, and the values of generated columns that a row lacks. */
static void set_decoder_hooks(struct stream *s)
{
    const struct mysql_stream_setup *setup = s->setup;
    struct mysql_drift_setup drift = { s->context, setup->conn_params, setup->server,
                                       &s->position->pos, &s->current.dump->pos };
    s->drift = mysql_drift_new(&drift);
    s->key_drift = mysql_fk_drift_new(&drift, s->drift);
    s->read_back = mysql_read_back_new(&drift, s->drift, setup->recent_commits);
    mysql_decoder_set_hooks(s->decoder,
                            &(struct mysql_decoder_hooks){ check_table, begin_read_back, s });
}

bool mysql_stream_run(const struct mysql_stream_setup *setup, struct mysql_position *position,
                      struct error *err)
{
    struct stream s = { .setup = setup, .context = setup->context, .position = position };
    s.fast_heartbeat = snapshot_busy(s.context->snapshot);
    s.snapshot_waited_ms = clock_ms();
    struct binlog_dump_start start = { .pos = position->by_gtid ? NULL : &position->pos,
                                       .gtids = mysql_position_read_set(position),
                                       .replica_id = setup->replica_id,
                                       .fast_heartbeat = s.fast_heartbeat };
    s.decoder = mysql_decoder_new(s.context, setup->server, err);
    if (!s.decoder)
        return false;
    s.emit = mysql_emit_new(s.context, setup->server, setup->conn_params, s.decoder);
    struct binlog_dump *dump = binlog_dump_open(setup->conn_params, &start, err);
    bool reconnect = false;
    if (dump) {
        s.current.dump = binlog_dump_state(dump);
        if (setup->table_reader)
            set_decoder_hooks(&s);
        s.prefilter = mysql_prefilter_new(s.context, setup->server);
        mysql_xa_reset_search(setup->xa);
        binlog_txn_init(&s.txn, s.context->spool);
        if (position->pos.file[0])
            mysql_emit_apply_overrides(s.emit, &position->pos);
        reconnect = read_events(&s, dump, err);
        binlog_txn_clear(&s.txn);
        mysql_prefilter_free(s.prefilter);
    }
    mysql_read_back_free(s.read_back);
    mysql_fk_drift_free(s.key_drift);
    mysql_drift_free(s.drift);
    binlog_dump_close(dump);
    mysql_emit_free(s.emit);
    mysql_decoder_free(s.decoder);
    return reconnect;
}
