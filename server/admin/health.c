#include "admin/health.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "output/output.h"
#include "source/source.h"

enum {
    QUIET_MS = 5000,  /* longer than the time between two heartbeats */
    BEHIND_MS = 5000, /* a smaller lag has no bottleneck */
};

const char *const health_state_names[HEALTH_STATES] = {
    [HEALTH_LAZY] = "lazy",           [HEALTH_STARTING] = "starting",
    [HEALTH_STREAMING] = "streaming", [HEALTH_RETRYING] = "retrying",
    [HEALTH_PAUSED] = "paused",       [HEALTH_STOPPED] = "stopped",
    [HEALTH_PASSIVE] = "standby",
};

/* The time since then_ms, or -1 if that is not known. Never less than 0 otherwise, although the
 * source's clock may be ahead. */
static int64_t age(int64_t now_ms, int64_t then_ms)
{
    return then_ms > 0 ? MAX(now_ms - then_ms, 0) : -1;
}

static enum health_state state_of(struct instance *i, const struct reader_status *status)
{
    static const enum health_state states[] = {
        [READER_STARTING] = HEALTH_STARTING, [READER_STREAMING] = HEALTH_STREAMING,
        [READER_RETRYING] = HEALTH_RETRYING, [READER_PAUSED] = HEALTH_PAUSED,
        [READER_STOPPED] = HEALTH_STOPPED,
    };
    if (instance_is_passive(i))
        return HEALTH_PASSIVE;
    if (instance_reader(i))
        return states[status->state];
    return instance_is_paused(i) ? HEALTH_PAUSED : HEALTH_LAZY;
}

static bool in_contact(const struct health *h, const struct instance_settings *s)
{
    return h->state == HEALTH_STREAMING && h->contact_age_ms <= QUIET_MS + s->poll_ms;
}

/* Whether the source has been heard from, or the ring has moved, within within_ms. The ring counts
 * because a reader does not read from the source while it emits one large transaction. */
static bool is_alive(const struct health *h, const struct instance_settings *s, int64_t within_ms)
{
    return in_contact(h, s) || h->contact_age_ms <= within_ms || h->ring.still_ms <= within_ms;
}

bool health_resume_position(struct instance *i, const struct health *h, struct buf *position)
{
    bool running = h->state == HEALTH_STARTING || h->state == HEALTH_STREAMING;
    if ((running && !h->source.before_first_change) || h->state == HEALTH_PASSIVE)
        return false;
    instance_source_position(i, position);
    return position->size > 0;
}

/* The time of the oldest change after position, if a backlog query has found it. Otherwise the
 * latest time up to which everything is known to have been read, or 0. */
static int64_t unread_since_ms(const struct health *h, struct instance *i, struct buf *position,
                               int64_t now_ms)
{
    const struct source_ops *source = source_ops_of(instance_settings(i));
    const struct unread_status *unread = &instance_stats(i)->unread;
    int64_t since_ms = h->source.read_until_ms;
    if (source->position_time) {
        int64_t position_ms = source->position_time(buf_text(position));
        since_ms = MAX(since_ms, position_ms);
    }
    if (unread->position_hash != map_hash(buf_span(position)))
        return since_ms;
    if (unread->oldest_ms > 0)
        return unread->oldest_ms;
    if (unread->empty && now_ms - unread->empty_at_ms < HEALTH_BACKLOG_MS)
        return now_ms;
    return MAX(since_ms, unread->empty_at_ms);
}

/* A source that is in contact would have sent any change that it had, so the time since its last
 * message is no lag. Before its first message, the lag counts from the reader's start. */
static void measure_lag(struct health *h, struct instance *i, int64_t now_ms)
{
    struct buf position = { 0 };
    int64_t read_until_ms = health_resume_position(i, h, &position)
                                ? unread_since_ms(h, i, &position, now_ms)
                                : h->source.read_until_ms;
    buf_free(&position);
    if (read_until_ms == 0)
        read_until_ms = instance_stats(i)->started_ms;
    int64_t known_ms = in_contact(h, instance_settings(i)) ? now_ms - h->contact_age_ms : now_ms;
    int64_t unarchived_ms = h->source.unarchived_ms;
    h->archive_lag_ms = MAX(unarchived_ms, 0);
    h->read_lag_ms = age(known_ms, read_until_ms);
    if (h->archive_lag_ms > 0)
        h->read_lag_ms = MAX(h->read_lag_ms, h->archive_lag_ms);
    int64_t unread_age_ms = age(now_ms, batches_unread_ms(consumer_batches(instance_consumer(i))));
    h->get_lag_ms = MAX(h->read_lag_ms, unread_age_ms);
    h->lag_ms = MAX(h->get_lag_ms, age(now_ms, h->ring.oldest_ms));
}

static bool waits_for_other_consumer(const struct instance *i)
{
    struct changelog_status log;
    changelog_status(instance_changelog(i), &log);
    changelog_status_free(&log);
    return log.waiting;
}

static const char *find_bottleneck(const struct health *h, const struct instance *i)
{
    const struct instance_settings *s = instance_settings(i);
    bool ring_half_full = h->ring.full || h->ring.held_entries > (uint64_t)s->ring_entries / 2 ||
                          h->ring.held_bytes > h->ring_bytes / 2;
    if (h->state == HEALTH_RETRYING)
        return "source";
    if (h->state != HEALTH_STREAMING || (h->lag_ms < BEHIND_MS && !h->ring.full))
        return NULL;
    if (ring_half_full || h->read_lag_ms < BEHIND_MS || waits_for_other_consumer(i))
        return "consumer";
    bool unarchived = h->archive_lag_ms > h->read_lag_ms / 2;
    return is_alive(h, s, QUIET_MS) && !unarchived ? "reader" : "source";
}

