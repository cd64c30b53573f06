/* Lock order: the reader's lock, then the cancellation token's, then the ring's. */
#include "instance/reader.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "instance/backoff.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "snapshot/queue.h"
#include "snapshot/snapshot.h"
#include "source/missing_rows.h"
#include "source/remedy.h"
#include "state/history_copy.h"

enum {
    FOREVER_MS = INT32_MAX,
};

/* What the event loop has asked of the reader's thread. */
struct reader_requests {
    bool quit, restart, paused, retry;
    struct reader_command *command;
};

struct reader {
    struct reader_setup setup;
    const struct source_ops *ops;
    pthread_t thread;
    bool has_thread;
    struct cancel *cancel;
    struct source_stats stats;
    struct feed_stats feed_stats;
    struct snapshot_queue *snapshots;
    atomic_bool ready; /* see reader_ready */
    atomic_bool found_invalid_filter;
    atomic_bool ended;

    pthread_mutex_t lock;
    struct reader_requests requests;
    struct reader_status status;
    void *open_source; /* `source`, until it is due to be closed */

    uint64_t restart_count; /* the event loop's own */

    /* The thread's own. */
    struct source_context context;
    struct instance_settings discarding; /* see discard_all */
    struct filter *filter;
    struct feed *feed; /* NULL without setup.shared */
    void *source;
    const char *position;
    struct missing_rows missing_rows;
    struct backoff backoff;
};

static void set_ready(struct reader *r)
{
    r->ready = true;
    r->setup.changed(r->setup.arg);
}

/* Waits until the position that reading starts at is stored. Returns false if it is cancelled. */
static bool store_first_position(void *arg)
{
    struct reader *r = arg;
    bool has_cursor = r->ready && r->position; /* so a crash would skip no change */
    if (r->setup.state && !(has_cursor ? state_try_sync : state_sync)(r->setup.state, r->cancel))
        return false;
    set_ready(r);
    return true;
}

static void before_first_position(void *arg)
{
    struct reader *r = arg;
    ring_expect_start(r->setup.ring);
    if (r->feed)
        feed_on_start(r->feed);
    if (r->context.snapshot)
        snapshot_restart(r->context.snapshot);
}

static bool on_commit(void *arg, struct span position)
{
    struct reader *r = arg;
    return !r->feed || feed_on_commit(r->feed, position);
}

/* Rows that a snapshot has read may be newer than the changes around the one that is skipped. */
static void on_skip(void *arg)
{
    struct reader *r = arg;
    snapshot_altered(r->context.snapshot, (struct table_name){ 0 });
}

static void open_snapshots(struct reader *r, bool first_start)
{
    const struct snapshot_settings *s = &r->setup.settings->snapshot;
    snapshot_queue_load(r->snapshots, r->context.history);
    first_start |= history_get(r->context.history, span_of(HISTORY_FIRST_START)).data != NULL;
    if (first_start && s->initial)
        snapshot_queue_add_initial(
            r->snapshots, &(struct snapshot_request){ SNAPSHOT_KIND_INITIAL, .create = s->create });
    r->context.snapshot =
        snapshot_new(&r->context, r->ops->table_reader, r->snapshots, r->setup.spool_dir);
}

static void close_source(struct reader *r)
{
    if (r->source)
        r->ops->close(r->source);
    feed_free(r->feed);
    snapshot_free(r->context.snapshot);
    emitter_free(r->context.emitter);
    history_free(r->context.history);
    filter_free(r->filter);
    missing_rows_clear(&r->missing_rows);
    r->source = NULL;
    r->feed = NULL;
    r->context.snapshot = NULL;
    r->context.emitter = NULL;
    r->context.history = NULL;
    r->filter = NULL;
}

static void log_stored_start(const struct reader *r, const char *cursor)
{
    const struct instance_settings *s = r->setup.settings;
    log_info(s->name, "starting from the stored cursor %s%s%s", cursor,
             s->has_start_position ? "; ignoring the configured start position" : "",
             r->setup.canal_cursor ? "; ignoring canal's meta.dat" : "");
}

/* Loads the stored history. It may have records although cursor is NULL, since snapshots can be
 * requested before the first start. */
