#include "snapshot/window.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/crash.h"
#include "base/log.h"
#include "base/worker.h"

enum {
    FIRST_ROWS = 64, /* the limit of a read until the size of a table's rows is known */
    MAX_KEYS = 500,  /* in one read; once as many wait, they are read before the next chunk */
    MAX_KEY_BYTES = 128 << 10,
    CHUNKS_PER_SECOND = 10, /* under a rate limit */
    VISIBLE_POLL_MS = 1,
    READ_WAIT_MS = 1000, /* how long the reader waits for a read, which keeps the backlog empty */
    FIRST_BACKOFF_MS = 100,
    MAX_BACKOFF_MS = 10000,
};

/* Rows a second, or 0 for no limit. */
static uint64_t rows_per_second(const struct window *w)
{
    return w->task->request.rate ? w->task->request.rate
                                 : (uint64_t)w->context->settings->snapshot.rate;
}

static bool is_keyless(const struct window *w)
{
    return w->info.key.count == 0;
}

static size_t max_bytes(const struct window *w)
{
    return (size_t)w->context->settings->snapshot.chunk_bytes;
}

/* The most rows that the rate lets one chunk have. */
static uint64_t rows_per_chunk(const struct window *w)
{
    uint64_t rate = rows_per_second(w);
    return rate > 0 ? (rate + CHUNKS_PER_SECOND - 1) / CHUNKS_PER_SECOND : UINT64_MAX;
}

static void end_worker(struct window *w)
{
    if (!w->worker)
        return;
    snapshot_queue_watch(w->queue, 0, NULL);
    worker_end(w->worker);
    w->worker = NULL;
}

void window_close(struct window *w)
{
    if (w->state == WINDOW_CLOSED)
        return;
    end_worker(w);
    w->ops->release(w->table_reader, false);
    if (w->task->keyless && keyless_is_reading(w->task->keyless))
        snapshot_task_drop_rows(w->task);
    w->state = WINDOW_CLOSED;
}

void window_trim_memory(struct window *w)
{
    end_worker(w);
    struct buf *const bufs[] = { &w->backlog, &w->keys, &w->definition, &w->result.next };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    row_keys_free(&w->change);
    chunk_free(w->chunk);
    w->chunk = NULL;
    w->prepared = NULL;
    w->state = WINDOW_CLOSED;
}

void window_delay(struct window *w, struct snapshot_task *task, const struct error *err)
{
    if (cancel_requested(w->context->cancel))
        return;
    if (strcmp(task->last_error.cause, err->cause) != 0)
        log_warning(w->context->settings->name, "snapshot %" PRIu64 " will keep trying: %s. %s",
                    task->id, err->cause, err->remedy);
    task->last_error = *err;
    task->backoff_ms =
        task->backoff_ms ? MIN(task->backoff_ms * 2, MAX_BACKOFF_MS) : FIRST_BACKOFF_MS;
    task->retry_ms = clock_ms() + task->backoff_ms;
}

/* Closes the window after a transient error, and has the task tried again later. */
static void retry_later(struct window *w)
{
    window_delay(w, w->task, &w->failure);
    w->prepared = NULL;
    window_close(w);
}

/* Sets the high watermark after a read, which succeeded if good is set. A failure that is not
 * transient is acted on only at that watermark: DDL that the reader has yet to meet may be its
 * cause. */
static void set_high_watermark(struct window *w, bool good)
{
    struct error err;
    w->failed = !good;
    if (!good && w->failure.transient) {
        retry_later(w);
    } else if (w->ops->set_high_watermark(w->table_reader, &err)) {
        w->state = WINDOW_HIGH;
    } else {
        w->failure = err;
        retry_later(w);
    }
}

/* Prepares the table reader for the current table, and sets w->info. Like the other steps of a
 * window, it returns false after setting w->failure. */
static bool prepare(struct window *w)
{
    struct snapshot_task *task = w->task;
    bool included;
    if (w->prepared == task->current)
        return true;
    w->prepared = NULL;
    w->info = (struct table_reader_info){ 0 };
    struct table_name name = snapshot_table_name(task->current);
    const char *where = task->request.where.size ? buf_text(&task->request.where) : NULL;
    if (!snapshot_request_can_send_rows(&w->context->settings->filter, &w->failure) ||
        !filter_table(w->context->filter, name, &included, &w->failure))
        return false;
    if (included && !w->ops->prepare(w->table_reader, name, where, &w->info, &w->failure))
        return false;
    w->excluded = !included;
    w->info.missing |= !included;
    w->prepared = w->info.missing ? NULL : task->current;
    w->row_limit = w->key_limit = FIRST_ROWS;
    return true;
}

