#include "admin/health.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "instance/sources.h"

enum {
    QUIET_MS = 5000,  /* more than lies between two heartbeats */
    BEHIND_MS = 5000, /* a smaller lag is nobody's fault */
};

const char *const vitals_state_names[VITALS_STATES] = {
    [VITALS_LAZY] = "lazy",           [VITALS_STARTING] = "starting",
    [VITALS_STREAMING] = "streaming", [VITALS_RETRYING] = "retrying",
    [VITALS_PAUSED] = "paused",       [VITALS_STOPPED] = "stopped",
    [VITALS_STANDBY] = "standby",
};

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The source's clock may be ahead. */
static int64_t age(int64_t now_ms, int64_t then_ms)
{
    return then_ms > 0 ? greater(now_ms - then_ms, 0) : -1;
}

static enum vitals_state state_of(struct instance *i, const struct reader_status *status)
{
    static const enum vitals_state states[] = {
        [READER_STARTING] = VITALS_STARTING, [READER_STREAMING] = VITALS_STREAMING,
        [READER_RETRYING] = VITALS_RETRYING, [READER_PAUSED] = VITALS_PAUSED,
        [READER_STOPPED] = VITALS_STOPPED,
    };
    if (instance_standby(i))
        return VITALS_STANDBY;
    if (instance_reader(i))
        return states[status->state];
    struct ledger_facts facts = ledger_read(instance_ledger(i));
    bool paused = facts.paused;
    ledger_facts_free(&facts);
    return paused ? VITALS_PAUSED : VITALS_LAZY;
}

static bool in_touch(const struct vitals *v, const struct instance_settings *s)
{
    return v->state == VITALS_STREAMING &&
           v->contact_age_ms <= QUIET_MS + (s->source == SOURCE_DM8 ? s->dm8.poll_ms : 0);
}

/* While a reader delivers one large transaction it does not listen to the source. */
static bool is_alive(const struct vitals *v, const struct instance_settings *s, int64_t within_ms)
{
    return in_touch(v, s) || v->contact_age_ms <= within_ms || v->ring.still_ms <= within_ms;
}

bool vitals_resume_position(struct instance *i, const struct vitals *v, struct buf *position)
{
    bool running = v->state == VITALS_STARTING || v->state == VITALS_STREAMING;
    if ((running && !v->progress->before_first_change) || v->state == VITALS_STANDBY)
        return false;
    ring_last_mark(instance_ring(i), position);
    struct ledger_facts facts = ledger_read(instance_ledger(i));
    if (position->size == 0 && facts.cursor)
        buf_add_text(position, facts.cursor);
    ledger_facts_free(&facts);
    return position->size > 0;
}

/* The time of the oldest change after position, if a survey has found it. Otherwise the latest time
 * up to which all is known to have been read, or 0. */
static int64_t unread_since_ms(const struct vitals *v, struct instance *i, struct buf *position,
                               int64_t now_ms)
{
    const struct source_ops *source = sources_for(instance_settings(i));
    const struct unread_note *unread = &instance_notes(i)->unread;
    int64_t since_ms = v->progress->read_until_ms;
    if (source->position_time)
        since_ms = greater(since_ms, source->position_time(buf_text(position)));
    if (unread->position_hash != map_hash(buf_span(position)))
        return since_ms;
    if (unread->oldest_ms > 0)
        return unread->oldest_ms;
    if (unread->empty && now_ms - unread->empty_at_ms < VITALS_SURVEY_MS)
        return now_ms;
    return greater(since_ms, unread->empty_at_ms);
}

/* A source that is in touch would have sent what it had, so the time since its last word is no lag.
 * Before the first word, all that is known is when the reader started. */
static void measure_lag(struct vitals *v, struct instance *i, int64_t now_ms)
{
    struct buf position = { 0 };
    int64_t read_until_ms = vitals_resume_position(i, v, &position)
                                ? unread_since_ms(v, i, &position, now_ms)
                                : v->progress->read_until_ms;
    buf_free(&position);
    if (read_until_ms == 0)
        read_until_ms = instance_notes(i)->started_ms;
    int64_t known_ms = in_touch(v, instance_settings(i)) ? now_ms - v->contact_age_ms : now_ms;
    v->archive_lag_ms = greater(v->progress->unarchived_ms, 0);
    v->read_lag_ms = age(known_ms, read_until_ms);
    if (v->archive_lag_ms > 0)
        v->read_lag_ms = greater(v->read_lag_ms, v->archive_lag_ms);
    v->get_lag_ms = greater(v->read_lag_ms, age(now_ms, batches_unread_ms(instance_batches(i))));
    v->lag_ms = greater(v->get_lag_ms, age(now_ms, v->ring.oldest_ms));
}

static const char *find_bottleneck(const struct vitals *v, const struct instance_settings *s)
{
    bool crowded = v->ring.full || v->ring.held_entries > (uint64_t)s->ring_entries / 2 ||
                   v->ring.held_bytes > v->ring_bytes / 2;
    if (v->state == VITALS_RETRYING)
        return "source";
    if (v->state != VITALS_STREAMING || (v->lag_ms < BEHIND_MS && !v->ring.full))
        return NULL;
    if (crowded || v->read_lag_ms < BEHIND_MS)
        return "consumer";
    bool unarchived = v->archive_lag_ms > v->read_lag_ms / 2;
    return is_alive(v, s, QUIET_MS) && !unarchived ? "reader" : "source";
}