static bool load_history(struct reader *r, const char *cursor, struct error *err)
{
    struct history *h = r->context.history;
    if ((cursor && !state_try_sync(r->setup.state, r->cancel)) ||
        !instance_state_load(r->setup.instance_state, INSTANCE_STATE_HISTORY, h, NULL, err)) {
        err->transient = true;
        return false;
    }
    if (cursor)
        undo_log_begin(h, cursor);
    if (history_pending(h)) {
        struct buf changes = { 0 };
        history_changes(h, &changes);
        history_commit(h);
        instance_state_change(r->setup.instance_state, buf_span(&changes));
        buf_free(&changes);
    }
    r->context.undo_log = instance_state_undo_log(r->setup.instance_state);
    return true;
}

static void set_source(struct reader *r, void *source)
{
    pthread_mutex_lock(&r->lock);
    r->open_source = r->source = source;
    pthread_mutex_unlock(&r->lock);
}

static void reopen_source(void *reader)
{
    struct reader *r = reader;
    void *former = r->source;
    set_source(r, NULL);
    r->ops->close(former);
    set_source(r, r->ops->open(&r->context));
}

static void open_feed(struct reader *r, const char *client_filter)
{
    struct feed_setup setup = { .context = &r->context,
                                .shared = r->setup.shared,
                                .ring = r->setup.ring,
                                .member = r->setup.instance_state,
                                .snapshots = r->snapshots,
                                .stats = &r->feed_stats,
                                .left_source = reopen_source,
                                .arg = r };
    r->feed = feed_new(&setup, client_filter);
}

static bool open_source_at(struct reader *r, const struct state_row *stored, struct error *err)
{
    const struct instance_settings *settings = r->context.settings;
    if (stored->cursor && stored->source && strcmp(stored->source, r->ops->config.name) != 0) {
        error_fatal(err, "source-changed", "the stored cursor is for a %s source", stored->source);
        error_hint(err, "Set canald.source back.");
        return remedy_add_seek(err, settings->name, "--end");
    }
    r->filter = filter_new(&settings->filter, stored->filter, err);
    if (!r->filter) {
        r->found_invalid_filter = true;
        error_fatal(err, "filter-invalid", "the subscribers' filter cannot be used: %s",
                    err->cause);
        return error_hint(err, "Subscribe again with another filter, or with an empty one.");
    }
    r->context.filter = r->filter;
    r->context.history = history_new();
    if (r->setup.observed && column_filter_is_set(&settings->filter) &&
        !history_copy_load_filters(r->setup.observed, r->context.history, err))
        return false;
    if (r->setup.instance_state && !load_history(r, stored->cursor, err))
        return false;
    if (stored->cursor)
        log_stored_start(r, stored->cursor);
    struct emitter_setup emitter = { .ring = r->setup.ring,
                                     .history = r->context.history,
                                     .cancel = r->cancel,
                                     .without_markers = settings->filter.transaction_entry,
                                     .with_routing = settings->output_needs.routing,
                                     .store = store_first_position,
                                     .starting = before_first_position,
                                     .skipped = on_skip,
                                     .committed = on_commit,
                                     .arg = r };
    r->context.emitter = emitter_new(&emitter, stored->cursor);
    r->position = emitter_rewind(r->context.emitter);
    if (r->snapshots)
        open_snapshots(r, !stored->cursor);
    if (r->setup.shared)
        open_feed(r, stored->filter);
    set_source(r, r->ops->open(&r->context));
    return true;
}

/* Opens the source at the stored cursor, unless it is open. The ring is empty while it is not. */
static bool open_source(struct reader *r, struct error *err)
{
    if (r->source)
        return true;
    struct state_row stored = { 0 };
    if (r->setup.instance_state)
        stored = instance_state_read(r->setup.instance_state);
    else
        stored.filter = xstrdup(r->setup.observer_filter);
    if (stored.cursor && !r->ready)
        set_ready(r);
    bool good = open_source_at(r, &stored, err);
    state_row_free(&stored);
    if (!good)
        close_source(r);
    return good;
}

static void set_state(struct reader *r, enum reader_state state)
{
    pthread_mutex_lock(&r->lock);
    r->status.state = state;
    r->status.since_ms = clock_ms();
    pthread_mutex_unlock(&r->lock);
}

static void record_failure(struct reader *r, const struct error *err, bool was_streaming)
{
    pthread_mutex_lock(&r->lock);
    bool repeated = r->status.state == READER_RETRYING && !was_streaming && err->transient &&
                    strcmp(r->status.failure.cause, err->cause) == 0;
    r->status.state = err->transient ? READER_RETRYING : READER_STOPPED;
    r->status.failures++;
    r->status.failed_at_ms = clock_wall_ms();
    r->status.failure = *err;
    r->status.skippable = missing_rows_stopped(&r->missing_rows);
    pthread_mutex_unlock(&r->lock);
    if (!repeated)
        log_failure(err->transient ? LOG_LEVEL_WARNING : LOG_LEVEL_ERROR, r->setup.settings->name,
                    err->transient ? "will keep trying" : "stopped", err);
    set_ready(r);
}

