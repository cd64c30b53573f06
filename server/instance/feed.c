#include "instance/feed.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/kvline.h"
#include "base/log.h"
#include "base/text.h"
#include "instance/feed_error.h"
#include "instance/feed_history.h"
#include "instance/scope.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "snapshot/queue.h"
#include "snapshot/snapshot.h"
#include "source/replay.h"
#include "store/appender.h"

enum {
    POLL_MS = 2,           /* for the shared reader; after SHARED_WAIT_MS it is SLOW_POLL_MS */
    SLOW_POLL_MS = 50,     /* also between two looks at the change log, from the source */
    SHARED_WAIT_MS = 3000, /* for a shared reader that has yet to reach the position */
    IDLE_WAIT_MS = 1000,
    PRUNE_MS = 3600 * 1000,
    /* After so many records the reader pauses, and is not woken for each transaction. */
    BUSY_RECORDS = 8,
    BUSY_PAUSE_MS = 2,
    /* How long a reader stays with the source if the change log has just failed it. */
    FIRST_STAY_MS = 100,
    LAST_STAY_MS = 30 * 1000,
    /* For struct drain_rate. */
    COMMITS_PER_SAMPLE = 64,
    DRAIN_MS = 250,
    APPEND_AT_LEAST_MS = 10 * 1000, /* since each new sequence copies the table definitions */
};

/* While a lone consumer acknowledges a whole ring within DRAIN_MS, nothing waits for long, so its
 * reader does not fill the change log. If it then slows down, the shared reader reads again what is
 * left in the ring. */
struct drain_rate {
    uint64_t commits, acked; /* the latter is the ring's count at since_ms */
    int64_t since_ms, append_until_ms;
    bool fast;
};

struct feed {
    struct feed_setup setup;
    const struct source_context *context;
    const struct source_ops *ops;
    struct changelog_query query;
    struct replay *replay;
    bool has_definitions; /* the history is that of the position: no first start or seek is due */
    bool moved;           /* by replaying, since the source last ran */
    bool source_failed;   /* at this position, so the change log has to do without it */
    int64_t next_prune_ms;
    bool as_new_as_upstream; /* that had no cursor when the feed was made */
    char *upstream_start;    /* its first */
    char *failed_at;         /* the position at which the source last failed, or NULL */

    /* While the source runs. */
    struct appender *appender;
    struct drain_rate drain;
    bool starting, returning;
    char *undecoded_at;       /* the position that the source has to pass, or NULL */
    struct error undecoded;   /* why */
    uint64_t checked_version; /* of the history, when history_needs_source was set */
    bool history_needs_source;
    int64_t next_look_ms, stay_ms, left_source_ms;
    struct buf looked_at; /* the position at the last look */
};

/* How a stretch of replaying has ended. */
enum replay_end {
    END_NONE,
    END_FAILED,
    END_AT_GAP,
    END_NEEDS_SOURCE,
};

struct feed *feed_new(const struct feed_setup *setup, const char *client_filter)
{
    const struct instance_settings *settings = setup->context->settings;
    struct feed *f = xcalloc(1, sizeof *f);
    f->setup = *setup;
    f->context = setup->context;
    f->ops = source_ops_of(settings);
    f->query = (struct changelog_query){
        .log = shared_reader_changelog(setup->shared),
        .wanted = scope_new(settings, client_filter, settings->output_needs.routing),
        .member = setup->member,
    };
    f->replay = replay_new(f->context);
    f->has_definitions = history_has_definitions(f->context->history);
    char *cursor = instance_state_cursor(shared_reader_upstream(setup->shared));
    f->as_new_as_upstream = !cursor;
    free(cursor);
    f->checked_version = UINT64_MAX;
    f->next_prune_ms = clock_ms() + PRUNE_MS;
    return f;
}

static void end_appending(struct feed *f)
{
    if (f->appender)
        emitter_set_appender(f->context->emitter, NULL);
    appender_free(f->appender);
    f->appender = NULL;
}

void feed_free(struct feed *f)
{
    if (!f)
        return;
    replay_free(f->replay);
    buf_free(&f->looked_at);
    free(f->undecoded_at);
    free(f->failed_at);
    free(f->upstream_start);
    free((char *)f->query.wanted);
    free(f);
}

