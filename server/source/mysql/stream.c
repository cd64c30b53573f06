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
    const struct stream_setup *setup;
    const struct source_context *context;
    struct position *at;
    struct decoder *decoder;
    struct courier *courier;
    struct drift *drift; /* these three are NULL without a scanner */
    struct key_drift *key_drift;
    struct generated *generated;
    struct prefilter *prefilter;
    struct transaction transaction;
    struct scan_event seen;
    uint64_t reported_bytes;
    unsigned unreported;
    bool rotated;          /* the server has closed the last file, and gone on to the next */
    int64_t huge_ms;       /* when the last huge event came; 0 if none has */
    bool brisk;            /* see dump_start */
    bool needs_all;        /* need_all_gtids has been called */
    int64_t waited_ms;     /* when a snapshot last waited */
    int64_t idle_check_ms; /* when continuity_check_idle is next due */
};

static void report(struct stream *s, int64_t read_until_ms)
{
    struct progress *progress = s->context->progress;
    progress->received_bytes += s->seen.dump->received_bytes - s->reported_bytes;
    progress->contact_ms = clock_wall_ms();
    if (read_until_ms > 0)
        progress->read_until_ms = read_until_ms;
    s->reported_bytes = s->seen.dump->received_bytes;
    s->unreported = 0;
}

static bool commit(struct stream *s, bool concluded)
{
    struct position *at = s->at;
    if (!position_move(at, s->seen.dump, concluded))
        return true;
    courier_obey(s->courier, &at->place);
    return sink_commit(s->context->sink, position_text(at));
}

/* For the transaction in hand. DDL that a switch keeps from consumers still shapes their rows. On
 * MariaDB what is not needed may be read again, and the history must not get any DDL twice. */
static bool affects_consumers(const struct stream *s)
{
    const struct source_context *c = s->context;
    bool needs_ddl = c->settings->filter.query_ddl || s->setup->server->mariadb;
    return sink_has_sent(c->sink) || (needs_ddl && history_pending(c->history));
}

static bool conclude(struct stream *s, struct error *err)
{
    struct transaction *t = &s->transaction;
    struct prepared *prepared = s->setup->prepared;
    enum outcome outcome = t->outcome;
    if (s->key_drift && !key_drift_check(s->key_drift, err))
        return false;
    s->at->time = s->seen.event.header.timestamp;
    bool wanted = position_pass(s->at, &t->gtid);
    s->setup->passage->transactions++;
    if (outcome == OUTCOME_PREPARED)
        passage_prepare_xa(s->setup->passage, buf_span(&t->xid));
    if (outcome == OUTCOME_XA_COMMIT)
        passage_commit_xa(s->setup->passage, buf_span(&t->xid));
    bool with_gtids = s->at->gtids && s->context->settings->gtid_on;
    courier_label(s->courier, t, with_gtids ? gtids_text(s->at->gtids) : (struct span){ 0 });
    if (outcome == OUTCOME_PREPARED) {
        position_add_prepared(s->at, buf_span(&t->xid), t->start.file);
        prepared_keep(prepared, s->context, t, s->at->time);
    }
    if (outcome == OUTCOME_XA_COMMIT && wanted) {
        const struct transaction *held =
            prepared_find(prepared, s->context, s->setup->server, s->setup->route, t, err);
        if (!held)
            return error_prefix(err, "at %s:%" PRIu64 "-%" PRIu64, t->start.file, t->start.offset,
                                s->seen.dump->place.offset);
        if (!courier_deliver(s->courier, held, err))
            return false;
    }
    if ((outcome == OUTCOME_COMMITTED || outcome == OUTCOME_XA_COMMIT) &&
        !(wanted ? courier_deliver : courier_follow)(s->courier, t, err))
        return false;
    if (outcome == OUTCOME_XA_COMMIT || outcome == OUTCOME_XA_ROLLBACK)
        position_drop_prepared(s->at, buf_span(&t->xid));
    if (affects_consumers(s))
        position_need(s->at, &t->gtid);
    if (!commit(s, true))
        return false;
    if (outcome == OUTCOME_XA_COMMIT || outcome == OUTCOME_XA_ROLLBACK)
        prepared_forget(prepared, s->context, buf_span(&t->xid));
    hold_truncate(t->hold, 0);
    return true;
}

static bool tick(struct stream *s, struct error *err)
{
    if (s->drift) {
        drift_trim(s->drift);
        generated_trim(s->generated);
    }
    return s->setup->tick(s->setup->arg, err);
}

