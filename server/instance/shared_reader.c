#include "instance/shared_reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/worker.h"
#include "instance/backoff.h"
#include "instance/scope.h"
#include "protocol/alloc.h"
#include "source/remedy.h"
#include "store/appender.h"
#include "store/changelog_reader.h"

enum {
    FIRST_CURSOR_POLL_MS = 2,
    FIRST_CURSOR_POLLS = 500,
    NEXT_START_POLL_MS = 200,
    MAX_REFUSALS = 2,
};

struct shared_reader {
    struct changelog *log;
    struct instance_state *upstream;
    struct source_stats stats;
    struct worker *worker;
    struct shared_reader_setup setup; /* of the worker; it owns client_filter */

    pthread_mutex_t lock;
    _Atomic enum shared_state state; /* changes under the lock */
    struct shared_status status;
};

/* A position at which the thread can start. */
struct start {
    char *position;
    const struct changelog_member *member;
    bool in_changelog; /* which has the definitions; otherwise it is the member's cursor */
};

/* The thread's own. */
struct shared_run {
    struct shared_reader *reader;
    const struct source_ops *ops;
    struct source_context context;
    char *scope;
    struct appender *appender;
    bool at_follower;  /* it has not yet read anything from a follower's cursor */
    struct buf failed; /* the positions, each with its zero byte, from which it could not go on */
};

struct shared_reader *shared_reader_new(struct changelog *log, struct instance_state *upstream)
{
    struct shared_reader *s = xcalloc(1, sizeof *s);
    s->log = log;
    s->upstream = upstream;
    pthread_mutex_init(&s->lock, NULL);
    return s;
}

void shared_reader_free(struct shared_reader *s)
{
    pthread_mutex_destroy(&s->lock);
    free(s);
}

/* With the lock. Returns whether failure differs from the one that the state has already. */
static bool update_status(struct shared_reader *s, enum shared_state state,
                          const struct error *failure)
{
    bool is_new =
        failure && (state != s->state || strcmp(failure->cause, s->status.failure.cause) != 0);
    s->state = state;
    if (failure)
        s->status.failure = *failure;
    if (is_new)
        s->status.failed_at_ms = clock_wall_ms();
    return is_new;
}

/* Once the thread is cancelled, the state is the event loop's to set. */
static void report(struct shared_run *run, enum shared_state state, const struct error *failure)
{
    struct shared_reader *s = run->reader;
    pthread_mutex_lock(&s->lock);
    bool current = !cancel_requested(run->context.cancel);
    bool is_new = current && update_status(s, state, failure);
    s->status.failures += current && failure;
    pthread_mutex_unlock(&s->lock);
    if (is_new && failure->transient)
        log_failure(LOG_LEVEL_WARNING, s->setup.settings->name, "will keep trying", failure);
    else if (is_new) /* each destination that it concerns reports it, with the remedy */
        log_warning(s->setup.settings->name, "the change log cannot go on: %s", failure->cause);
}

static bool has_failed_at(const struct shared_run *run, const char *position)
{
    for (size_t at = 0; at < run->failed.size;) {
        const char *failed = (const char *)run->failed.data + at;
        if (strcmp(failed, position) == 0 ||
            position_is_reached(run->ops->compare(failed, position)))
            return true;
        at += strlen(failed) + 1;
    }
    return false;
}

static void note_failed(struct shared_run *run, const char *position)
{
    buf_add(&run->failed, position, strlen(position) + 1);
}

/* Where m would have to go to the source. If the source has failed there, that is where the next
 * part of the change log ends. */
static struct start start_for(const struct shared_run *run, const struct changelog_member *m)
{
    struct changelog *log = run->reader->log;
    struct start start = { xstrdup(m->cursor), m, false };
    if (m->arg == run->reader->setup.preferred && m->cursor && !has_failed_at(run, m->cursor))
        return start;
    while (start.position) {
        char *reach = changelog_reach(log, m->wanted, start.position, CHANGELOG_ALL);
        if (reach) {
            free(start.position);
            start = (struct start){ reach, m, true };
        }
        if (!has_failed_at(run, start.position))
            break;
        char *end = changelog_find_gap(log, m->wanted, start.position).end;
        free(start.position);
        start = (struct start){ end, m, true };
    }
    return start;
}

static bool drop_unless_defining(void *history, struct span key, struct span value)
{
    (void)value;
    if (!history_key_is_definition(key))
        history_restore(history, key, (struct span){ 0 });
    return true;
}

/* The cursor may have moved since start was made, so its position is replaced. After a seek a
 * member has no definitions yet. */
static bool load_stored(const struct shared_run *run, struct start *start, struct history *h)
{
    struct state_row row = { 0 };
    struct history *overrides = history_new();
    bool good = instance_state_load(start->member->arg, INSTANCE_STATE_HISTORY, h, &row,
                                    &(struct error){ 0 }) &&
                row.cursor && row.source && strcmp(row.source, run->ops->config.name) == 0 &&
                history_has_definitions(h);
    if (good)
        text_replace(&start->position, row.cursor);
    if (start->member->arg == run->reader->setup.preferred)
        history_copy(h, HISTORY_OVERRIDES, overrides);
    history_each(h, span_of(""), drop_unless_defining, h);
    history_copy(overrides, "", h);
    history_free(overrides);
    state_row_free(&row);
    return good;
}