/* Continues the current table if its key and sort order are unchanged, and otherwise starts it from
 * its first row. Starting again is always safe, so w->info may be ahead of the reader. */
static bool begin_table(struct window *w)
{
    struct snapshot_task *task = w->task;
    struct snapshot_table *t = task->current;
    struct buf *names = &w->keys;
    names->size = 0;
    for (size_t i = 0; i < w->info.key.count; i++)
        counted_part_add(names, span_of(w->info.key.parts[i].column->name));
    if (snapshot_table_begun(t) && span_equal(buf_span(&t->sort_order), w->info.order) &&
        span_equal(buf_span(&t->key_names), buf_span(names)))
        return true;
    if (snapshot_table_begun(t))
        log_info(w->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since its key has changed", task->id,
                 snapshot_table_name(t).schema, snapshot_table_name(t).table);
    snapshot_task_restart_table(task);
    buf_add_span(&t->key_names, buf_span(names));
    buf_add_span(&t->sort_order, w->info.order);
    if (task->request.kind == SNAPSHOT_KIND_REPAIR &&
        !snapshot_task_begin_repair(task, w->ops, w->table_reader, &w->info, &w->failure))
        return false;
    t->state = task->request.kind == SNAPSHOT_KIND_REPAIR ? SNAPSHOT_TABLE_REREADING
                                                          : SNAPSHOT_TABLE_READING;
    snapshot_task_save_table(task);
    return true;
}

/* The keys are chosen at the low watermark: a key that is added later may not be visible to this
 * read. */
static void plan_read(struct window *w)
{
    struct snapshot_task *task = w->task;
    uint64_t limit = rows_per_chunk(w);
    limit = MIN(limit, (uint64_t)w->context->settings->snapshot.chunk_rows);
    w->read_request = (struct table_reader_request){ .limit = MIN(w->row_limit, limit) };
    w->keys.size = 0;
    /* Keys are read for every other chunk at most, or constant key updates would starve the
     * rest. */
    w->by_keys = task->current->state == SNAPSHOT_TABLE_REREADING ||
                 (task->rereads.count >= MAX_KEYS && !w->by_keys);
    limit = MIN(MIN(limit, MAX_KEYS), w->key_limit);
    for (struct map_walk k = { 0 }; w->by_keys && w->read_request.key_count < limit &&
                                    w->keys.size < MAX_KEY_BYTES && map_next(&task->rereads, &k);) {
        ((struct snapshot_reread *)k.value)->asked = true;
        buf_add_span(&w->keys, k.key);
        w->read_request.key_count++;
    }
    w->read_request.keys = buf_span(&w->keys);
}

static bool begin_keyless(struct window *w)
{
    const struct instance_settings *settings = w->context->settings;
    struct snapshot_task *task = w->task;
    struct keyless_setup setup = {
        .spool_dir = w->spool_dir,
        .max_spool_bytes = (uint64_t)settings->max_spool_bytes,
        .column_count = w->info.column_count,
        .unlogged = w->info.unlogged,
        .whole_table = task->request.where.size == 0,
        .hides_changes = settings->filter.dml_update,
    };
    task->current->examined = 0;
    task->keyless = keyless_new(&setup, &w->failure);
    return task->keyless != NULL;
}

void window_open(struct window *w, struct snapshot_task *task)
{
    w->task = task;
    w->state = WINDOW_LOW;
    w->invalid = w->changed = w->failed = false;
    w->backlog.size = w->definition.size = 0;
    w->failure = (struct error){ .transient = true };
    if (!w->chunk)
        w->chunk = chunk_new();
    bool good = prepare(w) && (w->info.missing || begin_table(w));
    if (good && !w->info.missing && is_keyless(w) && !task->keyless)
        good = begin_keyless(w);
    if (!good || w->info.missing || (task->keyless && keyless_is_exact(task->keyless))) {
        set_high_watermark(w, good);
        return;
    }
    if (task->keyless)
        keyless_begin_read(task->keyless);
    else
        plan_read(w);
    w->ops->set_low_watermark(w->table_reader);
    w->opened_ms = clock_ms();
}

void window_invalidate(struct window *w)
{
    w->invalid = true;
    if (w->state != WINDOW_HIGH)
        window_close(w);
}

