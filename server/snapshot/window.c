#include "snapshot/window.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/worker.h"
#include "snapshot/repair.h"

enum {
    FIRST_ROWS = 64, /* until the size of a table's rows is known */
    MOST_KEYS = 500, /* in one read; as many get their turn before the scan goes on */
    MOST_KEY_BYTES = 128 << 10,
    CHUNKS_PER_SECOND = 10, /* under a rate limit */
    VISIBLE_POLL_MS = 1,
    READ_WAIT_MS = 1000, /* for which the log waits for a read, which spares it the backlog */
    FIRST_BACKOFF_MS = 100,
    LAST_BACKOFF_MS = 10000,
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint64_t window_rate(const struct window *w)
{
    return w->job->order.rate ? w->job->order.rate : (uint64_t)w->context->settings->snapshot.rate;
}

static size_t max_bytes(const struct window *w)
{
    return (size_t)w->context->settings->snapshot.chunk_bytes;
}

uint64_t window_rate_rows(const struct window *w)
{
    uint64_t rate = window_rate(w);
    return rate > 0 ? (rate + CHUNKS_PER_SECOND - 1) / CHUNKS_PER_SECOND : UINT64_MAX;
}

static void end_worker(struct window *w)
{
    if (!w->worker)
        return;
    snapshot_queue_watch(w->docket, 0, NULL);
    worker_end(w->worker);
    w->worker = NULL;
}

void window_close(struct window *w)
{
    if (w->stage == WINDOW_CLOSED)
        return;
    end_worker(w);
    w->ops->release(w->scanner, false);
    if (w->job->keyless && keyless_is_reading(w->job->keyless))
        snapshot_task_drop_rows(w->job);
    w->stage = WINDOW_CLOSED;
}

void window_trim_memory(struct window *w)
{
    end_worker(w);
    struct buf *const bufs[] = { &w->backlog, &w->keys, &w->definition, &w->result.next };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    row_keys_free(&w->delta);
    chunk_free(w->chunk);
    w->chunk = NULL;
    w->prepared = NULL;
    w->stage = WINDOW_CLOSED;
}

void window_delay(struct window *w, struct snapshot_task *job, const struct error *err)
{
    if (cancel_requested(w->context->cancel))
        return;
    if (strcmp(job->last_error.cause, err->cause) != 0)
        log_warning(w->context->settings->name, "snapshot %" PRIu64 " will keep trying: %s. %s",
                    job->id, err->cause, err->remedy);
    job->last_error = *err;
    job->backoff_ms = job->backoff_ms
                          ? (int64_t)least((uint64_t)job->backoff_ms * 2, LAST_BACKOFF_MS)
                          : FIRST_BACKOFF_MS;
    job->retry_ms = clock_ms() + job->backoff_ms;
}

static void give_up(struct window *w)
{
    window_delay(w, w->job, &w->failure);
    w->prepared = NULL;
    window_close(w);
}

/* A lasting failure is believed only at the high mark: DDL that the reader has yet to meet may be
 * its cause. */
static void await_high(struct window *w, bool good)
{
    struct error err;
    w->failed = !good;
    if (!good && w->failure.transient) {
        give_up(w);
    } else if (w->ops->set_high_watermark(w->scanner, &err)) {
        w->stage = WINDOW_HIGH;
    } else {
        w->failure = err;
        give_up(w);
    }
}

static bool prepare(struct window *w)
{
    struct snapshot_task *j = w->job;
    bool wanted;
    if (w->prepared == j->current)
        return true;
    w->prepared = NULL;
    w->shape = (struct table_reader_info){ 0 };
    if (!snapshot_request_can_send_rows(&w->context->settings->filter, &w->failure) ||
        !filter_table(w->context->filter, snapshot_table_name(j->current), &wanted, &w->failure) ||
        (wanted && !w->ops->prepare(w->scanner, snapshot_table_name(j->current),
                                    j->order.where.size ? buf_text(&j->order.where) : NULL,
                                    &w->shape, &w->failure)))
        return false;
    w->unwanted = !wanted;
    w->shape.missing |= !wanted;
    w->prepared = w->shape.missing ? NULL : j->current;
    w->row_limit = w->key_limit = FIRST_ROWS;
    return true;
}

/* Starting again is always safe, so it does not matter that the shape may be ahead of the log. */
static bool begin_target(struct window *w)
{
    struct snapshot_task *j = w->job;
    struct snapshot_table *t = j->current;
    struct buf *names = &w->keys;
    names->size = 0;
    for (size_t i = 0; i < w->shape.key.count; i++)
        counted_part_add(names, span_of(w->shape.key.parts[i].column->name));
    if (snapshot_table_begun(t) && span_equal(buf_span(&t->order), w->shape.order) &&
        span_equal(buf_span(&t->key_names), buf_span(names)))
        return true;
    if (snapshot_table_begun(t))
        log_info(w->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since its key has changed", j->id,
                 snapshot_table_name(t).schema, snapshot_table_name(t).table);
    snapshot_task_restart(j);
    buf_add_span(&t->key_names, buf_span(names));
    buf_add_span(&t->order, w->shape.order);
    if (j->order.kind == SNAPSHOT_KIND_REPAIR &&
        !snapshot_repair_begin(j, w->ops, w->scanner, &w->shape, &w->failure))
        return false;
    t->state =
        j->order.kind == SNAPSHOT_KIND_REPAIR ? SNAPSHOT_TABLE_REREADING : SNAPSHOT_TABLE_READING;
    snapshot_task_save(j);
    return true;
}

/* The keys are chosen at the low mark: one that is noted later may not be visible to this read. */
static void plan_request(struct window *w)
{
    struct snapshot_task *j = w->job;
    uint64_t most = least((uint64_t)w->context->settings->snapshot.chunk_rows, window_rate_rows(w));
    w->request = (struct table_reader_request){ .limit = least(w->row_limit, most) };
    w->keys.size = 0;
    /* Every other chunk at most, or a stream of key updates would starve the scan. */
    w->by_keys = j->current->state == SNAPSHOT_TABLE_REREADING ||
                 (j->rereads.count >= MOST_KEYS && !w->by_keys);
    most = least(least(most, MOST_KEYS), w->key_limit);
    for (struct map_walk k = { 0 }; w->by_keys && w->request.key_count < most &&
                                    w->keys.size < MOST_KEY_BYTES && map_next(&j->rereads, &k);) {
        ((struct snapshot_reread *)k.value)->asked = true;
        buf_add_span(&w->keys, k.key);
        w->request.key_count++;
    }
    w->request.keys = buf_span(&w->keys);
}

static bool begin_keyless(struct window *w)
{
    const struct instance_settings *settings = w->context->settings;
    struct snapshot_task *j = w->job;
    struct keyless_setup setup = {
        .spool_dir = w->spool_dir,
        .max_spool_bytes = (uint64_t)settings->max_spool_bytes,
        .column_count = w->shape.column_count,
        .unlogged = w->shape.unlogged,
        .whole_table = j->order.where.size == 0,
        .hides_changes = settings->filter.dml_update,
    };
    j->current->looked = 0;
    j->keyless = keyless_new(&setup, &w->failure);
    return j->keyless != NULL;
}

void window_open(struct window *w, struct snapshot_task *job)
{
    w->job = job;
    w->stage = WINDOW_LOW;
    w->invalid = w->changed = w->failed = false;
    w->backlog.size = w->definition.size = 0;
    w->failure = (struct error){ .transient = true };
    if (!w->chunk)
        w->chunk = chunk_new();
    bool good = prepare(w) && (w->shape.missing || begin_target(w));
    if (good && !w->shape.missing && window_is_keyless(w) && !job->keyless)
        good = begin_keyless(w);
    if (!good || w->shape.missing || (job->keyless && keyless_is_exact(job->keyless))) {
        await_high(w, good);
        return;
    }
    if (job->keyless)
        keyless_begin_read(job->keyless);
    else
        plan_request(w);
    w->ops->set_low_watermark(w->scanner);
    w->opened_ms = clock_ms();
}

void window_invalidate(struct window *w)
{
    w->invalid = true;
    if (w->stage != WINDOW_HIGH)
        window_close(w);
}

static void apply(struct window *w, enum entry_event event, struct span row)
{
    bool keyed = row_keys_read(&w->delta, event, row, buf_span(&w->job->current->key_names));
    bool rereads = keyed && chunk_apply(w->chunk, &w->delta);
    if (!keyed || (rereads && row_keys_are_lossy(&w->delta)))
        window_invalidate(w);
    else if (rereads)
        snapshot_task_reread(w->job, buf_span(&w->delta.after), false);
}

void window_see_rows(struct window *w, const struct entry *e)
{
    w->changed = true;
    if (w->invalid || w->failed || w->shape.missing || window_is_keyless(w))
        return;
    if (w->stage != WINDOW_HIGH && w->backlog.size > max_bytes(w)) {
        if (w->stage == WINDOW_READING) /* or a slow read of a busy table would never end */
            w->row_limit = w->key_limit = w->request.limit / 4 + 1;
        window_invalidate(w);
        return;
    }
    struct view_list rows = view_rows(e);
    for (struct span row; !w->invalid && view_next(&rows, &row);) {
        if (w->stage == WINDOW_HIGH) {
            apply(w, e->event, row);
        } else {
            buf_add_byte(&w->backlog, (uint8_t)e->event);
            counted_part_add(&w->backlog, row);
        }
    }
}

bool window_next_key(const struct window *w, struct input *keys, struct span *key)
{
    struct span part;
    key->data = keys->at;
    for (size_t i = 0; i < w->shape.key.count; i++) {
        if (!counted_part_next(keys, &part))
            return false;
    }
    key->size = (size_t)(keys->at - key->data);
    return true;
}

/* Aims below the bound, since what a read fetches beyond it is thrown away. */
static void adjust_limits(struct window *w)
{
    uint64_t *limit = w->by_keys ? &w->key_limit : &w->row_limit;
    size_t count = chunk_count(w->chunk);
    uint64_t fit = count ? max_bytes(w) / 8 * 7 / (chunk_bytes(w->chunk) / count + 1) : UINT32_MAX;
    if (w->by_keys && !w->result.finished)
        fit = least(fit, w->request.key_count / 2);
    if (!w->by_keys && w->job->order.where.size > 0 && w->read_ms > 0) /* a condition may be slow */
        fit = least(fit, w->request.limit * READ_WAIT_MS / (uint64_t)w->read_ms);
    *limit = least(*limit * 16, fit > 0 ? fit : 1);
}

/* On the worker's thread. */
static void read_table(void *window, struct cancel *cancel)
{
    struct window *w = window;
    w->request.cancel = cancel;
    if (window_is_keyless(w))
        w->was_read = keyless_read(w->job->keyless, w->ops, w->scanner, cancel, &w->failure);
    else if (w->by_keys && w->request.key_count == 0)
        w->was_read = w->result.finished = true;
    else
        w->was_read = w->ops->read(w->scanner, &w->request, w->chunk, &w->result, &w->failure);
    w->read_ms = clock_ms() - w->began_ms;
}

static void begin_chunk(struct window *w)
{
    const struct snapshot_table *t = w->job->current;
    chunk_begin(w->chunk, &(struct chunk_rules){
                              .max_bytes = w->request.key_count == 1 ? SIZE_MAX / 2 : max_bytes(w),
                              .key_names = buf_span(&t->key_names),
                              .column_count = w->shape.column_count,
                              .second_read = w->by_keys });
    w->result = (struct table_reader_result){ .next = w->result.next };
    w->result.next.size = 0;
    w->request.after = buf_span(&t->after);
}

static bool start_worker(struct window *w)
{
    if (w->job->order.create && !w->job->current->defined &&
        !w->ops->create_statement(w->scanner, &w->definition, &w->failure))
        return false;
    if (!window_is_keyless(w))
        begin_chunk(w);
    else if (!w->ops->begin_consistent_read(w->scanner, &w->failure))
        return false;
    w->began_ms = clock_ms();
    w->worker = worker_start(read_table, w, w->context->cancel, &w->failure);
    if (w->worker)
        snapshot_queue_watch(w->docket, w->job->id, worker_cancel_token(w->worker));
    return w->worker != NULL;
}

/* Without a key, each change that passes before the read begins puts its rows in doubt. So the log
 * waits for a while. */
static bool await_low(struct window *w, bool *visible)
{
    while (w->ops->low_visible(w->scanner, visible, &w->failure)) {
        if (*visible || !window_is_keyless(w) || clock_ms() >= w->opened_ms + READ_WAIT_MS ||
            !cancel_sleep(w->context->cancel, VISIBLE_POLL_MS))
            return true;
    }
    return false;
}

static void begin_read(struct window *w)
{
    bool visible;
    bool good = await_low(w, &visible);
    if (good && !visible)
        w->due_ms = clock_ms() + VISIBLE_POLL_MS;
    else if (good && start_worker(w))
        w->stage = WINDOW_READING;
    else
        await_high(w, false);
}

static bool end_chunk(struct window *w)
{
    if (!w->by_keys && !w->result.finished &&
        span_equal(buf_span(&w->result.next), w->request.after))
        return error_set(&w->failure, "the source gave the same rows for the next chunk");
    if (w->result.looked < chunk_count(w->chunk))
        w->result.looked = chunk_count(w->chunk);
    adjust_limits(w);
    return true;
}

static void catch_up(struct window *w)
{
    struct span key, row;
    for (struct input c = input_over(w->request.keys); window_next_key(w, &c, &key);)
        chunk_expect(w->chunk, key);
    uint64_t event;
    for (struct input c = input_over(buf_span(&w->backlog));
         input_le(&c, 1, &event) && counted_part_next(&c, &row);)
        apply(w, (enum entry_event)event, row);
    w->invalid |= w->by_keys && !w->result.finished;
}

static void end_read(struct window *w)
{
    if (cancel_requested(worker_cancel_token(w->worker))) {
        window_close(w);
        return;
    }
    end_worker(w);
    await_high(w, w->was_read && (window_is_keyless(w) || end_chunk(w)));
    if (w->stage != WINDOW_HIGH || w->failed || window_is_keyless(w))
        return;
    catch_up(w);
    if (window_rate(w) > 0)
        w->due_ms = w->began_ms + (int64_t)(w->result.looked * 1000 / window_rate(w));
}

void window_read(struct window *w)
{
    bool begins = w->stage == WINDOW_LOW;
    if (begins)
        begin_read(w);
    if (w->stage == WINDOW_READING && worker_wait(w->worker, begins ? READ_WAIT_MS : 0))
        end_read(w);
}