static bool discards(const struct feed *f)
{
    return f->setup.member && f->context->settings->output_needs.discards;
}

static bool is_alone(const struct feed *f)
{
    return f->setup.member && !f->context->settings->upstream &&
           shared_reader_state(f->setup.shared) == SHARED_ABSENT;
}

/* Whether only the source can make the history fit for the next change. */
static bool history_needs_source(struct feed *f)
{
    struct history *h = f->context->history;
    if (f->checked_version != history_version(h))
        f->history_needs_source =
            history_has_overrides(h) || !replay_column_filter_is_current(f->context);
    f->checked_version = history_version(h);
    return f->history_needs_source;
}

/* A snapshot must see the DDL that comes after its request, so it is opened without delay. Returns
 * false if the emitter fails. */
static bool open_new_snapshots(struct feed *f)
{
    return !f->setup.snapshots || !snapshot_queue_has_changes(f->setup.snapshots) ||
           snapshot_rewind(f->context->snapshot);
}

static bool between_transactions(const struct feed *f)
{
    return emitter_unfinished(f->context->emitter).size == 0;
}

/* Returns false if the reader is to go to the source instead of waiting. */
static bool await_records(struct feed *f, struct changelog_reader *r, size_t just_read)
{
    struct cancel *cancel = f->context->cancel;
    f->setup.stats->behind_since_ms = 0;
    if (between_transactions(f) && snapshot_busy(f->context->snapshot))
        return false;
    if (!f->setup.member && just_read == 0 && changelog_is_full(f->query.log))
        return false;
    ring_flush(f->setup.ring);
    if (between_transactions(f) && clock_ms() >= f->next_prune_ms) {
        f->next_prune_ms = clock_ms() + PRUNE_MS;
        feed_history_prune(f->context);
    }
    if (just_read >= BUSY_RECORDS) {
        cancel_sleep(cancel, BUSY_PAUSE_MS);
    } else {
        f->context->stats->idle = true;
        changelog_wait(r, IDLE_WAIT_MS, cancel);
        f->context->stats->idle = false;
    }
    f->setup.stats->behind_since_ms = clock_ms();
    return true;
}

static enum replay_end replay_records(struct feed *f, struct changelog_reader *r, struct error *err)
{
    struct record record;
    f->setup.stats->behind_since_ms = clock_ms();
    f->context->stats->streaming = true;
    replay_begin(f->replay, !scope_has_same_columns(changelog_reader_scope(r), f->query.wanted));
    for (size_t count = 0; !cancel_requested(f->context->cancel); count++) {
        enum changelog_result found = changelog_read(r, &record, err);
        if (found == CHANGELOG_FAILED || found == CHANGELOG_AT_GAP)
            return found == CHANGELOG_AT_GAP ? END_AT_GAP : END_FAILED;
        if (found == CHANGELOG_AT_NEWEST) {
            if (between_transactions(f) && !open_new_snapshots(f))
                break;
            if (!await_records(f, r, count))
                return END_NEEDS_SOURCE;
            count = 0;
            continue;
        }
        enum replay_result result = replay_record(f->replay, &record, err);
        if (result == REPLAY_NEEDS_SOURCE) {
            f->undecoded = *err;
            return END_NEEDS_SOURCE;
        }
        if (result == REPLAY_FAILED || (record.kind == RECORD_CHECKPOINT && !open_new_snapshots(f)))
            break;
    }
    return END_FAILED;
}

/* For a first start. A follower that is as new as its upstream starts where that does. Otherwise
 * the newest record will do, unless the shared reader is making up for a member that lags. */
static struct changelog_reader *open_at_newest(struct feed *f)
{
    char *cursor = instance_state_cursor(shared_reader_upstream(f->setup.shared));
    if (f->as_new_as_upstream && !f->upstream_start)
        f->upstream_start = xstrdup(cursor);
    struct changelog_reader *r =
        f->upstream_start ? changelog_open_at(&f->query, f->upstream_start) : NULL;
    if (!r && cursor && (r = changelog_open_newest(&f->query)) &&
        f->ops->compare(changelog_reader_position(r), cursor) == POSITION_BEFORE) {
        changelog_close(r);
        r = NULL;
    }
    free(cursor);
    return r;
}