/* Takes changes from the change log or from the source, as the feed says, until that fails. */
static void read_changes(struct reader *r, struct error *err)
{
    do {
        *err = (struct error){ .transient = true };
        bool runs = (!r->context.snapshot || snapshot_rewind(r->context.snapshot)) &&
                    (!r->feed || feed_replay(r->feed, &r->position, err));
        if (runs)
            r->ops->run(r->source, r->position, err);
        emitter_get_error(r->context.emitter, err);
        r->position = emitter_rewind(r->context.emitter);
        if (!runs)
            return;
    } while (r->feed && feed_end_source(r->feed, r->position, err));
}

/* Runs the source until it fails or is cancelled. Returns false after an error that is not
 * transient. */
static bool run_source(struct reader *r)
{
    struct error err = { .transient = true };
    backoff_begin_attempt(&r->backoff);
    missing_rows_clear(&r->missing_rows);
    /* The last run may have been interrupted while its first position was being stored. */
    if (open_source(r, &err) && (r->ready || !r->position || store_first_position(r)))
        read_changes(r, &err);
    bool was_streaming = atomic_exchange(&r->stats.streaming, false);
    /* reader_restart() closes the ring and then cancels, both under r->lock. Take the lock so
     * that a run ended by the closed ring counts as cancelled, not as failed. */
    pthread_mutex_lock(&r->lock);
    bool interrupted = cancel_requested(r->cancel);
    pthread_mutex_unlock(&r->lock);
    if (interrupted) {
        set_state(r, READER_STARTING);
        return true;
    }
    remedy_name_instance(&err, r->setup.settings->name);
    record_failure(r, &err, was_streaming);
    if (!err.transient)
        return false;
    backoff_sleep(&r->backoff, was_streaming, r->cancel);
    return true;
}

static void finish_command(struct reader *r, struct reader_command *command)
{
    command->done = true;
    r->setup.changed(r->setup.arg);
}

static bool run_schema_command(struct reader *r, struct reader_command *command,
                               struct buf *changes)
{
    if (!r->ops->override_schema) {
        error_set(&command->err, "a %s source has no table definitions to show or override",
                  r->ops->title);
        return error_hint(&command->err, "See the table with the database's own tools.");
    }
    error_set(&command->err, "the instance was restarted meanwhile");
    if (!open_source(r, &command->err))
        return false;
    if (!r->position) {
        error_set(&command->err, "the instance has not read its source's tables yet");
        return error_hint(&command->err, "See canalctl status for the reason.");
    }
    return r->ops->override_schema(&r->context, r->position, &command->request, &command->text,
                                   changes, &command->err);
}

/* Returns the snapshot's id, or 0 if too many are unfinished. */
static uint64_t request_resend(struct reader *r)
{
    const struct missing_rows *m = &r->missing_rows;
    struct snapshot_request request = { SNAPSHOT_KIND_TABLES,
                                        .create = r->setup.settings->snapshot.create };
    for (struct map_walk w = { 0 }; !m->unnamed && map_next(&m->tables, &w);)
        snapshot_request_add_table(&request,
                                   &(struct listed_table){ .name = table_name_in_key(w.key) });
    uint64_t id = snapshot_queue_add(r->snapshots, &request);
    snapshot_request_free(&request);
    return id;
}

/* The snapshot request is stored before the skip, so that no write has the skip alone. */
static bool request_skip(struct reader *r, struct reader_command *command, struct buf *changes)
{
    struct missing_rows *m = &r->missing_rows;
    if (!missing_rows_stopped(m)) {
        error_set(&command->err, "the instance was restarted meanwhile, so nothing was changed");
        return error_hint(&command->err, "See canalctl status for where it is now.");
    }
    if (command->kind == READER_RESEND && (command->snapshot = request_resend(r)) == 0) {
        error_set(&command->err, "too many snapshots are unfinished, so nothing was changed");
        return error_hint(&command->err, "Cancel some with canalctl snapshot --cancel.");
    }
    missing_rows_request_skip(m, changes);
    buf_add_text(&command->text, m->cause);
    for (struct map_walk w = { 0 }; map_next(&m->tables, &w);)
        name_list_add_table(&command->tables, table_name_in_key(w.key));
    command->unnamed = m->unnamed;
    missing_rows_clear(m);
    return true;
}

