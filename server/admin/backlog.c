#include "admin/backlog.h"

#include <stdlib.h>

#include "admin/cmd.h"
#include "admin/health.h"
#include "base/clock.h"
#include "base/map.h"
#include "output/output.h"
#include "protocol/alloc.h"
#include "source/source.h"

enum {
    AT_ONCE = 16,      /* many instances may share one server */
    OVERDUE_MS = 1500, /* after this, nobody waits for it */
    GIVE_UP_MS = 10 * 1000,
    /* For the sake of health: how often, and from what lag a cursor counts as held back. */
    HELD_BACK_EVERY_MS = 5000,
    CAUGHT_UP_EVERY_MS = 60 * 1000,
    FAILING_EVERY_MS = 60 * 1000,
    HELD_BACK_LAG_MS = 1000,
};

static const char no_answer[] = "the source has not answered";

struct backlog_command {
    struct command command;
    struct buf read;
    uint64_t seeks_before;
    struct backlog result;
    bool reading; /* if not, unread is brought up to date */
    struct unread_status unread;
    struct error err;
    bool good;
};

/* The oldest unread change stays the same while the position does, so it is looked for only once.
 */
static void find_oldest_unread(struct backlog_command *s, const struct source_query *probe,
                               int64_t began_ms)
{
    struct unread_status *unread = &s->unread;
    int64_t bytes = s->good ? s->result.unread_bytes : -1;
    if (unread->oldest_ms > 0)
        return;
    if (bytes <= 0) {
        unread->empty = bytes == 0;
    } else if ((bytes != unread->bytes || !unread->empty) && clock_ms() >= unread->retry_ms) {
        struct source_context context = { .settings = probe->settings, .cancel = probe->cancel };
        struct error unused;
        int64_t time_ms;
        bool asked = source_ops_of(probe->settings)
                         ->next_change_time(&context, buf_text(&s->read), &time_ms, &unused);
        unread->oldest_ms = asked ? time_ms : 0;
        unread->empty = asked && time_ms == 0;
        unread->retry_ms = asked ? 0 : clock_ms() + FAILING_EVERY_MS;
    }
    unread->bytes = bytes;
    if (unread->empty)
        unread->empty_at_ms = began_ms;
}

static void work(struct command *t)
{
    struct backlog_command *s = (struct backlog_command *)t;
    struct source_query probe = command_source_query(t);
    const char *read = s->read.size > 0 ? buf_text(&s->read) : t->facts.cursor;
    int64_t began_ms = clock_wall_ms();
    s->good = source_query_backlog(&probe, read, &s->result, &s->err);
    if (!s->reading)
        find_oldest_unread(s, &probe, began_ms);
    if (!s->good && cancel_requested(t->cancel))
        error_set(&s->err, no_answer);
}

static void start_next(struct admin_context *context);

static bool step(struct command *t)
{
    struct backlog_command *s = (struct backlog_command *)t;
    struct instance_stats *stats = instance_stats(t->instance);
    free(stats->backlog.failure);
    if (!s->good) /* no news is no cure */
        s->result.restart =
            stats->backlog.asked_ms ? stats->backlog.result.restart : (struct error){ 0 };
    stats->backlog = (struct backlog_status){
        .asked_ms = consumer_stats(instance_consumer(t->instance))->seeks == s->seeks_before
                        ? stats->backlog.running_since_ms
                        : 0,
        .result = s->result,
        .misses_cursor = s->good && t->facts.cursor && s->result.unacked_bytes < 0,
        .failure = s->good ? NULL : xstrdup(s->err.cause),
    };
    stats->unread = s->unread;
    buf_free(&s->read);
    t->context->backlog_queries--;
    start_next(t->context);
    return true;
}

static void note_position(struct backlog_command *s, struct instance *i)
{
    struct health v;
    health_get(i, HEALTH_STALL_MS, &v);
    s->reading = !health_resume_position(i, &v, &s->read);
    if (s->reading)
        ring_last_checkpoint(instance_ring(i), &s->read);
    else
        s->unread.position_hash = map_hash(buf_span(&s->read));
    if (s->unread.position_hash == instance_stats(i)->unread.position_hash)
        s->unread = instance_stats(i)->unread;
}

