#include "admin/health.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "output/output.h"
#include "source/source.h"

enum {
    QUIET_MS = 5000,  /* more than lies between two heartbeats */
    BEHIND_MS = 5000, /* a smaller lag is nobody's fault */
};

const char *const health_state_names[HEALTH_STATES] = {
    [HEALTH_LAZY] = "lazy",           [HEALTH_STARTING] = "starting",
    [HEALTH_STREAMING] = "streaming", [HEALTH_RETRYING] = "retrying",
    [HEALTH_PAUSED] = "paused",       [HEALTH_STOPPED] = "stopped",
    [HEALTH_FOLLOWER] = "standby",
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

static enum health_state state_of(struct instance *i, const struct reader_status *status)
{
    static const enum health_state states[] = {
        [READER_STARTING] = HEALTH_STARTING, [READER_STREAMING] = HEALTH_STREAMING,
        [READER_RETRYING] = HEALTH_RETRYING, [READER_PAUSED] = HEALTH_PAUSED,
        [READER_STOPPED] = HEALTH_STOPPED,
    };
    if (instance_is_follower(i))
        return HEALTH_FOLLOWER;
    if (instance_reader(i))
        return states[status->state];
    struct state_row facts = instance_state_read(instance_stored_state(i));
    bool paused = facts.paused;
    state_row_free(&facts);
    return paused ? HEALTH_PAUSED : HEALTH_LAZY;
}

static bool in_touch(const struct health *v, const struct instance_settings *s)
{
    return v->state == HEALTH_STREAMING && v->contact_age_ms <= QUIET_MS + s->poll_ms;
}

/* While a reader delivers one large transaction it does not listen to the source. */
static bool is_alive(const struct health *v, const struct instance_settings *s, int64_t within_ms)
{
    return in_touch(v, s) || v->contact_age_ms <= within_ms || v->ring.still_ms <= within_ms;
}

bool health_resume_position(struct instance *i, const struct health *v, struct buf *position)
{
    bool running = v->state == HEALTH_STARTING || v->state == HEALTH_STREAMING;
    if ((running && !v->progress->before_first_change) || v->state == HEALTH_FOLLOWER)
        return false;
    ring_last_checkpoint(instance_ring(i), position);
    struct state_row facts = instance_state_read(instance_stored_state(i));
    if (position->size == 0 && facts.cursor)
        buf_add_text(position, facts.cursor);
    state_row_free(&facts);
    return position->size > 0;
}

/* The time of the oldest change after position, if a survey has found it. Otherwise the latest time
 * up to which all is known to have been read, or 0. */
static int64_t unread_since_ms(const struct health *v, struct instance *i, struct buf *position,
                               int64_t now_ms)
{
    const struct source_ops *source = source_ops_of(instance_settings(i));
    const struct unread_status *unread = &instance_stats(i)->unread;
    int64_t since_ms = v->progress->read_until_ms;
    if (source->position_time)
        since_ms = greater(since_ms, source->position_time(buf_text(position)));
    if (unread->position_hash != map_hash(buf_span(position)))
        return since_ms;
    if (unread->oldest_ms > 0)
        return unread->oldest_ms;
    if (unread->empty && now_ms - unread->empty_at_ms < HEALTH_BACKLOG_MS)
        return now_ms;
    return greater(since_ms, unread->empty_at_ms);
}

/* A source that is in touch would have sent what it had, so the time since its last word is no lag.
 * Before the first word, all that is known is when the reader started. */
static void measure_lag(struct health *v, struct instance *i, int64_t now_ms)
{
    struct buf position = { 0 };
    int64_t read_until_ms = health_resume_position(i, v, &position)
                                ? unread_since_ms(v, i, &position, now_ms)
                                : v->progress->read_until_ms;
    buf_free(&position);
    if (read_until_ms == 0)
        read_until_ms = instance_stats(i)->started_ms;
    int64_t known_ms = in_touch(v, instance_settings(i)) ? now_ms - v->contact_age_ms : now_ms;
    v->archive_lag_ms = greater(v->progress->unarchived_ms, 0);
    v->read_lag_ms = age(known_ms, read_until_ms);
    if (v->archive_lag_ms > 0)
        v->read_lag_ms = greater(v->read_lag_ms, v->archive_lag_ms);
    v->get_lag_ms = greater(v->read_lag_ms,
                            age(now_ms, batches_unread_ms(consumer_batches(instance_consumer(i)))));
    v->lag_ms = greater(v->get_lag_ms, age(now_ms, v->ring.oldest_ms));
}

static const char *find_bottleneck(const struct health *v, const struct instance_settings *s)
{
    bool crowded = v->ring.full || v->ring.held_entries > (uint64_t)s->ring_entries / 2 ||
                   v->ring.held_bytes > v->ring_bytes / 2;
    if (v->state == HEALTH_RETRYING)
        return "source";
    if (v->state != HEALTH_STREAMING || (v->lag_ms < BEHIND_MS && !v->ring.full))
        return NULL;
    if (crowded || v->read_lag_ms < BEHIND_MS)
        return "consumer";
    bool unarchived = v->archive_lag_ms > v->read_lag_ms / 2;
    return is_alive(v, s, QUIET_MS) && !unarchived ? "reader" : "source";
}

static const char *advise_on_stall(struct instance *i)
{
    const struct output_ops *output = output_ops_of(instance_settings(i)->output);
    if (output->stall_remedy)
        return output->stall_remedy;
    if (batches_outstanding(consumer_batches(instance_consumer(i))) > 0)
        return "A batch has been fetched and not acknowledged: see what holds its consumer up.";
    if (LIST_EMPTY(&consumer_stats(instance_consumer(i))->clients))
        return "No client is connected: start the consumer.";
    return "The clients fetch nothing, or roll back what they fetch: see their logs.";
}

static void explain_restart(struct health *v, const struct error *stop)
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

void health_explain_archive_lag(struct instance *i, const struct health *v, struct error *why)
{
    const struct backlog_status *backlog = &instance_stats(i)->backlog;
    if (backlog->asked_ms != 0 && backlog->result.unarchived_bytes > 0) {
        *why = backlog->result.unarchived;
    } else {
        error_set(why, "the cause is not known yet");
        error_hint(why, "Run canalctl check, and see the source's own log.");
    }
    error_prefix(why, "changes have waited %" PRId64 " s for the source to archive them",
                 v->archive_lag_ms / 1000);
}

static const char *find_trouble(struct health *v, struct instance *i, int64_t stall_ms)
{
    int64_t starting_ms = v->state == HEALTH_STARTING ? clock_ms() - v->reader.since_ms : 0;
    if (instance_leadership(i) && instance_leadership(i)->error.cause[0]) {
        v->why = instance_leadership(i)->error;
        return "zookeeper";
    }
    if (!consumer_serving(instance_consumer(i)) &&
        (!instance_is_follower(i) || !instance_leadership(i)->holder[0])) {
        error_set(&v->why, "no server is known to be active, so no consumer is served");
        error_hint(&v->why, "An election takes a few seconds. If this lasts, see each server's log "
                            "for \"no longer active\" and \"cannot be elected\".");
        return "no-active-server";
    }
    if (v->state == HEALTH_STOPPED || v->state == HEALTH_RETRYING) {
        v->why = v->reader.failure;
        return health_state_names[v->state];
    }
    const struct backlog_status *backlog = &instance_stats(i)->backlog;
    if (backlog->asked_ms != 0 && backlog->result.restart.code) {
        explain_restart(v, &backlog->result.restart);
        return "cannot-resume";
    }
    struct output_status output;
    if (consumer_output_status(instance_consumer(i), &output) && output.blocked) {
        v->why = output.failure;
        return output_ops_of(instance_settings(i)->output)->blocked_problem;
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
    if (v->state == HEALTH_STREAMING && !is_alive(v, instance_settings(i), stall_ms)) {
        error_set(&v->why, "the source has been silent for %" PRId64 " s",
                  v->contact_age_ms / 1000);
        error_hint(&v->why, "Check the source and the network.");
        return "source-silent";
    }
    if (v->archive_lag_ms > stall_ms) {
        health_explain_archive_lag(i, v, &v->why);
        return "archive-delayed";
    }
    return NULL;
}

void health_get(struct instance *i, int64_t stall_ms, struct health *out)
{
    static const struct source_stats none;
    const struct instance_settings *s = instance_settings(i);
    struct reader *reader = instance_reader(i);
    *out = (struct health){ .progress = reader ? reader_source_stats(reader) : &none,
                            .ring = ring_stats(instance_ring(i)),
                            .ring_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit };
    consumer_status(instance_consumer(i), &out->reader);
    int64_t now_ms = clock_wall_ms();
    out->state = state_of(i, &out->reader);
    out->skips = out->progress->skips + consumer_stats(instance_consumer(i))->skipping_seeks;
    out->contact_age_ms = age(now_ms, out->progress->contact_ms);
    out->held_age_ms = age(now_ms, out->progress->held_since_ms);
    out->stalled_ms = out->ring.held_entries > 0 ? out->ring.still_ms : 0;
    measure_lag(out, i, now_ms);
    out->bottleneck = find_bottleneck(out, s);
    out->error = find_trouble(out, i, stall_ms);
}