/* For a stop that nothing in canald's settings can mend. Returns false. */
static bool hint_seek_past_transaction(const struct stream *s, struct error *err)
{
    static const char *const codes[] = { "source-incident", "event-unknown", "event-malformed",
                                         "savepoint-unknown", "xa-missing" };
    const struct log_place *end = &s->seen.dump->place;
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
    const struct log_header *header = &s->seen.event.header;
    if (!prefilter_add(s->prefilter, &s->transaction, &s->seen, err))
        return error_prefix(err, "at %s:%" PRIu64, s->seen.dump->place.file, header->offset);
    if (header->type == LOG_TABLE_MAP && s->key_drift)
        key_drift_note_map(s->key_drift, s->seen.event.body);
    bool last = s->seen.step.last, new_second = last && header->timestamp != s->at->time;
    if (new_second || ++s->unreported == EVENTS_PER_REPORT)
        report(s, new_second ? (int64_t)header->timestamp * 1000 : 0);
    return !last || (conclude(s, err) && (!new_second || tick(s, err)));
}

static bool is_heartbeat(const struct log_event *event)
{
    return event->header.type == LOG_HEARTBEAT || event->header.type == LOG_HEARTBEAT_V2;
}

/* A file that no rotate event leads to may be that of a restarted server. */
static void follow_files(struct stream *s)
{
    const struct log_header *header = &s->seen.event.header;
    const struct dump_state *dump = s->seen.dump;
    s->rotated |= header->type == LOG_ROTATE && !(header->flags & LOG_FLAG_ARTIFICIAL);
    if (header->type != LOG_FORMAT)
        return;
    courier_enter_file(s->courier, &s->seen.event);
    if (s->drift && !drift_enter_file(s->drift, dump->place.file, dump->born, s->rotated)) {
        decoder_forget_ids(s->decoder);
        key_drift_forget_ids(s->key_drift);
    }
    s->rotated = false;
}

static bool check_idle(struct stream *s, struct error *err)
{
    if (s->brisk || clock_ms() < s->idle_check_ms)
        return true;
    s->idle_check_ms = clock_ms() + IDLE_CHECK_MS;
    return continuity_check_idle(s->setup->route, s->at, err);
}

static bool take_between(struct stream *s, struct error *err)
{
    follow_files(s);
    report(s, is_heartbeat(&s->seen.event) ? clock_wall_ms() : 0);
    if (s->seen.event.header.type == LOG_FORMAT &&
        !continuity_check_next_file(s->setup->route, s->at, s->seen.dump, err))
        return false;
    if (is_heartbeat(&s->seen.event) && !check_idle(s, err))
        return false;
    return s->seen.dump->born == 0 || (commit(s, false) && tick(s, err));
}

/* Whether to connect again now, for the sake of memory. Beyond 4 GiB that would read the file from
 * its head, and the next file is near. */
static bool wants_new_link(struct stream *s, const struct group *group)
{
    if (s->seen.event.header.size > HUGE_EVENT_BYTES)
        s->huge_ms = clock_ms();
    if (group->open || s->seen.dump->largest_event <= HUGE_EVENT_BYTES ||
        s->seen.dump->place.offset > UINT32_MAX)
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
    gtids_add_all(s->at->needed, s->at->gtids);
    return sink_commit(s->context->sink, position_text(s->at));
}

/* While the log stands still, chunk follows chunk. */
static enum snapshot_pace serve_snapshots(struct stream *s, struct error *err)
{
    if (!snapshot_busy(s->context->snapshot))
        return SNAPSHOT_IDLE;
    if (!s->needs_all && !need_all_gtids(s))
        return SNAPSHOT_REFUSED;
    enum snapshot_pace pace;
    while ((pace = snapshot_step(s->context->snapshot, s->setup->scanner)) == SNAPSHOT_AGAIN) {
        report(s, clock_wall_ms());
        if (stop_requested(s->context->stop) || !s->setup->tick(s->setup->arg, err))
            return SNAPSHOT_REFUSED;
    }
    return pace;
}

/* Only an event ends the wait for one, so a snapshot that waits needs frequent heartbeats. Their
 * period is set when the link is made. */
static bool wants_other_heartbeat(struct stream *s, enum snapshot_pace pace)
{
    if (!s->brisk)
        return pace == SNAPSHOT_WAITING;
    if (pace == SNAPSHOT_WAITING)
        s->waited_ms = clock_ms();
    return is_heartbeat(&s->seen.event) && clock_ms() - s->waited_ms > BRISK_KEPT_MS;
}