static bool starts_at_newest(const struct feed *f)
{
    const struct instance_settings *s = f->context->settings;
    return !f->setup.member || (s->upstream && !s->has_start_position && !f->context->canal_cursor);
}

/* Returns a reader at a place that the reader may jump to, or NULL. */
static struct changelog_reader *open_for_jump(struct feed *f, const char *position)
{
    uint64_t from_changelog;
    if (position && !f->has_definitions) {
        bool found = kvline_get_number(position, FEED_SEEK_WORD, &from_changelog);
        return found ? changelog_open_at(&f->query, position) : NULL;
    }
    if (!position)
        return starts_at_newest(f) ? open_at_newest(f) : NULL;
    struct changelog_reader *r = discards(f) ? changelog_open_newest(&f->query) : NULL;
    if (r && !position_is_reached(f->ops->compare(position, changelog_reader_position(r))))
        return r;
    changelog_close(r);
    return NULL;
}

/* Whether the shared reader is expected to bring the changes after position, which may be NULL. */
static bool is_worth_waiting(const struct feed *f, const char *position, int64_t waited_ms)
{
    enum shared_state state = shared_reader_state(f->setup.shared);
    if (state == SHARED_UNDECIDED)
        return true;
    if (state == SHARED_ABSENT || (position ? !f->has_definitions : !starts_at_newest(f)))
        return false;
    if (!f->setup.member)
        return position && state == SHARED_STARTING && waited_ms < SHARED_WAIT_MS;
    if (discards(f) || state == SHARED_PAUSED)
        return true;
    char *newest = changelog_newest(f->query.log, f->query.wanted);
    bool passed = position && newest && f->ops->compare(newest, position) != POSITION_BEFORE &&
                  !changelog_has(f->query.log, f->query.wanted, position);
    free(newest);
    if (passed || state == SHARED_STOPPED)
        return false;
    bool first_start = !position && state == SHARED_STARTING;
    return state == SHARED_RETRYING || first_start || waited_ms < SHARED_WAIT_MS;
}

/* Returns a reader of what comes next, or NULL. *jumps says that it does not stand at position. */
static struct changelog_reader *find_records(struct feed *f, const char *position, bool *jumps)
{
    f->setup.stats->behind_since_ms = 0;
    for (int64_t began_ms = clock_ms();;) {
        int64_t waited_ms = clock_ms() - began_ms;
        struct changelog_reader *r =
            position && f->has_definitions ? changelog_open_at(&f->query, position) : NULL;
        *jumps = !r;
        if (r || (r = open_for_jump(f, position)))
            return r;
        if (!is_worth_waiting(f, position, waited_ms) ||
            !cancel_sleep(f->context->cancel, waited_ms < SHARED_WAIT_MS ? POLL_MS : SLOW_POLL_MS))
            return NULL;
    }
}

/* For a first start or a seek. A first start has no field filter records of its own, and an
 * instance without an output has the same as the change log. An observer's are those of a cursor,
 * and only the source can bring them up to date. */
static bool adopt_definitions(struct feed *f, struct changelog_reader *r, const char *position)
{
    bool same_columns = scope_has_same_columns(changelog_reader_scope(r), f->query.wanted);
    if (!f->setup.member && !same_columns)
        return false;
    return feed_history_adopt(f->context, r, position, !position || (discards(f) && same_columns));
}

/* Makes the history fit for the records of r. The source is asked first, since it knows the DDL up
 * to the present; but not if it might skip to its end. */
