/* Lock order: a ring's lock, a stop's or file_lock, then `lock`. */
#include "state/state.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "schema/undo_log.h"
#include "state/records.h"

enum {
    COALESCE_MS = 25, /* between writes of cursors: about what a crash can repeat */
    RETRY_MS = 500,
};

struct instance_state {
    struct state *state;
    char *name, *source, *filter;
    struct buf cursor;
    int64_t batch_limit;
    struct batch_ids
        unused; /* see instance_state_return_batch_ids; zeroed while an instance has them */
    bool paused;
    struct buf clients; /* int16_t */

    /* What the file does not have yet. */
    bool dirty, clients_dirty;
    bool forget;        /* the file's records go before changes apply */
    bool seeks;         /* changes has a seek */
    struct buf changes; /* a seek is among them as an empty key, with the cursor that it left */
};

struct state {
    bool sync;
    pthread_t thread;
    pthread_mutex_t file_lock;
    struct state_file *file;

    pthread_mutex_t lock;
    pthread_cond_t work, written;
    struct map instance_states;
    uint64_t asked, stored, confirmed; /* tickets */
    state_copy_fn *copy;
    void *copy_arg;
    bool dirty, finishing, finished, failing;
    struct error failure;
    void (*watcher)(void *arg);
    void *watcher_arg;
};

static struct instance_state *add_ledger(struct state *s, const char *name)
{
    struct instance_state *l = xcalloc(1, sizeof *l);
    *l = (struct instance_state){ .state = s, .name = xstrdup(name), .batch_limit = 1 };
    map_put(&s->instance_states, span_of(name), l);
    return l;
}

static void clear_ledger(struct instance_state *l)
{
    free(l->name);
    free(l->source);
    free(l->filter);
    buf_free(&l->cursor);
    buf_free(&l->clients);
    buf_free(&l->changes);
}

static void free_ledger(void *l)
{
    clear_ledger(l);
    free(l);
}

static void restore_ledger(void *arg, const struct state_row *stored)
{
    struct instance_state *l = add_ledger(arg, stored->name ? stored->name : "");
    l->source = xstrdup(stored->source);
    l->filter = xstrdup(stored->filter);
    l->batch_limit = stored->batch_limit;
    l->paused = stored->paused;
    buf_add_span(&l->cursor, span_of(stored->cursor));
    buf_add_span(&l->clients, stored->clients);
}

/* Copies a dirty ledger for the write, which takes its changes over. */
static struct state_row take_copy(struct instance_state *l, struct instance_state *copy)
{
    *copy = (struct instance_state){ .state = l->state,
                                     .name = xstrdup(l->name),
                                     .source = xstrdup(l->source),
                                     .filter = xstrdup(l->filter),
                                     .forget = l->forget,
                                     .seeks = l->seeks,
                                     .changes = l->changes };
    buf_add_span(&copy->cursor, buf_span(&l->cursor));
    if (l->clients_dirty)
        buf_add_span(&copy->clients, buf_span(&l->clients));
    struct state_row stored = {
        .name = copy->name,
        .source = copy->source,
        .cursor = copy->cursor.size > 0 ? buf_text(&copy->cursor) : NULL,
        .filter = copy->filter,
        .batch_limit = l->batch_limit,
        .paused = l->paused,
        .clients = l->clients_dirty ? buf_span(&copy->clients) : (struct span){ 0 },
        .forget = copy->forget,
        .changes = buf_span(&copy->changes),
    };
    l->changes = (struct buf){ 0 };
    l->dirty = l->clients_dirty = l->forget = l->seeks = false;
    return stored;
}

/* After a failed write, the copy's changes come before those made meanwhile. */
static void give_back(struct state *s, struct instance_state *copy)
{
    struct instance_state *l = map_get(&s->instance_states, span_of(copy->name));
    s->dirty = l->dirty = l->clients_dirty = true;
    if (l->forget)
        return;
    struct buf later = l->changes;
    buf_add_span(&copy->changes, buf_span(&later));
    l->changes = copy->changes;
    l->forget = copy->forget;
    l->seeks |= copy->seeks;
    copy->changes = later;
}

/* What is read from it needs file_lock. */
static struct records records_of(const struct instance_state *copy)
{
    return (struct records){ copy->state->file, copy->name, copy->forget,
                             buf_span(&copy->changes) };
}

