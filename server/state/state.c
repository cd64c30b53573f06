/* Lock order: first a ring's lock, a cancel token's or file_lock, then `lock`. */
#include "state/state.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/worker.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"

enum {
    COALESCE_MS = 25, /* between writes of cursors: about what a crash can repeat */
    RETRY_MS = 500,
};

struct instance_state {
    struct state *state;
    struct state_row row;
    struct batch_ids unused; /* see instance_state_return_batch_ids; zero while they are in use */
};

struct state {
    bool sync;
    struct worker *writer; /* NULL after state_finish */
    pthread_mutex_t file_lock;
    struct state_file *file;

    pthread_mutex_t lock;
    pthread_cond_t work, written;
    struct map instances;
    uint64_t requested, stored, confirmed; /* write sequence numbers */
    state_copy_fn *copy;
    void *copy_arg;
    bool dirty, finishing, failing;
    struct error failure;
    void (*watcher)(void *arg);
    void *watcher_arg;
};

/* Takes row over. */
static void add_instance(void *state, struct state_row row)
{
    struct state *s = state;
    struct instance_state *in = xmalloc(sizeof *in);
    *in = (struct instance_state){ .state = s, .row = row };
    map_put(&s->instances, span_of(row.name), in);
}

static void free_instance(void *instance_state)
{
    struct instance_state *in = instance_state;
    state_row_free(&in->row);
    free(in);
}

/* The functions up to expand_seeks read an instance's records as the file would have them after a
 * write of row, so that a full disk blocks no reader. They need file_lock. */

#define ALL_STEPS ((struct key_range){ span_of(UNDO_LOG_STEPS), span_of(UNDO_LOG_STEPS_END) })
#define AFTER_ALL_KEYS span_of("\xff") /* keys begin with a letter */

static bool sorts_before(struct span a, struct span b)
{
    int sign = memcmp(a.data, b.data, MIN(a.size, b.size));
    return sign < 0 || (sign == 0 && a.size < b.size);
}

static bool is_within(struct key_range keys, struct span key)
{
    return !sorts_before(key, keys.first) && sorts_before(key, keys.end);
}

static void load_record(void *history, struct span key, struct span value)
{
    history_restore(history, key, value);
}

static bool read_stored(struct state *s, const struct state_row *row, struct key_range keys,
                        struct history *h, struct error *err)
{
    return row->pending.replaces_records ||
           state_file_records(s->file, row->name, keys, load_record, h, err);
}

/* Adds to h the undo log's steps that have those keys. */
static bool read_undo_steps(struct state *s, const struct state_row *row, struct key_range keys,
                            struct history *h, struct error *err)
{
    bool good = read_stored(s, row, keys, h, err);
    struct span key, value;
    for (struct input c = input_over(buf_span(&row->pending.changes));
         write_batch_next(&c, &key, &value);) {
        if (is_within(keys, key))
            history_restore(h, key, value);
    }
    return good;
}

/* Fills h with all but the undo log's steps. Unless expanded is NULL, appends the pending changes
 * to it, with the effect of each seek in place of the seek. */
static bool read_history(struct state *s, const struct state_row *row, struct history *h,
                         struct buf *expanded, struct error *err)
{
    struct key_range steps = ALL_STEPS;
    if (!read_stored(s, row, (struct key_range){ span_of(""), steps.first }, h, err) ||
        !read_stored(s, row, (struct key_range){ steps.end, AFTER_ALL_KEYS }, h, err))
        return false;
    struct span key, value;
    for (struct input c = input_over(buf_span(&row->pending.changes));
         write_batch_next(&c, &key, &value);) {
        if (key.size == 0) {
            char *cursor = text_copy(value);
            undo_log_leave(h, cursor[0] ? cursor : NULL);
            if (expanded)
                history_changes(h, expanded);
            history_commit(h);
            free(cursor);
            continue;
        }
        if (expanded)
            write_batch_add(expanded, key, value);
        if (!is_within(steps, key))
            history_restore(h, key, value);
    }
    return true;
}

/* Replaces each seek in row's pending changes with its effect. The file and ZooKeeper take only
 * changes that may be applied twice. */