static void start(struct admin_context *context, struct instance *i)
{
    static const struct command_kind kind = { "survey", sizeof(struct backlog_command), SIZE_MAX,
                                              work, step };
    struct instance_stats *stats = instance_stats(i);
    struct backlog_command *s = command_new(context, &kind, NULL, NULL, i);
    context->backlog_queries++;
    context->backlog_started_ms = stats->backlog.running_since_ms = clock_ms();
    stats->backlog.queued_since_ms = 0;
    s->seeks_before = consumer_stats(instance_consumer(i))->seeks;
    error_set(&s->err, "no thread could be started");
    note_position(s, i);
    command_wake_in(&s->command, GIVE_UP_MS);
    command_start(&s->command);
}

static void start_next(struct admin_context *context)
{
    struct instance *next = NULL;
    int64_t earliest_ms = INT64_MAX;
    for (size_t n = 0; !context->closing && n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        int64_t queued_ms = instance_stats(i)->backlog.queued_since_ms;
        if (queued_ms != 0 && queued_ms < earliest_ms) {
            next = i;
            earliest_ms = queued_ms;
        }
    }
    if (next)
        start(context, next);
}

static bool has_cursor(struct instance *i)
{
    if (instance_is_follower(i))
        return false;
    struct state_row facts = instance_state_read(instance_stored_state(i));
    bool stored = facts.cursor != NULL;
    state_row_free(&facts);
    return stored;
}

bool backlog_refresh(struct admin_context *context, struct instance *i, int64_t since_ms)
{
    struct backlog_status *note = &instance_stats(i)->backlog;
    if ((note->asked_ms != 0 && note->asked_ms >= since_ms) ||
        (!instance_reader(i) && !has_cursor(i)))
        return false;
    if (note->running_since_ms != 0)
        return clock_ms() - note->running_since_ms < OVERDUE_MS;
    if (context->backlog_queries < AT_ONCE)
        start(context, i);
    else if (note->queued_since_ms == 0)
        note->queued_since_ms = clock_ms();
    return clock_ms() - context->backlog_started_ms < OVERDUE_MS;
}

/* Without a client, not even filtered work may move the cursor. */
bool backlog_refresh_health(struct admin_context *context, struct instance *i)
{
    struct health v;
    health_get(i, HEALTH_STALL_MS, &v);
    if (v.state == HEALTH_STOPPED || v.state == HEALTH_RETRYING) {
        /* The verdict is certain, so this one is only for the lag. A stop asks for a new one. */
        int64_t failed_ms = clock_wall_ms() - v.reader.failed_at_ms;
        bool is_new = v.state == HEALTH_STOPPED && failed_ms >= 0 && failed_ms < FAILING_EVERY_MS;
        backlog_refresh(context, i, clock_ms() - (is_new ? failed_ms : FAILING_EVERY_MS));
        return false;
    }
    bool served = output_ops_of(instance_settings(i)->output)->consumer ||
                  !LIST_EMPTY(&consumer_stats(instance_consumer(i))->clients);
    bool caught_up = v.state == HEALTH_STREAMING && served && !v.error &&
                     v.lag_ms < HELD_BACK_LAG_MS && v.progress->held == 0;
    return backlog_refresh(context, i,
                           clock_ms() - (caught_up ? CAUGHT_UP_EVERY_MS : HELD_BACK_EVERY_MS));
}

static bool is_recent(const struct backlog_status *note)
{
    return note->asked_ms != 0 && clock_ms() - note->asked_ms < HEALTH_BACKLOG_MS;
}

struct backlog backlog_recent(struct instance *i)
{
    const struct backlog_status *note = &instance_stats(i)->backlog;
    return is_recent(note) && !note->failure ? note->result : backlog_unknown();
}

bool backlog_misses_cursor(struct instance *i)
{
    const struct backlog_status *note = &instance_stats(i)->backlog;
    return is_recent(note) && note->misses_cursor;
}

const char *backlog_failure(struct instance *i)
{
    const struct backlog_status *note = &instance_stats(i)->backlog;
    if (note->running_since_ms != 0 && clock_ms() - note->running_since_ms >= OVERDUE_MS)
        return no_answer;
    return is_recent(note) ? note->failure : NULL;
}