/* Returns whether the command has changed the history. */
static bool run_command(struct reader *r, struct reader_command *command)
{
    struct buf changes = { 0 };
    if (command->kind == READER_SCHEMA)
        command->good = run_schema_command(r, command, &changes);
    else
        command->good = request_skip(r, command, &changes);
    bool changed = command->good && changes.size > 0;
    if (changed) {
        history_apply(r->context.history, buf_span(&changes));
        instance_state_change(r->setup.instance_state, buf_span(&changes));
    }
    /* After a skip, the caller waits for the write. */
    if (changed && command->kind == READER_SCHEMA)
        state_try_sync(r->setup.state, r->cancel);
    buf_free(&changes);
    return changed;
}

static struct reader_requests collect_requests(struct reader *r)
{
    pthread_mutex_lock(&r->lock);
    struct reader_requests requests = r->requests;
    r->requests = (struct reader_requests){ .quit = requests.quit, .paused = requests.paused };
    cancel_clear(r->cancel);
    if (requests.restart || requests.quit)
        r->open_source = NULL;
    if (requests.restart && !requests.quit)
        ring_reopen(r->setup.ring);
    pthread_mutex_unlock(&r->lock);
    return requests;
}

static void *read_until_quit(void *arg)
{
    struct reader *r = arg;
    bool stopped = false;
    struct reader_requests requests;
    if (r->context.observer) /* its messages would seem to be the instance's */
        log_mute_thread();
    while (!(requests = collect_requests(r)).quit) {
        if (requests.restart)
            close_source(r);
        if (requests.restart && r->snapshots)
            snapshot_queue_rewind(r->snapshots);
        bool changed = requests.command && run_command(r, requests.command);
        if (requests.restart || requests.retry || changed) {
            stopped = false;
            r->backoff = (struct backoff){ 0 };
            set_state(r, READER_STARTING);
        }
        if (requests.command)
            finish_command(r, requests.command);
        if (requests.paused && !stopped) {
            set_state(r, READER_PAUSED);
            set_ready(r);
            /* So that its snapshots can be listed. Resuming reports a failure. */
            open_source(r, &(struct error){ 0 });
        }
        if (requests.paused || stopped)
            cancel_sleep(r->cancel, FOREVER_MS);
        else
            stopped = !run_source(r);
    }
    if (requests.command) {
        error_set(&requests.command->err, "the instance is closing");
        finish_command(r, requests.command);
    }
    close_source(r);
    spool_free(r->context.spool);
    r->ended = true;
    r->setup.changed(r->setup.arg);
    return NULL;
}

/* The reader of an instance without an output only keeps its cursor and its history up to date. */
static const struct instance_settings *discard_all(struct reader *r)
{
    r->discarding = *r->setup.settings;
    r->discarding.filter.black_regex = filter_list_join(r->discarding.filter.black_regex, ".*");
    r->discarding.filter.query_ddl = r->discarding.filter.query_dml = true;
    r->discarding.filter.rows = true;
    return &r->discarding;
}

struct reader *reader_start(const struct reader_setup *setup, bool paused)
{
    const struct instance_settings *settings = setup->settings;
    struct reader *r = xcalloc(1, sizeof *r);
    r->setup = *setup;
    r->ops = source_ops_of(settings);
    r->cancel = cancel_new();
    bool discards = settings->output_needs.discards && setup->instance_state;
    r->snapshots = r->ops->table_reader && !discards ? setup->snapshots : NULL;
    r->requests.paused = paused;
    r->status.since_ms = clock_ms();
    pthread_mutex_init(&r->lock, NULL);
    r->context = (struct source_context){
        .settings = discards ? discard_all(r) : settings,
        .cancel = r->cancel,
        .spool = spool_new(setup->spool_dir, (uint64_t)settings->spool_memory_bytes,
                           (uint64_t)settings->max_spool_bytes),
        .stats = &r->stats,
        .missing_rows = &r->missing_rows,
        .canal_cursor = setup->canal_cursor,
        .observer = !setup->instance_state,
    };
    int failure = pthread_create(&r->thread, NULL, read_until_quit, r);
    r->has_thread = failure == 0;
    if (!r->has_thread) {
        struct error err;
        error_fatal(&err, "no-thread", "cannot start a thread: %s", strerror(failure));
        error_hint(&err, "Raise the limit on tasks, and restart canald.");
        record_failure(r, &err, false);
        spool_free(r->context.spool);
        r->ended = true;
    }
    return r;
}