static bool expand_seeks(struct state *s, struct state_row *row, struct error *err)
{
    struct history *h = history_new();
    struct buf expanded = { 0 };
    bool good = read_history(s, row, h, &expanded, err);
    history_free(h);
    if (!good)
        return false;
    buf_free(&row->pending.changes);
    row->pending.changes = expanded;
    row->pending.has_seek = false;
    return true;
}

/* Returns a copy of row, and moves what is pending to the copy. */
static struct state_row take_pending(struct state_row *row)
{
    struct state_row copy = state_row_copy(row);
    copy.pending = row->pending;
    row->pending = (struct state_row_pending){ 0 };
    return copy;
}

/* After a failed write: puts the changes of unwritten before those made meanwhile. */
static void restore_pending(struct state *s, struct state_row *unwritten)
{
    struct instance_state *in = map_get(&s->instances, span_of(unwritten->name));
    state_row_merge(unwritten, &in->row);
    state_row_clear_pending(&in->row);
    in->row.pending = unwritten->pending;
    unwritten->pending = (struct state_row_pending){ 0 };
    s->dirty = true;
}

/* Called with s->lock, which it releases while it writes. Whoever else has file_lock finds every
 * change either in the file or pending in its row. */
static bool write_dirty(struct state *s, enum durability durability, struct error *err)
{
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_lock(&s->file_lock);
    pthread_mutex_lock(&s->lock);
    struct state_row *rows = xcalloc(s->instances.count, sizeof *rows);
    size_t count = 0;
    for (struct map_walk w = { 0 }; map_next(&s->instances, &w);) {
        struct instance_state *in = w.value;
        if (in->row.pending.dirty)
            rows[count++] = take_pending(&in->row);
    }
    s->dirty = false;
    uint64_t write_seq = s->requested;
    state_copy_fn *copy = s->copy;
    pthread_mutex_unlock(&s->lock);
    bool good = true;
    for (size_t i = 0; good && i < count; i++)
        good = !rows[i].pending.has_seek || expand_seeks(s, &rows[i], err);
    good = good && state_file_write(s->file, rows, count, durability, err);
    pthread_mutex_lock(&s->lock);
    for (size_t i = 0; !good && i < count; i++)
        restore_pending(s, &rows[i]);
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_unlock(&s->file_lock);
    if (good && copy)
        copy(s->copy_arg, rows, count, write_seq);
    for (size_t i = 0; i < count; i++)
        state_row_free(&rows[i]);
    free(rows);
    pthread_mutex_lock(&s->lock);
    return good;
}

static void write_once(struct state *s)
{
    uint64_t write_seq = s->requested;
    bool awaited = write_seq > s->stored, was_failing = s->failing;
    struct error err;
    enum durability durability = s->sync || s->finishing ? DURABILITY_SYNCED : DURABILITY_PLAIN;
    s->failing = !write_dirty(s, awaited ? DURABILITY_AWAITED : durability, &err);
    if (s->failing)
        s->failure = err;
    else
        s->stored = write_seq;
    pthread_cond_broadcast(&s->written);
    if (awaited && s->watcher)
        s->watcher(s->watcher_arg);
    if (s->failing == was_failing)
        return;
    bool failing = s->failing;
    pthread_mutex_unlock(&s->lock);
    if (failing)
        log_failure(LOG_LEVEL_ERROR, NULL, "cursors are kept in memory only", &err);
    else
        log_info(NULL, "the state file is being written again");
    pthread_mutex_lock(&s->lock);
}

static void release_unused_ids(struct state *s)
{
    for (struct map_walk w = { 0 }; map_next(&s->instances, &w);) {
        struct instance_state *in = w.value;
        if (in->unused.next > 0 && !s->copy) {
            in->row.batch_limit = in->unused.next;
            in->row.pending.dirty = true;
        }
    }
}

static void write_until_finished(void *arg, struct cancel *cancel)
{
    (void)cancel; /* finishing is used instead, which is under the lock */
    struct state *s = arg;
    pthread_mutex_lock(&s->lock);
    for (int64_t next_ms = 0; !s->finishing;) {
        bool awaited = s->requested > s->stored;
        if (!s->dirty && !awaited) {
            pthread_cond_wait(&s->work, &s->lock);
        } else if (clock_ms() < next_ms && (!awaited || s->failing)) {
            clock_cond_wait(&s->work, &s->lock, next_ms);
        } else {
            write_once(s);
            next_ms = clock_ms() + (s->failing ? RETRY_MS : COALESCE_MS);
        }
    }
    release_unused_ids(s);
    write_once(s);
    pthread_mutex_unlock(&s->lock);
}