static void apply_change(struct window *w, enum entry_event event, struct span row)
{
    bool keyed = row_keys_read(&w->change, event, row, buf_span(&w->task->current->key_names));
    bool rereads = keyed && chunk_apply(w->chunk, &w->change);
    if (!keyed || (rereads && row_keys_are_lossy(&w->change)))
        window_invalidate(w);
    else if (rereads)
        snapshot_task_reread(w->task, buf_span(&w->change.after), false);
}

void window_on_rows(struct window *w, const struct entry *e)
{
    w->changed = true;
    if (w->invalid || w->failed || w->info.missing || is_keyless(w))
        return;
    if (w->state != WINDOW_HIGH && w->backlog.size > max_bytes(w)) {
        if (w->state == WINDOW_READING) /* or a slow read of a busy table would never end */
            w->row_limit = w->key_limit = w->read_request.limit / 4 + 1;
        window_invalidate(w);
        return;
    }
    struct view_list rows = view_rows(e);
    for (struct span row; !w->invalid && view_next(&rows, &row);) {
        if (w->state == WINDOW_HIGH) {
            apply_change(w, e->event, row);
        } else {
            buf_add_byte(&w->backlog, (uint8_t)e->event);
            counted_part_add(&w->backlog, row);
        }
    }
}

/* Takes the next key from an input over read_request.keys. Returns false after the last. */
static bool next_key(const struct window *w, struct input *keys, struct span *key)
{
    struct span part;
    key->data = keys->at;
    for (size_t i = 0; i < w->info.key.count; i++) {
        if (!counted_part_next(keys, &part))
            return false;
    }
    key->size = (size_t)(keys->at - key->data);
    return true;
}

/* Sizes the next read from the rows of this one. It aims below max_bytes, since what a read fetches
 * beyond that is thrown away. */
static void adjust_limits(struct window *w)
{
    uint64_t *limit = w->by_keys ? &w->key_limit : &w->row_limit;
    size_t count = chunk_count(w->chunk);
    uint64_t fit = count ? max_bytes(w) / 8 * 7 / (chunk_bytes(w->chunk) / count + 1) : UINT32_MAX;
    if (w->by_keys && !w->result.finished)
        fit = MIN(fit, w->read_request.key_count / 2);
    if (!w->by_keys && w->task->request.where.size > 0 &&
        w->read_ms > 0) /* a condition may be slow */
        fit = MIN(fit, w->read_request.limit * READ_WAIT_MS / (uint64_t)w->read_ms);
    *limit = MIN(*limit * 16, fit > 0 ? fit : 1);
}

/* On the worker's thread. */
static void read_table(void *window, struct cancel *cancel)
{
    struct window *w = window;
    w->read_request.cancel = cancel;
    if (is_keyless(w))
        w->was_read = keyless_read(w->task->keyless, w->ops, w->table_reader, cancel, &w->failure);
    else if (w->by_keys && w->read_request.key_count == 0)
        w->was_read = w->result.finished = true;
    else
        w->was_read =
            w->ops->read(w->table_reader, &w->read_request, w->chunk, &w->result, &w->failure);
    w->read_ms = clock_ms() - w->began_ms;
}

static void begin_chunk(struct window *w)
{
    const struct snapshot_table *t = w->task->current;
    chunk_begin(w->chunk,
                &(struct chunk_rules){ .max_bytes = w->read_request.key_count == 1 ? SIZE_MAX / 2
                                                                                   : max_bytes(w),
                                       .key_names = buf_span(&t->key_names),
                                       .column_count = w->info.column_count,
                                       .is_reread = w->by_keys });
    w->result = (struct table_reader_result){ .next = w->result.next };
    w->result.next.size = 0;
    w->read_request.after = buf_span(&t->after);
}

static bool start_worker(struct window *w)
{
    if (w->task->request.create && !w->task->current->create_sent &&
        !w->ops->create_statement(w->table_reader, &w->definition, &w->failure))
        return false;
    if (!is_keyless(w))
        begin_chunk(w);
    else if (!w->ops->begin_consistent_read(w->table_reader, &w->failure))
        return false;
    w->began_ms = clock_ms();
    w->worker = worker_start(read_table, w, w->context->cancel, &w->failure);
    if (w->worker)
        snapshot_queue_watch(w->queue, w->task->id, worker_cancel_token(w->worker));
    return w->worker != NULL;
}

/* Sets *visible to whether a read would see all changes before the low watermark. For a table
 * without a key it waits a while for that, since each change that the reader passes before the read
 * begins makes a row's count unverified (see keyless.c). */