/* Called with r->lock, which it releases. Makes the thread read r->requests. */
static void post_request(struct reader *r)
{
    cancel_request(r->cancel);
    pthread_mutex_unlock(&r->lock);
}

void reader_quit(struct reader *r)
{
    pthread_mutex_lock(&r->lock);
    ring_close(r->setup.ring);
    r->requests.quit = true;
    post_request(r);
}

bool reader_ended(struct reader *r)
{
    return r->ended;
}

void reader_free(struct reader *r)
{
    if (!r)
        return;
    if (r->has_thread)
        pthread_join(r->thread, NULL);
    cancel_free(r->cancel);
    free(r->discarding.filter.black_regex);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

void reader_restart(struct reader *r, const char *cursor)
{
    pthread_mutex_lock(&r->lock);
    ring_close(r->setup.ring);
    if (cursor)
        instance_state_reset(r->setup.instance_state, r->ops->config.name, cursor);
    r->restart_count++;
    r->requests.restart = true;
    post_request(r);
}

uint64_t reader_restart_count(const struct reader *r)
{
    return r->restart_count;
}

bool reader_report_durable(struct reader *r, const char *position)
{
    pthread_mutex_lock(&r->lock);
    bool open = r->open_source && !r->requests.restart;
    if (open)
        r->ops->durable(r->open_source, position);
    pthread_mutex_unlock(&r->lock);
    return open;
}

void reader_pause(struct reader *r, bool paused)
{
    pthread_mutex_lock(&r->lock);
    r->requests.paused = paused;
    r->requests.retry |= !paused;
    post_request(r);
}

void reader_wake(struct reader *r)
{
    pthread_mutex_lock(&r->lock);
    post_request(r);
}

struct snapshot_queue *reader_snapshot_queue(const struct reader *r)
{
    return r->snapshots;
}

bool reader_submit(struct reader *r, struct reader_command *command)
{
    pthread_mutex_lock(&r->lock);
    if (r->requests.command || r->requests.quit || r->ended) {
        pthread_mutex_unlock(&r->lock);
        return false;
    }
    r->requests.command = command;
    post_request(r);
    return true;
}

/* A reader that replays the change log depends on the shared reader. A fatal error there is the
 * instance's: each follower meets it, or not, when it gets there. */
static void add_shared_status(const struct reader *r, struct reader_status *out)
{
    struct shared_status shared;
    shared_reader_status(r->setup.shared, &shared);
    bool is_instance = !r->setup.settings->upstream;
    bool failing =
        shared.state == SHARED_RETRYING || (shared.state == SHARED_STOPPED && is_instance);
    if (is_instance)
        out->failures += shared.failures;
    if (!r->feed_stats.replaying)
        return;
    if (failing || shared.failed_at_ms > out->failed_at_ms) {
        out->failure = shared.failure;
        out->failed_at_ms = shared.failed_at_ms;
        out->skippable = false;
    }
    if (failing)
        out->state = shared.state == SHARED_RETRYING ? READER_RETRYING : READER_STOPPED;
    else if (shared.state == SHARED_PAUSED && r->feed_stats.behind_since_ms == 0)
        out->state = READER_PAUSED;
    else if (shared.state == SHARED_STARTING || shared.state == SHARED_UNDECIDED)
        out->state = READER_STARTING;
}

void reader_status(struct reader *r, struct reader_status *out)
{
    pthread_mutex_lock(&r->lock);
    *out = r->status;
    pthread_mutex_unlock(&r->lock);
    if (r->stats.streaming)
        out->state = READER_STREAMING;
    if (r->setup.shared && r->setup.instance_state)
        add_shared_status(r, out);
}

bool reader_ready(struct reader *r)
{
    if (r->ready || !r->feed_stats.replaying)
        return r->ready;
    enum shared_state shared = shared_reader_state(r->setup.shared);
    return shared == SHARED_RETRYING || shared == SHARED_PAUSED;
}

bool reader_found_invalid_filter(struct reader *r)
{
    return r->found_invalid_filter;
}

const struct source_stats *reader_source_stats(const struct reader *r)
{
    return &r->stats;
}

const struct feed_stats *reader_feed_stats(const struct reader *r)
{
    return &r->feed_stats;
}