struct state *state_open(const char *dir, bool sync, struct error *err)
{
    struct state *s = xcalloc(1, sizeof *s);
    s->sync = sync;
    pthread_mutex_init(&s->lock, NULL);
    pthread_mutex_init(&s->file_lock, NULL);
    clock_cond_init(&s->work);
    clock_cond_init(&s->written);
    s->file = state_file_open(dir, err);
    if (s->file && state_file_instances(s->file, add_instance, s, err)) {
        s->writer = worker_start(write_until_finished, s, NULL, err);
        if (s->writer)
            return s;
        err->transient = false;
    }
    state_free(s);
    return NULL;
}

bool state_finish(struct state *s, struct error *err)
{
    if (s->writer) {
        pthread_mutex_lock(&s->lock);
        s->finishing = true;
        s->watcher = NULL;
        pthread_cond_signal(&s->work);
        pthread_mutex_unlock(&s->lock);
        worker_end(s->writer);
        s->writer = NULL;
    }
    return !state_failing(s, err);
}

void state_free(struct state *s)
{
    struct error err;
    if (!s)
        return;
    if (s->writer && !state_finish(s, &err))
        log_failure(LOG_LEVEL_ERROR, NULL, NULL, &err);
    state_file_close(s->file);
    map_clear(&s->instances, free_instance);
    pthread_cond_destroy(&s->work);
    pthread_cond_destroy(&s->written);
    pthread_mutex_destroy(&s->lock);
    pthread_mutex_destroy(&s->file_lock);
    free(s);
}

void state_watch(struct state *s, void (*stored)(void *arg), void *arg)
{
    pthread_mutex_lock(&s->lock);
    s->watcher = stored;
    s->watcher_arg = arg;
    pthread_mutex_unlock(&s->lock);
}

uint64_t state_request_write(struct state *s)
{
    pthread_mutex_lock(&s->lock);
    uint64_t write_seq = ++s->requested;
    pthread_cond_signal(&s->work);
    pthread_mutex_unlock(&s->lock);
    return write_seq;
}

void state_share(struct state *s, state_copy_fn *copy, void *arg)
{
    pthread_mutex_lock(&s->lock);
    s->copy = copy;
    s->copy_arg = arg;
    pthread_mutex_unlock(&s->lock);
}

void state_confirm(struct state *s, uint64_t write_seq)
{
    pthread_mutex_lock(&s->lock);
    s->confirmed = write_seq;
    pthread_cond_broadcast(&s->written);
    if (s->watcher)
        s->watcher(s->watcher_arg);
    pthread_mutex_unlock(&s->lock);
}

static bool is_stored(const struct state *s, uint64_t write_seq)
{
    return s->stored >= write_seq && (!s->copy || s->confirmed >= write_seq);
}

bool state_has_stored(struct state *s, uint64_t write_seq)
{
    pthread_mutex_lock(&s->lock);
    bool stored = is_stored(s, write_seq);
    pthread_mutex_unlock(&s->lock);
    return stored;
}

static void wake_waiters(void *arg)
{
    struct state *s = arg;
    pthread_mutex_lock(&s->lock);
    pthread_cond_broadcast(&s->written);
    pthread_mutex_unlock(&s->lock);
}

static bool await_write(struct state *s, struct cancel *cancel, bool even_if_failing)
{
    struct cancel_hook hook = { .wake = wake_waiters, .arg = s };
    uint64_t write_seq = state_request_write(s);
    cancel_add_hook(cancel, &hook);
    pthread_mutex_lock(&s->lock);
    bool done;
    while (!(done = is_stored(s, write_seq) || (s->failing && !even_if_failing)) &&
           !cancel_requested(cancel))
        pthread_cond_wait(&s->written, &s->lock);
    pthread_mutex_unlock(&s->lock);
    cancel_remove_hook(cancel, &hook);
    return done;
}

