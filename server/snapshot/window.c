#include "snapshot/window.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "snapshot/repair.h"
#include "base/worker.h"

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
    docket_watch(w->docket, 0, NULL);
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
        job_drop_rows(w->job);
    w->stage = WINDOW_CLOSED;
}

void window_rest(struct window *w)
{
    end_worker(w);
    struct buf *const bufs[] = { &w->backlog, &w->keys, &w->definition, &w->result.next };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    delta_free(&w->delta);
    chunk_free(w->chunk);
    w->chunk = NULL;
    w->prepared = NULL;
    w->stage = WINDOW_CLOSED;
}

void window_delay(struct window *w, struct job *job, const struct error *err)
{
    if (stop_requested(w->context->stop))
        return;
    if (strcmp(job->trouble.cause, err->cause) != 0)
        log_warning(w->context->settings->name, "snapshot %" PRIu64 " will keep trying: %s. %s",
                    job->id, err->cause, err->remedy);
    job->trouble = *err;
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
    } else if (w->ops->mark_high(w->scanner, &err)) {
        w->stage = WINDOW_HIGH;
    } else {
        w->failure = err;
        give_up(w);
    }
}

static bool prepare(struct window *w)
{
    struct job *j = w->job;
    bool wanted;
    if (w->prepared == j->current)
        return true;
    w->prepared = NULL;
    w->shape = (struct scan_shape){ 0 };
    if (!order_can_send_rows(&w->context->settings->filter, &w->failure) ||
        !filter_table(w->context->filter, target_name(j->current), &wanted, &w->failure) ||
        (wanted && !w->ops->prepare(w->scanner, target_name(j->current),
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
    struct job *j = w->job;
    struct target *t = j->current;
    struct buf *names = &w->keys;
    names->size = 0;
    for (size_t i = 0; i < w->shape.key_count; i++)
        part_add(names, span_of(w->shape.key[i].name));
    if (target_begun(t) && span_equal(buf_span(&t->order), w->shape.order) &&
        span_equal(buf_span(&t->key_names), buf_span(names)))
        return true;
    if (target_begun(t))
        log_info(w->context->settings->name,
                 "snapshot %" PRIu64 " starts %s.%s again, since its key has changed", j->id,
                 target_name(t).schema, target_name(t).table);
    job_restart(j);
    buf_add_span(&t->key_names, buf_span(names));
    buf_add_span(&t->order, w->shape.order);
    if (j->order.kind == ORDER_REPAIR &&
        !repair_begin(j, w->ops, w->scanner, &w->shape, &w->failure))
        return false;
    t->state = j->order.kind == ORDER_REPAIR ? TARGET_MENDING : TARGET_SCANNING;
    job_save(j);
    return true;
}

/* The keys are chosen at the low mark: one that is noted later may not be visible to this read. */
static void plan_request(struct window *w)
{
    struct job *j = w->job;
    uint64_t most = least((uint64_t)w->context->settings->snapshot.chunk_rows, window_rate_rows(w));
    w->request = (struct scan_request){ .limit = least(w->row_limit, most) };
    w->keys.size = 0;
    /* Every other chunk at most, or a stream of key updates would starve the scan. */
    w->mends = j->current->state == TARGET_MENDING || (j->rereads.count >= MOST_KEYS && !w->mends);
    most = least(least(most, MOST_KEYS), w->key_limit);
    for (struct map_walk k = { 0 }; w->mends && w->request.key_count < most &&
                                    w->keys.size < MOST_KEY_BYTES && map_next(&j->rereads, &k);) {
        ((struct reread *)k.value)->asked = true;
        buf_add_span(&w->keys, k.key);
        w->request.key_count++;
    }
    w->request.keys = buf_span(&w->keys);
}

static bool begin_keyless(struct window *w)
{
    const struct instance_settings *settings = w->context->settings;
    struct job *j = w->job;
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

void window_open(struct window *w, struct job *job)
{
    w->job = job;
    w->stage = WINDOW_LOW;
    w->spoiled = w->changed = w->failed = false;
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
    w->ops->mark_low(w->scanner);
    w->opened_ms = clock_ms();
}

void window_spoil(struct window *w)
{
    w->spoiled = true;
    if (w->stage != WINDOW_HIGH)
        window_close(w);
}

static void apply(struct window *w, enum entry_event event, struct span row)
{
    bool keyed = delta_read(&w->delta, event, row, buf_span(&w->job->current->key_names));
    bool rereads = keyed && chunk_apply(w->chunk, &w->delta);
    if (!keyed || (rereads && delta_key_is_lossy(&w->delta)))
        window_spoil(w);
    else if (rereads)
        job_reread(w->job, buf_span(&w->delta.after), false);
}

void window_see_rows(struct window *w, const struct entry *e)
{
    w->changed = true;
    if (w->spoiled || w->failed || w->shape.missing || window_is_keyless(w))
        return;
    if (w->stage != WINDOW_HIGH && w->backlog.size > max_bytes(w)) {
        if (w->stage == WINDOW_READING) /* or a slow read of a busy table would never end */
            w->row_limit = w->key_limit = w->request.limit / 4 + 1;
        window_spoil(w);
        return;
    }
    struct view_list rows = view_rows(e);
    for (struct span row; !w->spoiled && view_next(&rows, &row);) {
        if (w->stage == WINDOW_HIGH) {
            apply(w, e->event, row);
        } else {
            buf_add_byte(&w->backlog, (uint8_t)e->event);
            part_add(&w->backlog, row);
        }
    }
}

bool window_next_key(const struct window *w, struct cursor *keys, struct span *key)
{
    struct span part;
    key->data = keys->at;
    for (size_t i = 0; i < w->shape.key_count; i++) {
        if (!part_next(keys, &part))
            return false;
    }
    key->size = (size_t)(keys->at - key->data);
    return true;
}

/* Aims below the bound, since what a read fetches beyond it is thrown away. */
static void adjust_limits(struct window *w)
{
    uint64_t *limit = w->mends ? &w->key_limit : &w->row_limit;
    size_t count = chunk_count(w->chunk);
    uint64_t fit = count ? max_bytes(w) / 8 * 7 / (chunk_bytes(w->chunk) / count + 1) : UINT32_MAX;
    if (w->mends && !w->result.finished)
        fit = least(fit, w->request.key_count / 2);
    if (!w->mends && w->job->order.where.size > 0 && w->read_ms > 0) /* a condition may be slow */
        fit = least(fit, w->request.limit * READ_WAIT_MS / (uint64_t)w->read_ms);
    *limit = least(*limit * 16, fit > 0 ? fit : 1);
}

/* On the worker's thread. */
static void read_table(void *window, struct stop *stop)
{
    struct window *w = window;
    w->request.stop = stop;
    if (window_is_keyless(w))
        w->was_read = keyless_read(w->job->keyless, w->ops, w->scanner, stop, &w->failure);
    else if (w->mends && w->request.key_count == 0)
        w->was_read = w->result.finished = true;
    else
        w->was_read = w->ops->read(w->scanner, &w->request, w->chunk, &w->result, &w->failure);
    w->read_ms = clock_ms() - w->began_ms;
}

static void begin_chunk(struct window *w)
{
    const struct target *t = w->job->current;
    chunk_begin(w->chunk, &(struct chunk_rules){
                              .max_bytes = w->request.key_count == 1 ? SIZE_MAX / 2 : max_bytes(w),
                              .key_names = buf_span(&t->key_names),
                              .column_count = w->shape.column_count,
                              .second_read = w->mends });
    w->result = (struct scan_result){ .next = w->result.next };
    w->result.next.size = 0;
    w->request.after = buf_span(&t->after);
}

static bool start_worker(struct window *w)
{
    if (w->job->order.create && !w->job->current->defined &&
        !w->ops->define(w->scanner, &w->definition, &w->failure))
        return false;
    if (!window_is_keyless(w))
        begin_chunk(w);
    else if (!w->ops->hold(w->scanner, &w->failure))
        return false;
    w->began_ms = clock_ms();
    w->worker = worker_start(read_table, w, w->context->stop, &w->failure);
    if (w->worker)
        docket_watch(w->docket, w->job->id, worker_stop(w->worker));
    return w->worker != NULL;
}

/* Without a key, each change that passes before the read begins puts its rows in doubt. So the log
 * waits for a while. */
static bool await_low(struct window *w, bool *visible)
{
    while (w->ops->low_visible(w->scanner, visible, &w->failure)) {
        if (*visible || !window_is_keyless(w) || clock_ms() >= w->opened_ms + READ_WAIT_MS ||
            !stop_sleep(w->context->stop, VISIBLE_POLL_MS))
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
    if (!w->mends && !w->result.finished && span_equal(buf_span(&w->result.next), w->request.after))
        return error_set(&w->failure, "the source gave the same rows for the next chunk");
    if (w->result.looked < chunk_count(w->chunk))
        w->result.looked = chunk_count(w->chunk);
    adjust_limits(w);
    return true;
}

static void catch_up(struct window *w)
{
    struct span key, row;
    for (struct cursor c = cursor_over(w->request.keys); window_next_key(w, &c, &key);)
        chunk_expect(w->chunk, key);
    uint64_t event;
    for (struct cursor c = cursor_over(buf_span(&w->backlog));
         cursor_le(&c, 1, &event) && part_next(&c, &row);)
        apply(w, (enum entry_event)event, row);
    w->spoiled |= w->mends && !w->result.finished;
}

static void end_read(struct window *w)
{
    if (stop_requested(worker_stop(w->worker))) {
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
