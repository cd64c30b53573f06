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
    MAX_QUERIES = 16,  /* at once, since many instances may share one server */
    OVERDUE_MS = 1500, /* nobody waits for a query that has run this long */
    QUERY_TIMEOUT_MS = 10 * 1000,
    /* The intervals of backlog_refresh_health, and the lag from which a cursor counts as held
     * back. */
    HELD_BACK_EVERY_MS = 5000,
    CAUGHT_UP_EVERY_MS = 60 * 1000,
    FAILING_EVERY_MS = 60 * 1000,
    HELD_BACK_LAG_MS = 1000,
};

static const char no_answer[] = "the source has not answered";

struct backlog_command {
    struct command command;
    struct buf read; /* the reader's position */
    uint64_t seeks_before;
    struct backlog result;
    bool reading; /* the reader is reading; otherwise the query also updates unread */
    struct unread_status unread;
    struct error err;
    bool good, found;
};

/* Updates b->unread. The oldest unread change stays the same while the reader's position does, so
 * it is searched for only once. */
static void find_oldest_unread(struct backlog_command *b, const struct source_query *query,
                               int64_t began_ms)
{
    struct unread_status *unread = &b->unread;
    int64_t bytes = b->good ? b->result.unread_bytes : -1;
    if (unread->oldest_ms > 0)
        return;
    if (bytes <= 0) {
        unread->empty = bytes == 0;
    } else if ((bytes != unread->bytes || !unread->empty) && clock_ms() >= unread->retry_ms) {
        int64_t time_ms;
        bool answered = source_query_next_change_time(query, buf_text(&b->read), &time_ms);
        unread->oldest_ms = answered ? time_ms : 0;
        unread->empty = answered && time_ms == 0;
        unread->retry_ms = answered ? 0 : clock_ms() + FAILING_EVERY_MS;
    }
    unread->bytes = bytes;
    if (unread->empty)
        unread->empty_at_ms = began_ms;
}

/* The purge threatens only what the change log does not keep. */
static void query_beyond_changelog(struct backlog_command *b, struct source_query query,
                                   const char *read)
{
    struct state_row stored = { .source = query.stored->source,
                                .cursor = source_query_changelog_end(&query),
                                .filter = query.stored->filter };
    int64_t unacked_bytes = b->result.unacked_bytes;
    query.stored = &stored;
    if (stored.cursor) {
        b->good = source_query_backlog(&query, read, &b->result, &b->err);
        b->found = b->result.unacked_bytes >= 0;
        b->result.unacked_bytes = unacked_bytes;
    }
    free(stored.cursor);
}

static void query_source(struct command *cmd)
{
    struct backlog_command *b = (struct backlog_command *)cmd;
    struct source_query query = command_source_query(cmd);
    const char *read = b->read.size > 0 ? buf_text(&b->read) : cmd->stored.cursor;
    int64_t began_ms = clock_wall_ms();
    b->good = source_query_backlog(&query, read, &b->result, &b->err);
    b->found = b->result.unacked_bytes >= 0;
    if (b->good)
        query_beyond_changelog(b, query, read);
    if (!b->reading)
        find_oldest_unread(b, &query, began_ms);
    if (!b->good && cancel_requested(cmd->cancel))
        error_set(&b->err, no_answer);
}

static void start_next_queued(struct admin_context *context);

static bool store_result(struct command *cmd)
{
    struct backlog_command *b = (struct backlog_command *)cmd;
    struct instance_stats *stats = instance_stats(cmd->instance);
    free(stats->backlog.failure);
    if (!b->good) /* a failed query does not show that a restart would work again */
        b->result.restart =
            stats->backlog.asked_ms ? stats->backlog.result.restart : (struct error){ 0 };
    stats->backlog = (struct backlog_status){
        .asked_ms = consumer_stats(instance_consumer(cmd->instance))->seeks == b->seeks_before
                        ? stats->backlog.running_since_ms
                        : 0,
        .result = b->result,
        .finds_cursor = b->good && b->found,
        .misses_cursor = b->good && cmd->stored.cursor && !b->found,
        .failure = b->good ? NULL : xstrdup(b->err.cause),
    };
    stats->unread = b->unread;
    buf_free(&b->read);
    cmd->context->backlog_queries--;
    start_next_queued(cmd->context);
    return true;
}