bool state_sync(struct state *s, struct cancel *cancel)
{
    return await_write(s, cancel, true);
}

bool state_try_sync(struct state *s, struct cancel *cancel)
{
    return await_write(s, cancel, false);
}

bool state_failing(struct state *s, struct error *err)
{
    pthread_mutex_lock(&s->lock);
    bool failing = s->failing;
    if (failing)
        *err = s->failure;
    pthread_mutex_unlock(&s->lock);
    return failing;
}

struct instance_state *state_get_instance(struct state *s, const char *instance)
{
    pthread_mutex_lock(&s->lock);
    if (!map_get(&s->instances, span_of(instance)))
        add_instance(s, (struct state_row){ .name = xstrdup(instance), .batch_limit = 1 });
    struct instance_state *in = map_get(&s->instances, span_of(instance));
    pthread_mutex_unlock(&s->lock);
    return in;
}

static void lock(struct instance_state *in)
{
    pthread_mutex_lock(&in->state->lock);
}

static void unlock(struct instance_state *in, bool changed)
{
    struct state *s = in->state;
    if (changed && !s->dirty)
        pthread_cond_signal(&s->work);
    s->dirty |= changed;
    in->row.pending.dirty |= changed;
    pthread_mutex_unlock(&s->lock);
}

struct state_row instance_state_read(struct instance_state *in)
{
    lock(in);
    struct state_row row = state_row_copy(&in->row);
    unlock(in, false);
    return row;
}

char *instance_state_cursor(struct instance_state *in)
{
    lock(in);
    char *cursor = xstrdup(in->row.cursor);
    unlock(in, false);
    return cursor;
}

/* Returns whether *text has changed. */
static bool replace_text(char **text, const char *by)
{
    if (*text && by ? strcmp(*text, by) == 0 : *text == by)
        return false;
    text_replace(text, by);
    return true;
}

static void set_cursor(struct instance_state *in, const char *source, struct span cursor)
{
    replace_text(&in->row.source, source);
    free(in->row.cursor);
    in->row.cursor = cursor.size > 0 ? text_copy(cursor) : NULL;
}

void instance_state_move(struct instance_state *in, const char *source, struct span cursor,
                         struct span changes)
{
    lock(in);
    set_cursor(in, source, cursor);
    buf_add_span(&in->row.pending.changes, changes);
    unlock(in, true);
}

void instance_state_reset(struct instance_state *in, const char *source, const char *cursor)
{
    lock(in);
    if (!in->row.cursor)
        write_batch_add(&in->row.pending.changes, span_of(HISTORY_FIRST_START), span_of(""));
    else
        column_filter_add_cursor(&in->row.pending.changes, in->row.cursor);
    write_batch_add(&in->row.pending.changes, span_of(""),
                    span_of(in->row.cursor ? in->row.cursor : ""));
    in->row.pending.has_seek = true;
    set_cursor(in, source, span_of(cursor));
    unlock(in, true);
}

void instance_state_change(struct instance_state *in, struct span changes)
{
    lock(in);
    buf_add_span(&in->row.pending.changes, changes);
    unlock(in, true);
}

/* Takes file_lock, and returns a copy of the row with what the file lacks. */
static struct state_row begin_load(struct instance_state *in)
{
    struct state_row copy = { 0 };
    pthread_mutex_lock(&in->state->file_lock);
    lock(in);
    state_row_merge(&copy, &in->row);
    unlock(in, false);
    return copy;
}

static void end_load(struct instance_state *in, struct state_row *copy)
{
    pthread_mutex_unlock(&in->state->file_lock);
    state_row_free(copy);
}

bool instance_state_load(struct instance_state *in, enum instance_state_part part,
                         struct history *h, struct state_row *row, struct error *err)
{
    struct state_row copy = begin_load(in);
    if (row) {
        state_row_free(row);
        *row = state_row_copy(&copy);
    }
    bool good = read_history(in->state, &copy, h, NULL, err);
    if (good && part == INSTANCE_STATE_ALL)
        good = read_undo_steps(in->state, &copy, ALL_STEPS, h, err);
    end_load(in, &copy);
    return good;
}