static struct history *load_history(const struct shared_run *run, struct start *start)
{
    struct history *h = history_new();
    bool good = false;
    if (start->in_changelog) {
        struct changelog_query query = { run->reader->log, start->member->wanted, .or_end = true };
        struct changelog_reader *r = changelog_open_at(&query, start->position);
        good = r && changelog_reader_definitions(r, h);
        changelog_close(r);
    }
    if (!good)
        good = !has_failed_at(run, start->member->cursor) && load_stored(run, start, h);
    history_commit(h);
    if (!good)
        history_free(h);
    return good ? h : NULL;
}

static bool comes_before(const struct shared_run *run, const struct start *a, const struct start *b)
{
    const void *preferred = run->reader->setup.preferred;
    if (a->member->arg == preferred || b->member->arg == preferred)
        return a->member->arg == preferred;
    enum position_order order = run->ops->compare(a->position, b->position);
    return order == POSITION_BEFORE || (order == POSITION_SAME && a->in_changelog);
}

/* Sets context.history, and returns its position. Returns NULL if no member has one. */
static char *choose_start(struct shared_run *run)
{
    size_t count;
    struct changelog_member *members = changelog_members(run->reader->log, &count);
    struct start *starts = xcalloc(count + 1, sizeof *starts);
    char *position = NULL;
    for (size_t n = 0; n < count; n++)
        starts[n] = start_for(run, &members[n]);
    for (struct start *best = starts; best && !position;) {
        best = NULL;
        for (struct start *s = starts; s < starts + count; s++) {
            if (s->position && (!best || comes_before(run, s, best)))
                best = s;
        }
        if (best && (run->context.history = load_history(run, best))) {
            position = xstrdup(best->position);
            run->at_follower = !best->in_changelog && best->member->arg != run->reader->upstream;
        }
        if (best)
            text_replace(&best->position, NULL);
    }
    for (size_t n = 0; n < count; n++)
        free(starts[n].position);
    free(starts);
    changelog_free_members(members, count);
    return position;
}

static void begin_sequence(struct shared_run *run, struct span position)
{
    struct appender_setup setup = { run->reader->log, run->scope, run->context.cancel, false };
    run->appender = appender_new(&setup, position, run->context.history);
    emitter_set_appender(run->context.emitter, run->appender);
}

/* Also for a source that is about to jump: no reader may take that for a step. */
static void end_sequence(void *shared_run)
{
    struct shared_run *run = shared_run;
    emitter_set_appender(run->context.emitter, NULL);
    appender_free(run->appender);
    run->appender = NULL;
}

static bool on_commit(void *shared_run, struct span position)
{
    struct shared_run *run = shared_run;
    if (!run->appender)
        begin_sequence(run, position);
    if (run->reader->state != SHARED_RUNNING)
        report(run, SHARED_RUNNING, NULL);
    return true;
}

static bool lacks_first_cursor(struct changelog *log)
{
    size_t count;
    struct changelog_member *members = changelog_members(log, &count);
    bool lacks = false;
    for (size_t n = 0; n < count; n++)
        lacks |= members[n].starts_at_newest && !members[n].cursor;
    changelog_free_members(members, count);
    return lacks;
}

/* So a follower that is configured together with its upstream starts where that does. */
static void await_new_followers(struct shared_run *run)
{
    for (int n = 0; n < FIRST_CURSOR_POLLS && lacks_first_cursor(run->reader->log) &&
                    cancel_sleep(run->context.cancel, FIRST_CURSOR_POLL_MS);
         n++)
        continue;
}

/* A source that refuses a position may only be lagging, so its error is transient. But a follower's
 * cursor may be of another source, and must not hold up the rest. */
static bool gives_up(struct shared_run *run, bool was_streaming, int *refusals)
{
    run->at_follower &= !was_streaming;
    *refusals = atomic_exchange(&run->context.stats->connected, false) ? *refusals + 1 : 0;
    if (!run->at_follower || *refusals < MAX_REFUSALS)
        return false;
    char *own = instance_state_cursor(run->reader->upstream);
    bool has_other = own && !has_failed_at(run, own);
    free(own);
    return has_other;
}