static const char *stall_remedy(struct instance *i)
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

static void explain_restart(struct health *h, const struct error *failure)
{
    h->why = *failure;
    error_prefix(&h->why, "a restart could not continue from the cursor");
    if (h->ring.held_entries > 0 && strcmp(failure->code, "position-purged") == 0)
        error_hint(&h->why,
                   "The only copy of some changes is in memory: do not restart or reload "
                   "canald until its consumers have acknowledged them. If that does not "
                   "help: %s",
                   failure->remedy);
}

void health_explain_archive_lag(struct instance *i, const struct health *h, struct error *why)
{
    const struct backlog_status *backlog = &instance_stats(i)->backlog;
    if (backlog->asked_ms != 0 && backlog->result.unarchived_bytes > 0) {
        *why = backlog->result.unarchived;
    } else {
        error_set(why, "the cause is not known yet");
        error_hint(why, "Run canalctl check, and see the source's own log.");
    }
    error_prefix(why, "changes have waited %" PRId64 " s for the source to archive them",
                 h->archive_lag_ms / 1000);
}

/* A follower is concerned only once the shared reader waits. */
static bool explain_full_changelog(struct health *h, struct instance *i)
{
    if (instance_is_passive(i) || !changelog_is_full(instance_changelog(i)))
        return false;
    struct changelog_status log;
    changelog_status(instance_changelog(i), &log);
    bool concerned = log.full && (!instance_settings(i)->upstream || log.waiting);
    if (concerned) {
        h->why = log.failure;
        error_prefix(&h->why, "%s is behind, and %s", log.held_by ? log.held_by : "a consumer",
                     log.waiting ? "all consumers wait for it"
                                 : "its changes are not kept on disk");
        error_hint(
            &h->why,
            "%s Otherwise let that destination's consumer subscribe and catch up, or move it "
            "on with canalctl seek.",
            log.failure.remedy);
    }
    changelog_status_free(&log);
    return concerned;
}

/* Returns the kind of the most serious problem and sets h->why, or returns NULL. */
static const char *find_problem(struct health *h, struct instance *i, int64_t stall_ms)
{
    int64_t starting_ms = h->state == HEALTH_STARTING ? clock_ms() - h->reader.since_ms : 0;
    if (instance_leadership(i) && instance_leadership(i)->error.cause[0]) {
        h->why = instance_leadership(i)->error;
        return "zookeeper";
    }
    if (!consumer_serving(instance_consumer(i)) &&
        (!instance_is_passive(i) || !instance_leadership(i)->leader_address[0])) {
        error_set(&h->why, "no server is known to be active, so no consumer is served");
        error_hint(&h->why, "An election takes a few seconds. If this lasts, see each server's log "
                            "for \"no longer active\" and \"cannot be elected\".");
        return "no-active-server";
    }
    if (h->state == HEALTH_STOPPED || h->state == HEALTH_RETRYING) {
        h->why = h->reader.failure;
        return health_state_names[h->state];
    }
    const struct backlog_status *backlog = &instance_stats(i)->backlog;
    if (backlog->asked_ms != 0 && backlog->result.restart.code) {
        explain_restart(h, &backlog->result.restart);
        return "cannot-resume";
    }
    struct output_status output;
    if (consumer_output_status(instance_consumer(i), &output) && output.blocked) {
        h->why = output.failure;
        return output_ops_of(instance_settings(i)->output)->blocked_problem;
    }
    if (explain_full_changelog(h, i))
        return "changelog-full";
    if (h->stalled_ms > stall_ms) {
        error_set(&h->why, "changes are waiting, and none has been acknowledged for %" PRId64 " s",
                  h->stalled_ms / 1000);
        error_hint(&h->why, "%s", stall_remedy(i));
        return "consumer-stalled";
    }
    if (starting_ms > stall_ms) {
        error_set(&h->why, "the reader has been starting for %" PRId64 " s", starting_ms / 1000);
        error_hint(&h->why,
                   "A large catalog or a search for the start position takes time. Otherwise run "
                   "canalctl check.");
        return "slow-start";
    }
    if (h->state == HEALTH_STREAMING && !is_alive(h, instance_settings(i), stall_ms)) {
        error_set(&h->why, "the source has been silent for %" PRId64 " s",
                  h->contact_age_ms / 1000);
        error_hint(&h->why, "Check the source and the network.");
        return "source-silent";
    }
    if (h->archive_lag_ms > stall_ms) {
        health_explain_archive_lag(i, h, &h->why);
        return "archive-delayed";
    }
    return NULL;
}

void health_get(struct instance *i, int64_t stall_ms, struct health *out)
{
    const struct instance_settings *s = instance_settings(i);
    *out = (struct health){ .ring = ring_stats(instance_ring(i)),
                            .ring_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit };
    instance_source_stats(i, &out->source);
    consumer_status(instance_consumer(i), &out->reader);
    int64_t now_ms = clock_wall_ms();
    out->state = state_of(i, &out->reader);
    out->skips = out->source.skips + consumer_stats(instance_consumer(i))->skipping_seeks;
    out->contact_age_ms = age(now_ms, out->source.contact_ms);
    out->held_age_ms = age(now_ms, out->source.held_since_ms);
    out->stalled_ms = out->ring.held_entries > 0 ? out->ring.still_ms : 0;
    measure_lag(out, i, now_ms);
    out->bottleneck = find_bottleneck(out, i);
    out->problem = find_problem(out, i, stall_ms);
}
