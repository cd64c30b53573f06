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
    /* Only a new connection gives back the buffer that such an event made grow. */
    HUGE_EVENT_BYTES = 8 << 20,
    HUGE_EVENT_KEPT_MS = 10 * 1000, /* on a source that is never quiet */
    EVENTS_PER_REPORT = 256,
    IDLE_CHECK_MS = 30 * 1000,
    BRISK_KEPT_MS = 60 * 1000, /* after a snapshot, in case another follows */
};

struct stream {
    const struct mysql_stream_setup *setup;
    const struct source_context *context;
    struct mysql_position *at;
    struct mysql_decoder *decoder;
    struct mysql_emit *courier;
    struct mysql_drift *drift; /* these three are NULL without a scanner */
    struct mysql_fk_drift *key_drift;
    struct mysql_read_back *generated;
    struct mysql_prefilter *prefilter;
    struct binlog_txn transaction;
    struct binlog_walk_event seen;
    uint64_t reported_bytes;
    unsigned unreported;
    bool rotated;          /* the server has closed the last file, and gone on to the next */
    int64_t huge_ms;       /* when the last huge event came; 0 if none has */
    bool fast_heartbeat;   /* see dump_start */
    bool needs_all;        /* need_all_gtids has been called */
    int64_t waited_ms;     /* when a snapshot last waited */
    int64_t idle_check_ms; /* when mysql_continuity_check_idle is next due */
};

static void report(struct stream *s, int64_t read_until_ms)
{
    struct source_stats *progress = s->context->progress;
    progress->received_bytes += s->seen.dump->received_bytes - s->reported_bytes;
    progress->contact_ms = clock_wall_ms();
    if (read_until_ms > 0)
        progress->read_until_ms = read_until_ms;
    s->reported_bytes = s->seen.dump->received_bytes;
    s->unreported = 0;
}

static bool commit(struct stream *s, bool concluded)
{
    struct mysql_position *at = s->at;
    if (!mysql_position_move(at, s->seen.dump, concluded))
        return true;
    mysql_emit_apply_overrides(s->courier, &at->pos);
    return emitter_commit(s->context->emitter, mysql_position_text(at));
}

/* For the transaction in hand. DDL that a switch keeps from consumers still shapes their rows. On
 * MariaDB what is not needed may be read again, and the history must not get any DDL twice. */
static bool affects_consumers(const struct stream *s)
{
    const struct source_context *c = s->context;
    bool needs_ddl = c->settings->filter.query_ddl || s->setup->server->mariadb;
    return emitter_has_sent(c->emitter) || (needs_ddl && history_pending(c->history));
}

static bool conclude(struct stream *s, struct error *err)
{
    struct binlog_txn *t = &s->transaction;
    struct mysql_xa *prepared = s->setup->prepared;
    enum binlog_txn_status status = t->status;
    if (s->key_drift && !mysql_fk_drift_check(s->key_drift, err))
        return false;
    s->at->time = s->seen.event.header.timestamp;
    bool wanted = mysql_position_add_read(s->at, &t->gtid);
    s->setup->passage->transactions++;
    if (status == BINLOG_STATUS_PREPARED)
        mysql_recent_commits_prepare_xa(s->setup->passage, buf_span(&t->xid));
    if (status == BINLOG_STATUS_XA_COMMIT)
        mysql_recent_commits_commit_xa(s->setup->passage, buf_span(&t->xid));
    bool with_gtids = s->at->gtids && mysql_settings_of(s->context->settings)->gtid_on;
    mysql_emit_set_gtid(s->courier, t,
                        with_gtids ? mysql_gtids_text(s->at->gtids) : (struct span){ 0 });
    if (status == BINLOG_STATUS_PREPARED) {
        mysql_position_add_prepared(s->at, buf_span(&t->xid), t->start.file);
        mysql_xa_keep(prepared, s->context, t, s->at->time);
    }
    if (status == BINLOG_STATUS_XA_COMMIT && wanted) {
        const struct binlog_txn *held =
            mysql_xa_find(prepared, s->context, s->setup->server, s->setup->conn_params, t, err);
        if (!held)
            return error_prefix(err, "at %s:%" PRIu64 "-%" PRIu64, t->start.file, t->start.offset,
                                s->seen.dump->pos.offset);
        if (!mysql_emit_txn(s->courier, held, err))
            return false;
    }
    if ((status == BINLOG_STATUS_COMMITTED || status == BINLOG_STATUS_XA_COMMIT) &&
        !(wanted ? mysql_emit_txn : mysql_apply_ddl)(s->courier, t, err))
        return false;
    if (status == BINLOG_STATUS_XA_COMMIT || status == BINLOG_STATUS_XA_ROLLBACK)
        mysql_position_drop_prepared(s->at, buf_span(&t->xid));
    if (affects_consumers(s))
        mysql_position_add_needed(s->at, &t->gtid);
    if (!commit(s, true))
        return false;
    if (status == BINLOG_STATUS_XA_COMMIT || status == BINLOG_STATUS_XA_ROLLBACK)
        mysql_xa_forget(prepared, s->context, buf_span(&t->xid));
    txn_buffer_truncate(t->buffer, 0);
    return true;
}