static bool load_undo_steps(void *instance_state, struct span first, struct span end,
                            struct history *h, struct error *err)
{
    struct instance_state *in = instance_state;
    struct state_row copy = begin_load(in);
    bool good = read_undo_steps(in->state, &copy, (struct key_range){ first, end }, h, err);
    end_load(in, &copy);
    return good;
}

struct undo_log_store instance_state_undo_log(struct instance_state *in)
{
    return (struct undo_log_store){ load_undo_steps, in };
}

bool instance_state_export_lasting(struct instance_state *in, struct buf *records,
                                   struct error *err)
{
    struct history *h = history_new();
    bool good = instance_state_load(in, INSTANCE_STATE_HISTORY, h, NULL, err);
    history_reset(h);
    if (good)
        history_export(h, records);
    history_free(h);
    return good;
}

bool instance_state_export(struct instance_state *in, struct buf *clients, struct buf *records,
                           struct error *err)
{
    struct state *s = in->state;
    uint64_t write_seq = state_request_write(s);
    lock(in);
    while (s->stored < write_seq && !s->failing && !s->finishing)
        pthread_cond_wait(&s->written, &s->lock);
    bool good = s->stored >= write_seq || error_retry(err, "the state file is not being written");
    buf_add_span(clients, buf_span(&in->row.clients));
    unlock(in, false);
    struct history *h = history_new();
    good = good && instance_state_load(in, INSTANCE_STATE_ALL, h, NULL, err);
    if (good)
        history_export(h, records);
    history_free(h);
    return good;
}

uint64_t instance_state_replace(struct instance_state *in, const struct state_row *by)
{
    lock(in);
    struct state_row whole = *by;
    whole.name = in->row.name;
    whole.pending.clients_changed = whole.pending.replaces_records = true;
    state_row_merge(&in->row, &whole);
    uint64_t write_seq = ++in->state->requested;
    pthread_cond_signal(&in->state->work);
    unlock(in, true);
    return write_seq;
}

bool instance_state_set_filter(struct instance_state *in, const char *filter)
{
    lock(in);
    bool changed = replace_text(&in->row.filter, filter);
    unlock(in, changed);
    return changed;
}

void instance_state_set_batch_limit(struct instance_state *in, int64_t limit)
{
    lock(in);
    in->row.batch_limit = limit;
    unlock(in, true);
}

struct batch_ids instance_state_take_batch_ids(struct instance_state *in)
{
    lock(in);
    bool inherits = in->unused.next > 0 && in->unused.asked_limit == in->row.batch_limit;
    struct batch_ids ids =
        inherits ? in->unused : (struct batch_ids){ .next = in->row.batch_limit };
    in->unused = (struct batch_ids){ 0 };
    unlock(in, false);
    return ids;
}

void instance_state_return_batch_ids(struct instance_state *in, struct batch_ids unused)
{
    lock(in);
    in->unused = unused;
    unlock(in, false);
}

void instance_state_set_paused(struct instance_state *in, bool paused)
{
    lock(in);
    in->row.paused = paused;
    unlock(in, true);
}

/* Returns the list's size if the client is not in it. */
static size_t find_client(const struct instance_state *in, int16_t client)
{
    size_t at = 0;
    while (at < in->row.clients.size &&
           memcmp(in->row.clients.data + at, &client, sizeof client) != 0)
        at += sizeof client;
    return at;
}

bool instance_state_set_subscribed(struct instance_state *in, int16_t client, bool subscribed)
{
    lock(in);
    size_t at = find_client(in, client);
    bool changed = subscribed != (at < in->row.clients.size);
    if (changed && subscribed) {
        buf_add(&in->row.clients, &client, sizeof client);
    } else if (changed) {
        in->row.clients.size -= sizeof client;
        memmove(in->row.clients.data + at, in->row.clients.data + in->row.clients.size,
                sizeof client);
    }
    in->row.pending.clients_changed |= changed;
    unlock(in, changed);
    return changed;
}

void instance_state_unsubscribe_all(struct instance_state *in)
{
    lock(in);
    in->row.clients.size = 0;
    in->row.pending.clients_changed = true;
    unlock(in, true);
}

bool instance_state_subscribed(struct instance_state *in, int16_t client)
{
    lock(in);
    bool subscribed = find_client(in, client) < in->row.clients.size;
    unlock(in, false);
    return subscribed;
}