/* The file and a second copy take only plain changes, which may be applied twice. */
static bool apply_seeks(struct instance_state *copy, struct state_row *row, struct error *err)
{
    struct history *h = history_new();
    struct buf plain = { 0 };
    bool good = records_load_history(records_of(copy), h, &plain, err);
    history_free(h);
    if (!good)
        return false;
    buf_free(&copy->changes);
    copy->changes = plain;
    copy->seeks = false;
    row->changes = buf_span(&copy->changes);
    return true;
}

/* Called with the lock, which it gives up while it writes. Whoever else has file_lock finds every
 * change either in the file or in its ledger. */
static bool write_dirty(struct state *s, enum durability durability, struct error *err)
{
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_lock(&s->file_lock);
    pthread_mutex_lock(&s->lock);
    struct instance_state *copies = xcalloc(s->instance_states.count, sizeof *copies);
    struct state_row *rows = xcalloc(s->instance_states.count, sizeof *rows);
    size_t count = 0;
    for (struct map_walk w = { 0 }; map_next(&s->instance_states, &w);) {
        if (((struct instance_state *)w.value)->dirty) {
            rows[count] = take_copy(w.value, &copies[count]);
            count++;
        }
    }
    s->dirty = false;
    uint64_t write_seq = s->asked;
    state_copy_fn *copy = s->copy;
    pthread_mutex_unlock(&s->lock);
    bool good = true;
    for (size_t i = 0; good && i < count; i++)
        good = !copies[i].seeks || apply_seeks(&copies[i], &rows[i], err);
    good = good && state_file_write(s->file, rows, count, durability, err);
    pthread_mutex_lock(&s->lock);
    for (size_t i = 0; !good && i < count; i++)
        give_back(s, &copies[i]);
    pthread_mutex_unlock(&s->lock);
    pthread_mutex_unlock(&s->file_lock);
    if (good && copy)
        copy(s->copy_arg, rows, count, write_seq);
    for (size_t i = 0; i < count; i++)
        clear_ledger(&copies[i]);
    free(copies);
    free(rows);
    pthread_mutex_lock(&s->lock);
    return good;
}