static enum replay_end prepare_history(struct feed *f, struct changelog_reader *r,
                                       const char *position, bool jumps)
{
    bool without_source = f->source_failed || f->context->settings->auto_reset;
    bool for_columns = position && !replay_column_filter_is_current(f->context);
    if (!without_source && (for_columns || (!jumps && history_has_overrides(f->context->history))))
        return END_NEEDS_SOURCE;
    if (for_columns)
        feed_history_update_columns(f->context, &f->query, changelog_reader_position(r));
    if (jumps && !adopt_definitions(f, r, position))
        return END_NEEDS_SOURCE;
    if (jumps && !emitter_start(f->context->emitter, span_of(changelog_reader_position(r))))
        return END_FAILED;
    if (position || replay_column_filter_is_current(f->context))
        return END_NONE;
    /* The names mean the columns that have them now, so the records that the source is about to
     * commit belong to the first position. */
    ring_expect_start(f->setup.ring);
    return END_NEEDS_SOURCE;
}

static void log_start(const struct feed *f, const struct changelog_reader *r)
{
    char *position = source_shorten_position(f->context->settings, changelog_reader_position(r));
    log_info(f->context->settings->name, "replaying the change log from %s", position);
    free(position);
}

static enum replay_end replay_stretch(struct feed *f, const char **position, struct error *err)
{
    bool jumps;
    struct changelog_reader *r = find_records(f, *position, &jumps);
    if (!r)
        return cancel_requested(f->context->cancel) ? END_FAILED : END_NEEDS_SOURCE;
    f->undecoded.cause[0] = '\0';
    enum replay_end end = prepare_history(f, r, *position, jumps);
    bool ready = end == END_NONE;
    if (ready && !f->moved) {
        f->setup.left_source(f->setup.arg);
        log_start(f, r);
    }
    f->moved |= ready;
    f->source_failed &= !ready;
    if (ready)
        end = replay_records(f, r, err);
    changelog_close(r);
    emitter_get_error(f->context->emitter, err);
    *position = emitter_rewind(f->context->emitter);
    if (f->undecoded.cause[0])
        text_replace(&f->undecoded_at, *position);
    if (end != END_FAILED && f->context->snapshot && !snapshot_rewind(f->context->snapshot))
        return END_FAILED;
    return end;
}

static bool must_stay(struct feed *f)
{
    return !f->setup.member || !f->has_definitions || f->undecoded_at || history_needs_source(f);
}

static void begin_appending(struct feed *f, struct span position)
{
    struct appender_setup setup = { f->query.log, f->query.wanted, f->context->cancel, true };
    f->appender = appender_new(&setup, position, f->context->history);
    emitter_set_appender(f->context->emitter, f->appender);
}

/* A reader that keeps coming back to the source stays longer each time. */
static void begin_source(struct feed *f, const char *position)
{
    int64_t now_ms = clock_ms();
    bool soon = f->left_source_ms > 0 && now_ms - f->left_source_ms < LAST_STAY_MS;
    f->stay_ms = soon ? MIN(MAX(2 * f->stay_ms, FIRST_STAY_MS), LAST_STAY_MS) : 0;
    if (snapshot_busy(f->context->snapshot))
        f->stay_ms = 0;
    f->next_look_ms = now_ms + f->stay_ms;
    f->left_source_ms = 0;
    f->looked_at.size = 0;
    f->returning = f->source_failed = false;
    f->context->stats->streaming = false;
    f->setup.stats->may_return_ms = must_stay(f) ? INT64_MAX : f->next_look_ms;
    f->setup.stats->on_source = true;
    if (position && f->has_definitions && is_alone(f) && between_transactions(f))
        begin_appending(f, span_of(position));
}

/* Returns false if cancelled. */
static bool await_upstream_resumed(struct feed *f)
{
    f->setup.stats->behind_since_ms = 0;
    while (f->setup.member && shared_reader_state(f->setup.shared) == SHARED_PAUSED) {
        if (!cancel_sleep(f->context->cancel, SLOW_POLL_MS))
            return false;
    }
    return true;
}

bool feed_replay(struct feed *f, const char **position, struct error *err)
{
    enum replay_end end = changelog_load(f->query.log, err) ? END_AT_GAP : END_FAILED;
    text_replace(&f->undecoded_at, NULL);
    f->setup.stats->replaying = true;
    while (end == END_AT_GAP)
        end = replay_stretch(f, position, err);
    if (end == END_NEEDS_SOURCE && !await_upstream_resumed(f))
        end = END_FAILED;
    f->setup.stats->replaying = false;
    f->setup.stats->behind_since_ms = 0;
    if (end == END_FAILED)
        return false;
    *err = (struct error){ .transient = true };
    begin_source(f, *position);
    f->moved = false;
    return true;
}