static const char *advise_on_stall(struct instance *i)
{
    if (instance_settings(i)->kafka)
        return "Kafka does not answer: check the brokers, and that each partition has a leader.";
    if (batches_outstanding(instance_batches(i)) > 0)
        return "A batch has been fetched and not acknowledged: see what holds its consumer up.";
    if (LIST_EMPTY(&instance_notes(i)->visitors))
        return "No client is connected: start the consumer.";
    return "The clients fetch nothing, or roll back what they fetch: see their logs.";
}

static void explain_restart(struct vitals *v, const struct error *stop)
{
    v->why = *stop;
    error_prefix(&v->why, "a restart could not go on from the cursor");
    if (v->ring.held_entries > 0 && strcmp(stop->code, "position-purged") == 0)
        error_hint(&v->why,
                   "The only copy of some changes is in memory: do not restart or reload "
                   "canald until its consumers have acknowledged them. If that does not "
                   "help: %s",
                   stop->remedy);
}

void vitals_explain_archive_lag(struct instance *i, const struct vitals *v, struct error *why)
{
    const struct survey_note *survey = &instance_notes(i)->survey;
    if (survey->asked_ms != 0 && survey->result.unarchived_bytes > 0) {
        *why = survey->result.unarchived;
    } else {
        error_set(why, "the cause is not known yet");
        error_hint(why, "Run canalctl check, and see the source's own log.");
    }
    error_prefix(why, "changes have waited %" PRId64 " s for the source to archive them",
                 v->archive_lag_ms / 1000);
}

static const char *find_trouble(struct vitals *v, struct instance *i, int64_t stall_ms)
{
    int64_t starting_ms = v->state == VITALS_STARTING ? clock_ms() - v->reader.since_ms : 0;
    if (instance_seat(i) && instance_seat(i)->trouble.cause[0]) {
        v->why = instance_seat(i)->trouble;
        return "zookeeper";
    }
    if (!instance_serving(i) && (!instance_standby(i) || !instance_seat(i)->holder[0])) {
        error_set(&v->why, "no server is known to be active, so no consumer is served");
        error_hint(&v->why, "An election takes a few seconds. If this lasts, see each server's log "
                            "for \"no longer active\" and \"cannot be elected\".");
        return "no-active-server";
    }
    if (v->state == VITALS_STOPPED || v->state == VITALS_RETRYING) {
        v->why = v->reader.failure;
        return vitals_state_names[v->state];
    }
    const struct survey_note *survey = &instance_notes(i)->survey;
    if (survey->asked_ms != 0 && survey->result.restart.code) {
        explain_restart(v, &survey->result.restart);
        return "cannot-resume";
    }
    struct outlet_status outlet;
    if (instance_outlet_status(i, &outlet) && outlet.blocked) {
        v->why = outlet.failure;
        return "kafka-blocked";
    }
    if (v->stalled_ms > stall_ms) {
        error_set(&v->why, "changes are waiting, and none has been acknowledged for %" PRId64 " s",
                  v->stalled_ms / 1000);
        error_hint(&v->why, "%s", advise_on_stall(i));
        return "consumer-stalled";
    }
    if (starting_ms > stall_ms) {
        error_set(&v->why, "the reader has been starting for %" PRId64 " s", starting_ms / 1000);
        error_hint(&v->why, "A large catalog or a search of the log takes time. Otherwise run "
                            "canalctl check.");
        return "slow-start";
    }
    if (v->state == VITALS_STREAMING && !is_alive(v, instance_settings(i), stall_ms)) {
        error_set(&v->why, "the source has been silent for %" PRId64 " s",
                  v->contact_age_ms / 1000);
        error_hint(&v->why, "Check the source and the network.");
        return "source-silent";
    }
    if (v->archive_lag_ms > stall_ms) {
        vitals_explain_archive_lag(i, v, &v->why);
        return "archive-delayed";
    }
    return NULL;
}

void vitals_take(struct instance *i, int64_t stall_ms, struct vitals *out)
{
    static const struct progress none;
    const struct instance_settings *s = instance_settings(i);
    struct reader *reader = instance_reader(i);
    *out = (struct vitals){ .progress = reader ? reader_progress(reader) : &none,
                            .ring = ring_stats(instance_ring(i)),
                            .ring_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit };
    if (reader)
        reader_status(reader, &out->reader);
    int64_t now_ms = clock_wall_ms();
    out->state = state_of(i, &out->reader);
    out->skips = out->progress->skips + instance_notes(i)->skipping_seeks;
    out->contact_age_ms = age(now_ms, out->progress->contact_ms);
    out->held_age_ms = age(now_ms, out->progress->held_since_ms);
    out->stalled_ms = out->ring.held_entries > 0 ? out->ring.still_ms : 0;
    measure_lag(out, i, now_ms);
    out->bottleneck = find_bottleneck(out, s);
    out->trouble = find_trouble(out, i, stall_ms);
}