static void write_once(struct state *s)
{
    uint64_t write_seq = s->asked;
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

static void give_up_unused_ids(struct state *s)
{
    for (struct map_walk w = { 0 }; map_next(&s->instance_states, &w);) {
        struct instance_state *l = w.value;
        if (l->unused.next > 0 && !s->copy) {
            l->batch_limit = l->unused.next;
            l->dirty = true;
        }
    }
}

static void *write_until_finished(void *arg)
{
    struct state *s = arg;
    pthread_mutex_lock(&s->lock);
    for (int64_t next_ms = 0; !s->finishing;) {
        bool awaited = s->asked > s->stored;
        if (!s->dirty && !awaited) {
            pthread_cond_wait(&s->work, &s->lock);
        } else if (clock_ms() < next_ms && (!awaited || s->failing)) {
            clock_cond_wait(&s->work, &s->lock, next_ms);
        } else {
            write_once(s);
            next_ms = clock_ms() + (s->failing ? RETRY_MS : COALESCE_MS);
        }
    }
    give_up_unused_ids(s);
    write_once(s);
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

struct state *state_open(const char *dir, bool sync, struct error *err)
{
    struct state *s = xcalloc(1, sizeof *s);
    s->sync = sync;
    s->finished = true;
    pthread_mutex_init(&s->lock, NULL);
    pthread_mutex_init(&s->file_lock, NULL);
    clock_cond_init(&s->work);
    clock_cond_init(&s->written);
    s->file = state_file_open(dir, err);
    if (s->file && state_file_instances(s->file, restore_ledger, s, err)) {
        int failure = pthread_create(&s->thread, NULL, write_until_finished, s);
        s->finished = failure != 0;
        if (failure == 0)
            return s;
        error_set(err, "cannot start a thread: %s", strerror(failure));
    }
    state_free(s);
    return NULL;
}

bool state_finish(struct state *s, struct error *err)
{
    if (!s->finished) {
        pthread_mutex_lock(&s->lock);
        s->finishing = true;
        s->watcher = NULL;
        pthread_cond_signal(&s->work);
        pthread_mutex_unlock(&s->lock);
        pthread_join(s->thread, NULL);
        s->finished = true;
    }
    return !state_failing(s, err);
}

void state_free(struct state *s)
{
    struct error err;
    if (!s)
        return;
    if (!s->finished && !state_finish(s, &err))
        log_failure(LOG_LEVEL_ERROR, NULL, NULL, &err);
    state_file_close(s->file);
    map_clear(&s->instance_states, free_ledger);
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
    uint64_t write_seq = ++s->asked;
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

static bool await_ticket(struct state *s, struct cancel *cancel, bool even_if_failing)
{
    struct cancel_hook hook = { .wake = wake_waiters, .arg = s };
    uint64_t write_seq = state_request_write(s);
    cancel_add_hook(cancel, &hook);
    pthread_mutex_lock(&s->lock);
    bool over;
    while (!(over = is_stored(s, write_seq) || (s->failing && !even_if_failing)) &&
           !cancel_requested(cancel))
        pthread_cond_wait(&s->written, &s->lock);
    pthread_mutex_unlock(&s->lock);
    cancel_remove_hook(cancel, &hook);
    return over;
}

bool state_sync(struct state *s, struct cancel *cancel)
{
    return await_ticket(s, cancel, true);
}

bool state_try_sync(struct state *s, struct cancel *cancel)
{
    return await_ticket(s, cancel, false);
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
    struct instance_state *l = map_get(&s->instance_states, span_of(instance));
    if (!l)
        l = add_ledger(s, instance);
    pthread_mutex_unlock(&s->lock);
    return l;
}

static void lock(struct instance_state *l)
{
    pthread_mutex_lock(&l->state->lock);
}

static void unlock(struct instance_state *l, bool changed)
{
    struct state *s = l->state;
    if (changed && !s->dirty)
        pthread_cond_signal(&s->work);
    s->dirty |= changed;
    l->dirty |= changed;
    pthread_mutex_unlock(&s->lock);
}

static struct state_summary copy_facts(struct instance_state *l)
{
    return (struct state_summary){
        .source = xstrdup(l->source),
        .cursor = l->cursor.size > 0 ? xstrdup(buf_text(&l->cursor)) : NULL,
        .filter = xstrdup(l->filter),
        .batch_limit = l->batch_limit,
        .paused = l->paused,
        .subscribers = l->clients.size / sizeof(int16_t),
    };
}

struct state_summary instance_state_read(struct instance_state *l)
{
    lock(l);
    struct state_summary facts = copy_facts(l);
    unlock(l, false);
    return facts;
}

void state_summary_free(struct state_summary *facts)
{
    free(facts->source);
    free(facts->cursor);
    free(facts->filter);
    *facts = (struct state_summary){ 0 };
}

static bool replace_text(char **text, const char *by)
{
    if (*text && by ? strcmp(*text, by) == 0 : *text == by)
        return false;
    free(*text);
    *text = xstrdup(by);
    return true;
}

static void set_cursor(struct instance_state *l, const char *source, struct span cursor)
{
    replace_text(&l->source, source);
    l->cursor.size = 0;
    buf_add_span(&l->cursor, cursor);
}

void instance_state_move(struct instance_state *l, const char *source, struct span cursor,
                         struct span changes)
{
    lock(l);
    set_cursor(l, source, cursor);
    buf_add_span(&l->changes, changes);
    unlock(l, true);
}

void instance_state_reset(struct instance_state *l, const char *source, const char *cursor)
{
    lock(l);
    if (l->cursor.size == 0)
        write_batch_add(&l->changes, span_of(HISTORY_FIRST_START), span_of(""));
    else
        column_filter_add_cursor(&l->changes, buf_text(&l->cursor));
    write_batch_add(&l->changes, span_of(""), buf_span(&l->cursor));
    l->seeks = true;
    set_cursor(l, source, span_of(cursor));
    unlock(l, true);
}

void instance_state_change(struct instance_state *l, struct span changes)
{
    lock(l);
    buf_add_span(&l->changes, changes);
    unlock(l, true);
}

/* Takes file_lock, and returns what the file lacks. */
static struct instance_state begin_load(struct instance_state *l, struct state_summary *facts)
{
    pthread_mutex_lock(&l->state->file_lock);
    lock(l);
    struct instance_state copy = { .state = l->state,
                                   .name = xstrdup(l->name),
                                   .forget = l->forget };
    buf_add_span(&copy.changes, buf_span(&l->changes));
    if (facts) {
        state_summary_free(facts);
        *facts = copy_facts(l);
    }
    unlock(l, false);
    return copy;
}

static void end_load(struct instance_state *copy)
{
    pthread_mutex_unlock(&copy->state->file_lock);
    clear_ledger(copy);
}

bool instance_state_load(struct instance_state *l, enum instance_state_part part, struct history *h,
                         struct state_summary *facts, struct error *err)
{
    struct instance_state copy = begin_load(l, facts);
    bool good = records_load_history(records_of(&copy), h, NULL, err) &&
                (part != INSTANCE_STATE_ALL ||
                 records_load_steps(records_of(&copy), RECORDS_ALL_STEPS, h, err));
    end_load(&copy);
    return good;
}

static bool load_undo_steps(void *instance_state, struct span first, struct span end,
                            struct history *h, struct error *err)
{
    struct instance_state copy = begin_load(instance_state, NULL);
    bool good = records_load_steps(records_of(&copy), (struct key_range){ first, end }, h, err);
    end_load(&copy);
    return good;
}

struct undo_log_store instance_state_undo_log(struct instance_state *l)
{
    return (struct undo_log_store){ load_undo_steps, l };
}

bool instance_state_export_lasting(struct instance_state *l, struct buf *records, struct error *err)
{
    struct history *h = history_new();
    bool good = instance_state_load(l, INSTANCE_STATE_HISTORY, h, NULL, err);
    history_reset(h);
    if (good)
        history_export(h, records);
    history_free(h);
    return good;
}

bool instance_state_export(struct instance_state *l, struct buf *clients, struct buf *records,
                           struct error *err)
{
    struct state *s = l->state;
    uint64_t write_seq = state_request_write(s);
    lock(l);
    while (s->stored < write_seq && !s->failing && !s->finishing)
        pthread_cond_wait(&s->written, &s->lock);
    bool good = s->stored >= write_seq || error_retry(err, "the state file is not being written");
    buf_add_span(clients, buf_span(&l->clients));
    unlock(l, false);
    struct history *h = history_new();
    good = good && instance_state_load(l, INSTANCE_STATE_ALL, h, NULL, err);
    if (good)
        history_export(h, records);
    history_free(h);
    return good;
}

uint64_t instance_state_replace(struct instance_state *l, const struct state_row *by)
{
    lock(l);
    set_cursor(l, by->source, span_of(by->cursor));
    replace_text(&l->filter, by->filter);
    l->batch_limit = by->batch_limit;
    l->paused = by->paused;
    l->clients.size = l->changes.size = 0;
    buf_add_span(&l->clients, by->clients);
    buf_add_span(&l->changes, by->changes);
    l->clients_dirty = l->forget = true;
    l->seeks = false;
    uint64_t write_seq = ++l->state->asked;
    pthread_cond_signal(&l->state->work);
    unlock(l, true);
    return write_seq;
}

bool instance_state_set_filter(struct instance_state *l, const char *filter)
{
    lock(l);
    bool changed = replace_text(&l->filter, filter);
    unlock(l, changed);
    return changed;
}

void instance_state_set_batch_limit(struct instance_state *l, int64_t limit)
{
    lock(l);
    l->batch_limit = limit;
    unlock(l, true);
}

struct batch_ids instance_state_take_batch_ids(struct instance_state *l)
{
    lock(l);
    bool inherits = l->unused.next > 0 && l->unused.asked_limit == l->batch_limit;
    struct batch_ids ids = inherits ? l->unused : (struct batch_ids){ .next = l->batch_limit };
    l->unused = (struct batch_ids){ 0 };
    unlock(l, false);
    return ids;
}

void instance_state_return_batch_ids(struct instance_state *l, struct batch_ids unused)
{
    lock(l);
    l->unused = unused;
    unlock(l, false);
}

void instance_state_set_paused(struct instance_state *l, bool paused)
{
    lock(l);
    l->paused = paused;
    unlock(l, true);
}

/* Returns the list's size if the client is not in it. */
static size_t find_client(const struct instance_state *l, int16_t client)
{
    size_t at = 0;
    while (at < l->clients.size && memcmp(l->clients.data + at, &client, sizeof client) != 0)
        at += sizeof client;
    return at;
}

bool instance_state_set_subscribed(struct instance_state *l, int16_t client, bool subscribed)
{
    lock(l);
    size_t at = find_client(l, client);
    bool changed = subscribed != (at < l->clients.size);
    if (changed && subscribed) {
        buf_add(&l->clients, &client, sizeof client);
    } else if (changed) {
        l->clients.size -= sizeof client;
        memmove(l->clients.data + at, l->clients.data + l->clients.size, sizeof client);
    }
    l->clients_dirty |= changed;
    unlock(l, changed);
    return changed;
}

void instance_state_unsubscribe_all(struct instance_state *l)
{
    lock(l);
    l->clients.size = 0;
    l->clients_dirty = true;
    unlock(l, true);
}

bool instance_state_subscribed(struct instance_state *l, int16_t client)
{
    lock(l);
    bool subscribed = find_client(l, client) < l->clients.size;
    unlock(l, false);
    return subscribed;
}