static bool tick(struct stream *s, struct error *err)
{
    if (s->drift) {
        mysql_drift_trim(s->drift);
        mysql_read_back_trim(s->generated);
    }
    return s->setup->tick(s->setup->arg, err);
}

/* For a stop that nothing in canald's settings can mend. Returns false. */
static bool hint_seek_past_transaction(const struct stream *s, struct error *err)
{
    static const char *const codes[] = { "source-incident", "event-unknown", "event-malformed",
                                         "savepoint-unknown", "xa-missing" };
    const struct binlog_pos *end = &s->seen.dump->pos;
    const char *name = s->context->settings->name;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (!error_has_code(err, codes[i]))
            continue;
        if (s->seen.step.last)
            return remedy_add_seek(err, name, "--offset %s:%" PRIu64, end->file, end->offset);
        return remedy_add_seek(err, name, "--offset %s:END_OF_THE_TRANSACTION", end->file);
    }
    return false;
}

static bool take_member(struct stream *s, struct error *err)
{
    const struct binlog_header *header = &s->seen.event.header;
    if (!mysql_prefilter_add(s->prefilter, &s->transaction, &s->seen, err))
        return error_prefix(err, "at %s:%" PRIu64, s->seen.dump->pos.file, header->offset);
    if (header->type == BINLOG_TABLE_MAP && s->key_drift)
        mysql_fk_drift_note_map(s->key_drift, s->seen.event.body);
    bool last = s->seen.step.last, new_second = last && header->timestamp != s->at->time;
    if (new_second || ++s->unreported == EVENTS_PER_REPORT)
        report(s, new_second ? (int64_t)header->timestamp * 1000 : 0);
    return !last || (conclude(s, err) && (!new_second || tick(s, err)));
}

static bool is_heartbeat(const struct binlog_event *event)
{
    return event->header.type == BINLOG_HEARTBEAT || event->header.type == BINLOG_HEARTBEAT_V2;
}

/* A file that no rotate event leads to may be that of a restarted server. */
static void follow_files(struct stream *s)
{
    const struct binlog_header *header = &s->seen.event.header;
    const struct binlog_dump_state *dump = s->seen.dump;
    s->rotated |= header->type == BINLOG_ROTATE && !(header->flags & BINLOG_FLAG_ARTIFICIAL);
    if (header->type != BINLOG_FORMAT)
        return;
    mysql_emit_enter_file(s->courier, &s->seen.event);
    if (s->drift && !mysql_drift_enter_file(s->drift, dump->pos.file, dump->created, s->rotated)) {
        mysql_decoder_forget_ids(s->decoder);
        mysql_fk_drift_forget_ids(s->key_drift);
    }
    s->rotated = false;
}