void feed_on_start(struct feed *f)
{
    end_appending(f);
    f->starting = true;
}

/* The shared reader may always be a little behind, so the previous look's position counts too. */
static bool look_for_return(struct feed *f, struct span position)
{
    struct changelog *log = f->query.log;
    bool had =
        f->looked_at.size > 0 && changelog_has(log, f->query.wanted, buf_text(&f->looked_at));
    f->looked_at.size = 0;
    buf_add_span(&f->looked_at, position);
    f->next_look_ms = clock_ms() + SLOW_POLL_MS;
    return had || changelog_has(log, f->query.wanted, buf_text(&f->looked_at));
}

static void note_progress(struct feed *f, struct span position)
{
    char *text = text_copy(position);
    enum position_order order = f->ops->compare(text, f->undecoded_at);
    if (order == POSITION_AFTER || order == POSITION_INCOMPARABLE)
        text_replace(&f->undecoded_at, NULL);
    free(text);
}

static bool drains_fast(struct feed *f)
{
    const struct instance_settings *s = f->context->settings;
    struct drain_rate *d = &f->drain;
    if (++d->commits % COMMITS_PER_SAMPLE != 0 || s->changelog_keep_hours > 0)
        return d->fast;
    int64_t now_ms = clock_ms();
    uint64_t acked = ring_bounds(f->setup.ring).acked;
    bool late = now_ms - d->since_ms > DRAIN_MS;
    if (!late && acked - d->acked < (uint64_t)s->ring_entries)
        return d->fast;
    if (late && d->fast)
        d->append_until_ms = now_ms + APPEND_AT_LEAST_MS;
    d->acked = acked;
    d->since_ms = now_ms;
    return d->fast = !late && now_ms >= d->append_until_ms;
}

bool feed_on_commit(struct feed *f, struct span position)
{
    bool started = f->starting;
    f->starting = false;
    f->has_definitions = true;
    if (!f->setup.stats->on_source)
        return true;
    if (f->undecoded_at)
        note_progress(f, position);
    bool alone = is_alone(f);
    if (alone && drains_fast(f))
        end_appending(f);
    else if (alone && !f->appender)
        begin_appending(f, position);
    if (alone && f->setup.stats->may_return_ms != INT64_MAX)
        return true;
    /* The source validates the field filters after its start. */
    bool stays = must_stay(f) || (started && column_filter_is_set(&f->context->settings->filter));
    f->setup.stats->may_return_ms = stays ? INT64_MAX : f->next_look_ms;
    if (alone)
        return true;
    end_appending(f);
    if (stays || snapshot_busy(f->context->snapshot))
        return true;
    enum shared_state state = shared_reader_state(f->setup.shared);
    if (started && (discards(f) || state == SHARED_STARTING))
        f->returning = true;
    else if (clock_ms() >= f->next_look_ms)
        f->returning = look_for_return(f, position);
    return !f->returning;
}

bool feed_end_source(struct feed *f, const char *position, struct error *err)
{
    struct changelog *log = f->query.log;
    bool cancelled = cancel_requested(f->context->cancel);
    f->setup.stats->on_source = false;
    end_appending(f);
    if (f->returning || cancelled) {
        f->left_source_ms = clock_ms();
        return !cancelled;
    }
    bool lacks = feed_error_is_gap(err);
    if (position && !f->undecoded_at && (lacks || err->transient)) {
        char *reach = changelog_reach(log, f->query.wanted, position, CHANGELOG_ALL);
        bool had_turn = f->failed_at && strcmp(f->failed_at, position) == 0;
        f->source_failed = reach != NULL;
        free(reach);
        text_replace(&f->failed_at, position);
        if (f->source_failed && !had_turn)
            return true;
    }
    if (position && lacks)
        feed_error_explain_gap(f->context->settings, &f->query, position,
                               f->undecoded_at ? &f->undecoded : NULL, err);
    return false;
}