static bool next_event(struct stream *s, struct dump *dump, const struct group *group,
                       struct error *err)
{
    atomic_bool *dozing = &s->context->progress->dozing;
    atomic_store_explicit(dozing, !group->open && !s->brisk, memory_order_relaxed);
    bool read =
        !stop_requested(s->context->stop) && dump_next(dump, &s->seen.event, err) == DUMP_EVENT;
    atomic_store_explicit(dozing, false, memory_order_relaxed);
    if (!read && !err->transient) {
        courier_name_table(s->courier, &s->seen.event, err);
        prefilter_name_table(s->prefilter, err);
    }
    /* What looks like a missing file may be a log that was reset to a higher number. */
    struct error reset;
    if (!read && error_has_code(err, "position-missing") &&
        !continuity_check_idle(s->setup->route, s->at, &reset))
        *err = reset;
    return read;
}

static bool read_events(struct stream *s, struct dump *dump, struct error *err)
{
    const char *name = s->context->settings->name;
    struct group group = { 0 };
    while (next_event(s, dump, &group, err)) {
        if (!s->context->progress->streaming) {
            log_info(name, "reading %s:%" PRId64 " from %s", s->setup->route->endpoint->host,
                     s->setup->route->endpoint->port, position_describe(s->at));
            s->context->progress->streaming = true;
        }
        group_step(&group, &s->seen.event, &s->seen.step);
        if (s->seen.step.torn)
            log_warning(name, "the transaction at %s:%" PRIu64 " has no end, so it never committed",
                        s->transaction.start.file, s->transaction.start.offset);
        if (s->seen.step.member && !take_member(s, err))
            return hint_seek_past_transaction(s, err);
        if (!s->seen.step.member && !group.open && !take_between(s, err))
            return false;
        if (wants_new_link(s, &group))
            return true;
        if (group.open || s->seen.dump->born == 0)
            continue;
        enum snapshot_pace pace = serve_snapshots(s, err);
        if (pace == SNAPSHOT_REFUSED || wants_other_heartbeat(s, pace))
            return pace != SNAPSHOT_REFUSED;
    }
    return false;
}

static bool check_table(void *stream, const struct mapped_table *t, uint64_t id,
                        const struct entry_origin *row, struct error *err)
{
    struct stream *s = stream;
    bool good = drift_check_table(s->drift, t, id, row, err);
    drift_idle(s->drift);
    return good;
}

static bool begin_read_back(void *stream, const struct mapped_table *t, struct read_back **r,
                            struct read_back_columns *columns, struct error *err)
{
    struct stream *s = stream;
    bool good = generated_begin(s->generated, t, r, columns, err);
    drift_idle(s->drift);
    return good;
}

/* Lets the decoder ask the server for what the log does not say. */
static void hook_decoder(struct stream *s)
{
    const struct stream_setup *setup = s->setup;
    struct drift_setup drift = { s->context, setup->route, setup->server, &s->at->place,
                                 &s->seen.dump->place };
    s->drift = drift_new(&drift);
    s->key_drift = key_drift_new(&drift, s->drift);
    s->generated = generated_new(&drift, s->drift, setup->passage);
    decoder_set_hooks(s->decoder, &(struct decoder_hooks){ check_table, begin_read_back, s });
}

bool stream_run(const struct stream_setup *setup, struct position *at, struct error *err)
{
    struct stream s = { .setup = setup, .context = setup->context, .at = at };
    s.brisk = snapshot_busy(s.context->snapshot);
    s.waited_ms = clock_ms();
    struct dump_start start = { .place = at->by_gtid ? NULL : &at->place,
                                .gtids = position_read_set(at),
                                .replica_id = setup->replica_id,
                                .brisk = s.brisk };
    s.decoder = decoder_new(s.context, setup->server, err);
    s.courier = s.decoder ? courier_new(s.context, setup->server, setup->route, s.decoder) : NULL;
    struct dump *dump = s.courier ? dump_open(setup->route, &start, err) : NULL;
    bool again = false;
    if (dump) {
        s.seen.dump = dump_state(dump);
        if (setup->scanner)
            hook_decoder(&s);
        s.prefilter = prefilter_new(s.context, setup->server);
        prepared_forget_search(setup->prepared);
        transaction_init(&s.transaction, s.context->spool);
        if (at->place.file[0])
            courier_obey(s.courier, &at->place);
        again = read_events(&s, dump, err);
        transaction_clear(&s.transaction);
        prefilter_free(s.prefilter);
    }
    generated_free(s.generated);
    key_drift_free(s.key_drift);
    drift_free(s.drift);
    dump_close(dump);
    courier_free(s.courier);
    decoder_free(s.decoder);
    return again;
}