static bool check_idle(struct stream *s, struct error *err)
{
    if (s->fast_heartbeat || clock_ms() < s->idle_check_ms)
        return true;
    s->idle_check_ms = clock_ms() + IDLE_CHECK_MS;
    return mysql_continuity_check_idle(s->setup->conn_params, s->at, err);
}

static bool take_between(struct stream *s, struct error *err)
{
    follow_files(s);
    report(s, is_heartbeat(&s->seen.event) ? clock_wall_ms() : 0);
    if (s->seen.event.header.type == BINLOG_FORMAT &&
        !mysql_continuity_check_next_file(s->setup->conn_params, s->at, s->seen.dump, err))
        return false;
    if (is_heartbeat(&s->seen.event) && !check_idle(s, err))
        return false;
    return s->seen.dump->created == 0 || (commit(s, false) && tick(s, err));
}

/* Whether to connect again now, for the sake of memory. Beyond 4 GiB that would read the file from
 * its head, and the next file is near. */
static bool wants_new_link(struct stream *s, const struct binlog_boundary *group)
{
    if (s->seen.event.header.size > HUGE_EVENT_BYTES)
        s->huge_ms = clock_ms();
    if (group->open || s->seen.dump->largest_event <= HUGE_EVENT_BYTES ||
        s->seen.dump->pos.offset > UINT32_MAX)
        return false;
    return is_heartbeat(&s->seen.event) ||
           (s->huge_ms != 0 && clock_ms() - s->huge_ms > HUGE_EVENT_KEPT_MS);
}

/* A snapshot's rows may show any transaction so far, also one that gave no entry. */
static bool need_all_gtids(struct stream *s)
{
    s->needs_all = true;
    if (!s->at->needed)
        return true;
    mysql_gtids_add_all(s->at->needed, s->at->gtids);
    return emitter_commit(s->context->emitter, mysql_position_text(s->at));
}

/* While the log stands still, chunk follows chunk. */
static enum snapshot_status serve_snapshots(struct stream *s, struct error *err)
{
    if (!snapshot_busy(s->context->snapshot))
        return SNAPSHOT_IDLE;
    if (!s->needs_all && !need_all_gtids(s))
        return SNAPSHOT_REFUSED;
    enum snapshot_status pace;
    while ((pace = snapshot_step(s->context->snapshot, s->setup->scanner)) == SNAPSHOT_AGAIN) {
        report(s, clock_wall_ms());
        if (cancel_requested(s->context->cancel) || !s->setup->tick(s->setup->arg, err))
            return SNAPSHOT_REFUSED;
    }
    return pace;
}

/* Only an event ends the wait for one, so a snapshot that waits needs frequent heartbeats. Their
 * period is set when the link is made. */
static bool wants_other_heartbeat(struct stream *s, enum snapshot_status pace)
{
    if (!s->fast_heartbeat)
        return pace == SNAPSHOT_WAITING;
    if (pace == SNAPSHOT_WAITING)
        s->waited_ms = clock_ms();
    return is_heartbeat(&s->seen.event) && clock_ms() - s->waited_ms > BRISK_KEPT_MS;
}

static bool next_event(struct stream *s, struct binlog_dump *dump,
                       const struct binlog_boundary *group, struct error *err)
{
    atomic_bool *idle = &s->context->progress->idle;
    atomic_store_explicit(idle, !group->open && !s->fast_heartbeat, memory_order_relaxed);
    bool read = !cancel_requested(s->context->cancel) &&
                binlog_dump_next(dump, &s->seen.event, err) == BINLOG_DUMP_EVENT;
    atomic_store_explicit(idle, false, memory_order_relaxed);
    if (!read && !err->transient) {
        mysql_emit_name_table(s->courier, &s->seen.event, err);
        mysql_prefilter_name_table(s->prefilter, err);
    }
    /* What looks like a missing file may be a log that was reset to a higher number. */
    struct error reset;
    if (!read && error_has_code(err, "position-missing") &&
        !mysql_continuity_check_idle(s->setup->conn_params, s->at, &reset))
        *err = reset;
    return read;
}