static void set_read_position(struct backlog_command *b, struct instance *i)
{
    struct health h;
    health_get(i, HEALTH_STALL_MS, &h);
    b->reading = !health_resume_position(i, &h, &b->read);
    if (b->reading)
        instance_source_position(i, &b->read);
    else
        b->unread.position_hash = map_hash(buf_span(&b->read));
    if (b->unread.position_hash == instance_stats(i)->unread.position_hash)
        b->unread = instance_stats(i)->unread;
}

static void start_query(struct admin_context *context, struct instance *i)
{
    static const struct command_kind kind = { "backlog", sizeof(struct backlog_command), SIZE_MAX,
                                              query_source, store_result };
    struct instance_stats *stats = instance_stats(i);
    struct backlog_command *b = command_new(context, &kind, NULL, NULL, i);
    context->backlog_queries++;
    context->backlog_started_ms = stats->backlog.running_since_ms = clock_ms();
    stats->backlog.queued_since_ms = 0;
    b->seeks_before = consumer_stats(instance_consumer(i))->seeks;
    error_set(&b->err, "no thread could be started");
    set_read_position(b, i);
    command_wake_in(&b->command, QUERY_TIMEOUT_MS);
    command_start(&b->command);
}

static void start_next_queued(struct admin_context *context)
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
        start_query(context, next);
}

static bool has_cursor(struct instance *i)
{
    if (instance_is_passive(i))
        return false;
    struct state_row stored = instance_state_read(instance_stored_state(i));
    bool found = stored.cursor != NULL;
    state_row_free(&stored);
    return found;
}

bool backlog_refresh(struct admin_context *context, struct instance *i, int64_t since_ms)
{
    struct backlog_status *last = &instance_stats(i)->backlog;
    if ((last->asked_ms != 0 && last->asked_ms >= since_ms) ||
        (!instance_reader(i) && !has_cursor(i)))
        return false;
    if (last->running_since_ms != 0)
        return clock_ms() - last->running_since_ms < OVERDUE_MS;
    if (context->backlog_queries < MAX_QUERIES)
        start_query(context, i);
    else if (last->queued_since_ms == 0)
        last->queued_since_ms = clock_ms();
    return clock_ms() - context->backlog_started_ms < OVERDUE_MS;
}

/* An instance without a client never counts as caught up, since then not even the changes that the
 * filter excludes may move the cursor. */
bool backlog_refresh_health(struct admin_context *context, struct instance *i)
{
    struct health h;
    health_get(i, HEALTH_STALL_MS, &h);
    if (h.state == HEALTH_STOPPED || h.state == HEALTH_RETRYING) {
        /* The instance is unhealthy anyway, so this query serves only to measure the lag. A new
         * fatal error calls for a new query. */
        int64_t failed_ms = clock_wall_ms() - h.reader.failed_at_ms;
        bool is_new = h.state == HEALTH_STOPPED && failed_ms >= 0 && failed_ms < FAILING_EVERY_MS;
        backlog_refresh(context, i, clock_ms() - (is_new ? failed_ms : FAILING_EVERY_MS));
        return false;
    }
    bool has_consumer = output_ops_of(instance_settings(i)->output)->consumer ||
                        instance_settings(i)->output_needs.discards ||
                        !LIST_EMPTY(&consumer_stats(instance_consumer(i))->clients);
    bool caught_up = h.state == HEALTH_STREAMING && has_consumer && !h.problem &&
                     h.lag_ms < HELD_BACK_LAG_MS && h.source.held == 0;
    return backlog_refresh(context, i,
                           clock_ms() - (caught_up ? CAUGHT_UP_EVERY_MS : HELD_BACK_EVERY_MS));
}

static bool is_recent(const struct backlog_status *last)
{
    return last->asked_ms != 0 && clock_ms() - last->asked_ms < HEALTH_BACKLOG_MS;
}

struct backlog backlog_recent(struct instance *i)
{
    const struct backlog_status *last = &instance_stats(i)->backlog;
    return is_recent(last) && !last->failure ? last->result : backlog_unknown();
}

bool backlog_finds_cursor(struct instance *i)
{
    const struct backlog_status *last = &instance_stats(i)->backlog;
    return is_recent(last) && last->finds_cursor;
}

bool backlog_misses_cursor(struct instance *i)
{
    const struct backlog_status *last = &instance_stats(i)->backlog;
    return is_recent(last) && last->misses_cursor;
}

const char *backlog_failure(struct instance *i)
{
    const struct backlog_status *last = &instance_stats(i)->backlog;
    if (last->running_since_ms != 0 && clock_ms() - last->running_since_ms >= OVERDUE_MS)
        return no_answer;
    return is_recent(last) ? last->failure : NULL;
}