static bool await_low_watermark(struct window *w, bool *visible)
{
    while (w->ops->low_visible(w->table_reader, visible, &w->failure)) {
        if (*visible || !is_keyless(w) || clock_ms() >= w->opened_ms + READ_WAIT_MS ||
            !cancel_sleep(w->context->cancel, VISIBLE_POLL_MS))
            return true;
    }
    return false;
}

static void begin_read(struct window *w)
{
    bool visible;
    bool good = await_low_watermark(w, &visible);
    if (good && !visible)
        w->due_ms = clock_ms() + VISIBLE_POLL_MS;
    else if (good && start_worker(w))
        w->state = WINDOW_READING;
    else
        set_high_watermark(w, false);
}

static bool end_chunk(struct window *w)
{
    if (!w->by_keys && !w->result.finished &&
        span_equal(buf_span(&w->result.next), w->read_request.after))
        return error_set(&w->failure, "the source gave the same rows for the next chunk");
    if (w->result.examined < chunk_count(w->chunk))
        w->result.examined = chunk_count(w->chunk);
    adjust_limits(w);
    return true;
}

/* Applies to the chunk the changes that came while it was being read. */
static void apply_backlog(struct window *w)
{
    struct span key, row;
    for (struct input c = input_over(w->read_request.keys); next_key(w, &c, &key);)
        chunk_expect(w->chunk, key);
    uint64_t event;
    for (struct input c = input_over(buf_span(&w->backlog));
         input_le(&c, 1, &event) && counted_part_next(&c, &row);)
        apply_change(w, (enum entry_event)event, row);
    w->invalid |= w->by_keys && !w->result.finished;
}

static void end_read(struct window *w)
{
    if (cancel_requested(worker_cancel_token(w->worker))) {
        window_close(w);
        return;
    }
    end_worker(w);
    set_high_watermark(w, w->was_read && (is_keyless(w) || end_chunk(w)));
    if (w->state != WINDOW_HIGH || w->failed || is_keyless(w))
        return;
    apply_backlog(w);
    if (rows_per_second(w) > 0)
        w->due_ms = w->began_ms + (int64_t)(w->result.examined * 1000 / rows_per_second(w));
}

void window_read(struct window *w)
{
    bool begins = w->state == WINDOW_LOW;
    if (begins)
        begin_read(w);
    if (w->state == WINDOW_READING && worker_wait(w->worker, begins ? READ_WAIT_MS : 0))
        end_read(w);
}

/* Sends a DELETE for each key of a repair that has no row, and removes the keys that were read from
 * rereads. This and the other send functions return false if the emitter fails. */
static bool send_deletes(struct window *w)
{
    struct span key;
    for (struct input c = input_over(w->read_request.keys); next_key(w, &c, &key);) {
        const struct snapshot_reread *r = map_get(&w->task->rereads, key);
        if (!r || !r->asked)
            continue;
        bool deletes = r->deletes && chunk_lacks(w->chunk, key);
        if (deletes && !window_emit_delete(&w->emit, &w->info, key))
            return false;
        /* A change in this window may have sent a row whose key the consumer's collation takes for
         * this one. The DELETE would remove that row, so the key is read once more. */
        if (deletes && w->changed)
            snapshot_task_reread(w->task, key, false);
        else
            snapshot_task_finish_reread(w->task, key);
    }
    return true;
}

static bool send_chunk(struct window *w)
{
    struct snapshot_table *t = w->task->current;
    if (!send_deletes(w) || !window_emit_insert(&w->emit, w->chunk))
        return false;
    if (w->by_keys)
        return true;
    t->examined += w->result.examined;
    t->after.size = 0;
    buf_add_span(&t->after, buf_span(&w->result.next));
    if (w->result.finished)
        t->state = SNAPSHOT_TABLE_REREADING;
    return true;
}

static bool send_spooled(struct window *w)
{
    struct snapshot_table *t = w->task->current;
    struct keyless_chunk next;
    chunk_begin(w->chunk, &(struct chunk_rules){ .max_bytes = max_bytes(w) });
    w->failed =
        !keyless_next_chunk(w->task->keyless, w->chunk, rows_per_chunk(w), &next, &w->failure);
    if (w->failed)
        return true;
    t->examined += chunk_count(w->chunk);
    if (next.finished)
        t->state = SNAPSHOT_TABLE_REREADING;
    if (rows_per_second(w) > 0)
        w->due_ms = clock_ms() + (int64_t)(chunk_count(w->chunk) * 1000 / rows_per_second(w));
    w->emit.replaces = next.replaces;
    return window_emit_insert(&w->emit, w->chunk);
}