static bool read_events(struct stream *s, struct binlog_dump *dump, struct error *err)
{
    const char *name = s->context->settings->name;
    struct binlog_boundary group = { 0 };
    while (next_event(s, dump, &group, err)) {
        if (!s->context->progress->streaming) {
            log_info(name, "reading %s:%" PRId64 " from %s", s->setup->conn_params->endpoint->host,
                     s->setup->conn_params->endpoint->port, mysql_position_describe(s->at));
            s->context->progress->streaming = true;
        }
        binlog_boundary_step(&group, &s->seen.event, &s->seen.step);
        if (s->seen.step.incomplete)
            log_warning(name, "the transaction at %s:%" PRIu64 " has no end, so it never committed",
                        s->transaction.start.file, s->transaction.start.offset);
        if (s->seen.step.in_txn && !take_member(s, err))
            return hint_seek_past_transaction(s, err);
        if (!s->seen.step.in_txn && !group.open && !take_between(s, err))
            return false;
        if (wants_new_link(s, &group))
            return true;
        if (group.open || s->seen.dump->created == 0)
            continue;
        enum snapshot_status pace = serve_snapshots(s, err);
        if (pace == SNAPSHOT_REFUSED || wants_other_heartbeat(s, pace))
            return pace != SNAPSHOT_REFUSED;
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
    bool good = mysql_read_back_begin(s->generated, t, r, columns, err);
    mysql_drift_idle(s->drift);
    return good;
}

/* Lets the decoder ask the server for what the log does not say. */
static void hook_decoder(struct stream *s)
{
    const struct mysql_stream_setup *setup = s->setup;
    struct mysql_drift_setup drift = { s->context, setup->conn_params, setup->server, &s->at->pos,
                                       &s->seen.dump->pos };
    s->drift = mysql_drift_new(&drift);
    s->key_drift = mysql_fk_drift_new(&drift, s->drift);
    s->generated = mysql_read_back_new(&drift, s->drift, setup->passage);
    mysql_decoder_set_hooks(s->decoder,
                            &(struct mysql_decoder_hooks){ check_table, begin_read_back, s });
}

bool mysql_stream_run(const struct mysql_stream_setup *setup, struct mysql_position *at,
                      struct error *err)
{
    struct stream s = { .setup = setup, .context = setup->context, .at = at };
    s.fast_heartbeat = snapshot_busy(s.context->snapshot);
    s.waited_ms = clock_ms();
    struct binlog_dump_start start = { .pos = at->by_gtid ? NULL : &at->pos,
                                       .gtids = mysql_position_read_set(at),
                                       .replica_id = setup->replica_id,
                                       .fast_heartbeat = s.fast_heartbeat };
    s.decoder = mysql_decoder_new(s.context, setup->server, err);
    s.courier =
        s.decoder ? mysql_emit_new(s.context, setup->server, setup->conn_params, s.decoder) : NULL;
    struct binlog_dump *dump = s.courier ? binlog_dump_open(setup->conn_params, &start, err) : NULL;
    bool again = false;
    if (dump) {
        s.seen.dump = binlog_dump_state(dump);
        if (setup->scanner)
            hook_decoder(&s);
        s.prefilter = mysql_prefilter_new(s.context, setup->server);
        mysql_xa_forget_search(setup->prepared);
        binlog_txn_init(&s.transaction, s.context->spool);
        if (at->pos.file[0])
            mysql_emit_apply_overrides(s.courier, &at->pos);
        again = read_events(&s, dump, err);
        binlog_txn_clear(&s.transaction);
        mysql_prefilter_free(s.prefilter);
    }
    mysql_read_back_free(s.generated);
    mysql_fk_drift_free(s.key_drift);
    mysql_drift_free(s.drift);
    binlog_dump_close(dump);
    mysql_emit_free(s.courier);
    mysql_decoder_free(s.decoder);
    return again;
}