/* Runs the source from position until a fatal error or the cancellation. */
static void read_source(struct shared_run *run, const char *position)
{
    struct source_context *context = &run->context;
    struct emitter_setup emitter = { .history = context->history,
                                     .cancel = context->cancel,
                                     .without_markers = context->settings->filter.transaction_entry,
                                     .with_routing = true,
                                     .starting = end_sequence,
                                     .committed = on_commit,
                                     .arg = run };
    context->emitter = emitter_new(&emitter, position);
    void *source = run->ops->open(context);
    begin_sequence(run, span_of(position));
    await_new_followers(run);
    struct error err = { .transient = true };
    int refusals = 0;
    for (struct backoff backoff = { 0 }; err.transient && !cancel_requested(context->cancel);) {
        if (!run->appender)
            begin_sequence(run, span_of(position));
        backoff_begin_attempt(&backoff);
        run->ops->run(source, position, &err);
        emitter_get_error(context->emitter, &err);
        position = emitter_rewind(context->emitter);
        bool was_streaming = atomic_exchange(&context->stats->streaming, false);
        if (err.transient && gives_up(run, was_streaming, &refusals))
            break;
        remedy_name_instance(&err, context->settings->name);
        report(run, err.transient ? SHARED_RETRYING : SHARED_STOPPED, &err);
        if (!err.transient || emitter_unfinished(context->emitter).size == 0)
            end_sequence(run);
        if (err.transient)
            backoff_sleep(&backoff, was_streaming, context->cancel);
    }
    end_sequence(run);
    note_failed(run, position);
    run->ops->close(source);
    emitter_free(context->emitter);
}

static void read_until_cancelled(struct shared_run *run)
{
    struct cancel *cancel = run->context.cancel;
    for (int polls = 0; !cancel_requested(cancel); polls++) {
        struct error err;
        bool loaded = changelog_load(run->reader->log, &err);
        char *position = loaded ? choose_start(run) : NULL;
        if (!loaded)
            report(run, SHARED_RETRYING, &err);
        if (position) {
            report(run, SHARED_STARTING, NULL);
            read_source(run, position);
            history_free(run->context.history);
            free(position);
        } else {
            bool soon = run->failed.size == 0 && polls < FIRST_CURSOR_POLLS;
            cancel_sleep(cancel, soon ? FIRST_CURSOR_POLL_MS : NEXT_START_POLL_MS);
        }
    }
}

static void run_thread(void *shared_reader, struct cancel *cancel)
{
    struct shared_reader *s = shared_reader;
    const struct instance_settings *settings = s->setup.settings;
    struct error err;
    struct filter *filter = filter_new(&settings->filter, s->setup.client_filter, &err);
    struct shared_run run = {
        .reader = s,
        .ops = source_ops_of(settings),
        .scope = scope_new(settings, s->setup.client_filter, true),
        .context = { .settings = settings,
                     .filter = filter,
                     .cancel = cancel,
                     .spool = spool_new(s->setup.spool_dir, (uint64_t)settings->spool_memory_bytes,
                                        (uint64_t)settings->max_spool_bytes),
                     .stats = &s->stats,
                     .shared = true },
    };
    if (filter)
        read_until_cancelled(&run);
    else
        report(&run, SHARED_STOPPED, &err);
    spool_free(run.context.spool);
    filter_free(filter);
    free(run.scope);
    buf_free(&run.failed);
}

void shared_reader_stop(struct shared_reader *s, enum shared_state state,
                        const struct error *failure)
{
    if (s->worker)
        cancel_request(worker_cancel_token(s->worker));
    pthread_mutex_lock(&s->lock);
    update_status(s, state, failure);
    pthread_mutex_unlock(&s->lock);
}

void shared_reader_start(struct shared_reader *s, const struct shared_reader_setup *setup)
{
    struct error err;
    shared_reader_stop(s, SHARED_STARTING, NULL);
    s->setup = *setup;
    s->setup.client_filter = xstrdup(setup->client_filter);
    s->worker = worker_start(run_thread, s, NULL, &err);
    if (s->worker)
        return;
    free((char *)s->setup.client_filter);
    shared_reader_stop(s, SHARED_STOPPED, &err);
}

void shared_reader_reset_counters(struct shared_reader *s)
{
    pthread_mutex_lock(&s->lock);
    s->status = (struct shared_status){ 0 };
    pthread_mutex_unlock(&s->lock);
    s->stats.received_bytes = 0;
}

bool shared_reader_ended(struct shared_reader *s)
{
    if (s->worker && worker_wait(s->worker, 0)) {
        worker_end(s->worker);
        s->worker = NULL;
        free((char *)s->setup.client_filter);
    }
    return !s->worker;
}

/* A source says that it streams before its first commit, which may be far off. */
enum shared_state shared_reader_state(const struct shared_reader *s)
{
    enum shared_state state = s->state;
    bool trying = state == SHARED_STARTING || state == SHARED_RETRYING;
    return trying && s->stats.streaming ? SHARED_RUNNING : state;
}

void shared_reader_status(struct shared_reader *s, struct shared_status *out)
{
    pthread_mutex_lock(&s->lock);
    *out = s->status;
    pthread_mutex_unlock(&s->lock);
    out->state = shared_reader_state(s);
}

const struct source_stats *shared_reader_stats(const struct shared_reader *s)
{
    return &s->stats;
}

struct changelog *shared_reader_changelog(const struct shared_reader *s)
{
    return s->log;
}

struct instance_state *shared_reader_upstream(const struct shared_reader *s)
{
    return s->upstream;
}