static bool send_window(struct window *w)
{
    struct snapshot_table *t = w->task->current;
    struct entry_origin origin = { 0 };
    w->ops->origin(w->table_reader, &origin);
    window_emit_set_table(&w->emit, w->task->id, &origin, snapshot_table_name(t), w->info.table_id);
    if (w->definition.size > 0 && !window_emit_create(&w->emit, buf_span(&w->definition)))
        return false;
    bool sent = is_keyless(w) ? send_spooled(w) : send_chunk(w);
    if (!sent || !window_emit_close(&w->emit))
        return false;
    crash_point("snapshot-chunk");
    t->create_sent = true;
    t->rows += w->emit.rows;
    snapshot_queue_add_totals(w->queue,
                              (struct snapshot_totals){ .rows = w->emit.rows, .chunks = 1 });
    if (t->state == SNAPSHOT_TABLE_REREADING && w->task->rereads.count == 0)
        snapshot_task_end_table(w->task, SNAPSHOT_TABLE_DONE);
    else
        snapshot_task_save_table(w->task);
    return true;
}

static void fail_table(struct window *w)
{
    struct snapshot_task *task = w->task;
    struct table_name name = snapshot_table_name(task->current);
    task->failure = w->failure;
    error_prefix(&task->failure, "snapshot %" PRIu64 " of %s.%s failed", task->id, name.schema,
                 name.table);
    log_failure(LOG_LEVEL_ERROR, w->context->settings->name, NULL, &task->failure);
    snapshot_queue_add_totals(w->queue, (struct snapshot_totals){ .failures = 1 });
    snapshot_task_fail_table(task);
}

static void on_missing_table(struct window *w)
{
    struct snapshot_task *task = w->task;
    struct snapshot_table *t = task->current;
    if (t->other_name.size > 0) {
        buf_free(&t->name);
        t->name = t->other_name;
        t->other_name = (struct buf){ 0 };
        snapshot_task_restart_table(task);
        return;
    }
    if (task->after_seek && !w->excluded) {
        error_set(&w->failure, "the table is gone, and may have been renamed among the changes "
                               "that a seek skipped");
        error_hint(&w->failure, "If it was, request a snapshot under its new name.");
        fail_table(w);
        return;
    }
    log_warning(w->context->settings->name, "snapshot %" PRIu64 " skips %s.%s, which %s", task->id,
                snapshot_table_name(t).schema, snapshot_table_name(t).table,
                w->excluded ? "the filter in force leaves out" : "is gone");
    if (w->excluded)
        snapshot_task_exclude_table(task);
    else
        snapshot_task_end_table(task, SNAPSHOT_TABLE_DONE);
}

/* Before the next read, the source is left alone for as long as the last one took. */
static void schedule_recount(struct window *w)
{
    w->task->retry_ms = clock_ms() + w->read_ms;
    error_retry(&w->task->last_error, "the table has no key and changed just as its read began, so "
                                      "the changed rows are counted again");
    error_hint(&w->task->last_error,
               "If that goes on, equal rows are written without a pause: hold "
               "those writes back for a moment, or add a primary key.");
}

/* Acts on the result of a valid window. Returns false if the emitter fails. */
static bool apply_result(struct window *w)
{
    struct snapshot_task *task = w->task;
    if (!w->failed && task->keyless && keyless_is_reading(task->keyless)) {
        w->failed = !keyless_end_read(task->keyless, &w->failure);
        if (!w->failed && !keyless_is_exact(task->keyless)) {
            schedule_recount(w);
            return true;
        }
    }
    if (!w->failed && w->info.missing)
        on_missing_table(w);
    else if (!w->failed && !send_window(w))
        return false;
    if (w->failed && w->failure.transient) {
        window_delay(w, task, &w->failure);
        if (task->keyless)
            task->retry_ms += w->read_ms;
        snapshot_task_drop_rows(task);
        return true;
    }
    if (w->failed)
        fail_table(w);
    task->backoff_ms = 0;
    task->last_error = (struct error){ 0 };
    return true;
}

bool window_finish(struct window *w)
{
    if (!w->invalid && !apply_result(w))
        return false;
    if (w->failed || w->prepared != w->task->current)
        w->prepared = NULL;
    window_close(w);
    return true;
}
