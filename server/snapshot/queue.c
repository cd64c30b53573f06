/* Lock order: a ring's lock, then the queue's, then a cancellation token's or the state's.
 *
 * The records:
 *
 *     snapshot/last        the highest id given out
 *     snapshot/ID/order    the request: see snapshot_request_write
 *     snapshot/ID/wish     the desired state, in one byte; missing means SNAPSHOT_DESIRED_RUN
 *     snapshot/ID/failed   replaces those two after a failure: see snapshot_queue_write_failed */
#include "snapshot/queue.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"

#define PREFIX "snapshot/"
#define LAST_ID PREFIX "last"

enum {
    MAX_UNFINISHED = 256,
    MAX_FINISHED = 256,
};

struct queue_item {
    struct snapshot_report report;
    struct buf record; /* the request in its stored form, until is_finished */
    struct queue_item *next;
};

struct snapshot_queue {
    void (*store)(void *arg, struct span changes);
    void *arg;
    atomic_bool open, changed;

    pthread_mutex_t lock;
    struct queue_item *items; /* in order of id */
    uint64_t last_id;
    bool initial_allowed;
    struct snapshot_totals totals;
    /* See snapshot_queue_watch. */
    uint64_t watched_id;
    struct cancel *watcher;
};

struct snapshot_queue *snapshot_queue_new(void (*store)(void *arg, struct span changes), void *arg)
{
    struct snapshot_queue *q = xcalloc(1, sizeof *q);
    q->store = store;
    q->arg = arg;
    pthread_mutex_init(&q->lock, NULL);
    return q;
}

static void remove_item(struct queue_item **link)
{
    struct queue_item *item = *link;
    *link = item->next;
    buf_free(&item->record);
    free(item);
}

void snapshot_queue_free(struct snapshot_queue *q)
{
    while (q->items)
        remove_item(&q->items);
    pthread_mutex_destroy(&q->lock);
    free(q);
}

struct span snapshot_queue_key(struct buf *key, uint64_t id, const char *suffix)
{
    key->size = 0;
    buf_printf(key, PREFIX "%" PRIu64 "/%s", id, suffix);
    return buf_span(key);
}

static struct queue_item **link_to(struct snapshot_queue *q, uint64_t id)
{
    struct queue_item **link = &q->items;
    while (*link && (*link)->report.id < id)
        link = &(*link)->next;
    return link;
}

static struct queue_item *find_item(struct snapshot_queue *q, uint64_t id)
{
    struct queue_item *item = *link_to(q, id);
    return item && item->report.id == id ? item : NULL;
}

/* Either flag may be set first: the reader reports the end after it has made the last checkpoint,
 * which the cursor may pass at once. */
static bool is_finished(const struct queue_item *item)
{
    return item->report.progress.ended && item->report.acknowledged;
}

static bool has_failed(const struct queue_item *item)
{
    const struct snapshot_report *r = &item->report;
    return r->progress.ended && r->progress.tables_failed > 0 &&
           r->desired != SNAPSHOT_DESIRED_CANCEL;
}

static size_t count_items(const struct snapshot_queue *q, bool finished)
{
    size_t count = 0;
    for (const struct queue_item *item = q->items; item; item = item->next)
        count += is_finished(item) == finished;
    return count;
}

static struct queue_item *insert_item(struct snapshot_queue *q, uint64_t id)
{
    struct queue_item **link = link_to(q, id), *item = xcalloc(1, sizeof *item);
    item->report.id = id;
    item->next = *link;
    *link = item;
    if (id > q->last_id)
        q->last_id = id;
    return item;
}

static struct queue_item *add_item(struct snapshot_queue *q, uint64_t id,
                                   const struct snapshot_request *request)
{
    struct queue_item *item = insert_item(q, id);
    struct snapshot_report *r = &item->report;
    struct span where = buf_span(&request->where);
    struct listed_table table;
    r->kind = request->kind;
    snprintf(r->where, sizeof r->where, "%.*s", (int)where.size, where.data);
    for (struct input c = input_over(buf_span(&request->tables));
         snapshot_request_next_table(&c, &table);) {
        if (r->progress.tables++ == 0)
            snprintf(r->progress.table, sizeof r->progress.table, "%s.%s", table.name.schema,
                     table.name.table);
        r->progress.estimate += request->kind == SNAPSHOT_KIND_REPAIR ? 0 : table.estimate;
    }
    snapshot_request_write(request, &item->record);
    q->changed = true;
    return item;
}

/* Stores last_id and, unless suffix is NULL, the record snapshot/ID/suffix. A value without data
 * deletes the record. The caller holds the lock, so that of two desired states the later is
 * stored. */
static void store(struct snapshot_queue *q, uint64_t id, const char *suffix, struct span value)
{
    struct buf changes = { 0 }, key = { 0 }, last = { 0 };
    buf_add_le(&last, 8, q->last_id);
    write_batch_add(&changes, span_of(LAST_ID), buf_span(&last));
    if (suffix)
        write_batch_add(&changes, snapshot_queue_key(&key, id, suffix), value);
    q->store(q->arg, buf_span(&changes));
    buf_free(&changes);
    buf_free(&key);
    buf_free(&last);
}

bool snapshot_queue_is_open(struct snapshot_queue *q)
{
    return q->open;
}

uint64_t snapshot_queue_add(struct snapshot_queue *q, const struct snapshot_request *request)
{
    pthread_mutex_lock(&q->lock);
    uint64_t id = count_items(q, false) < MAX_UNFINISHED ? q->last_id + 1 : 0;
    if (id)
        store(q, id, "order", buf_span(&add_item(q, id, request)->record));
    pthread_mutex_unlock(&q->lock);
    return id;
}

static struct queue_item *find_initial(const struct snapshot_queue *q)
{
    struct queue_item *item = q->items;
    while (item && (item->report.kind != SNAPSHOT_KIND_INITIAL || is_finished(item)))
        item = item->next;
    return item;
}

static bool awaits_subscriber(const struct snapshot_queue *q, const struct snapshot_report *r)
{
    return r->kind == SNAPSHOT_KIND_INITIAL && r->desired == SNAPSHOT_DESIRED_RUN &&
           !r->progress.ended && !q->initial_allowed;
}

bool snapshot_queue_allow_initial(struct snapshot_queue *q)
{
    pthread_mutex_lock(&q->lock);
    bool waited = !q->initial_allowed && find_initial(q);
    q->initial_allowed = true;
    if (waited)
        q->changed = true;
    pthread_mutex_unlock(&q->lock);
    return waited;
}

void snapshot_queue_add_initial(struct snapshot_queue *q, const struct snapshot_request *request)
{
    pthread_mutex_lock(&q->lock);
    if (!find_initial(q))
        store(q, add_item(q, q->last_id + 1, request)->report.id, NULL, (struct span){ 0 });
    pthread_mutex_unlock(&q->lock);
}

static void cancel_watcher_if_stopped(struct snapshot_queue *q)
{
    const struct queue_item *item = q->watcher ? find_item(q, q->watched_id) : NULL;
    if (item && item->report.desired != SNAPSHOT_DESIRED_RUN)
        cancel_request(q->watcher);
}

size_t snapshot_queue_set_desired(struct snapshot_queue *q, uint64_t id,
                                  enum snapshot_desired_state desired)
{
    size_t count = 0;
    pthread_mutex_lock(&q->lock);
    for (struct queue_item *item = q->items; item; item = item->next) {
        struct snapshot_report *r = &item->report;
        bool changeable = !r->progress.ended || (desired == SNAPSHOT_DESIRED_CANCEL &&
                                                 (!r->acknowledged || has_failed(item)));
        if ((id && r->id != id) || !changeable || r->desired == desired ||
            r->desired == SNAPSHOT_DESIRED_CANCEL)
            continue;
        r->desired = desired;
        if (r->acknowledged)
            store(q, r->id, "failed", (struct span){ 0 });
        else
            store(q, r->id, "wish", (struct span){ &(uint8_t){ (uint8_t)desired }, 1 });
        q->changed = true;
        count++;
    }
    cancel_watcher_if_stopped(q);
    pthread_mutex_unlock(&q->lock);
    return count;
}

struct snapshot_report *snapshot_queue_reports(struct snapshot_queue *q, size_t *count)
{
    struct buf all = { 0 };
    pthread_mutex_lock(&q->lock);
    for (const struct queue_item *item = q->items; item; item = item->next) {
        struct snapshot_report r = item->report;
        if (awaits_subscriber(q, &r))
            error_retry(&r.progress.last_error, "it waits for a client to subscribe");
        buf_add(&all, &r, sizeof r);
    }
    pthread_mutex_unlock(&q->lock);
    *count = all.size / sizeof(struct snapshot_report);
    return (struct snapshot_report *)all.data;
}

struct snapshot_totals snapshot_queue_totals(struct snapshot_queue *q)
{
    pthread_mutex_lock(&q->lock);
    struct snapshot_totals totals = q->totals;
    pthread_mutex_unlock(&q->lock);
    return totals;
}

bool snapshot_queue_has_changes(struct snapshot_queue *q)
{
    return atomic_load_explicit(&q->changed, memory_order_relaxed);
}

/* Returns the ID if key is snapshot/ID/suffix, or else 0. */
static uint64_t id_in_key(struct span key, const char *suffix)
{
    size_t before = strlen(PREFIX), after = 1 + strlen(suffix);
    uint64_t id;
    if (key.size <= before + after || memcmp(key.data, PREFIX, before) != 0)
        return 0;
    const uint8_t *slash = key.data + key.size - after;
    bool found = *slash == '/' && memcmp(slash + 1, suffix, after - 1) == 0 &&
                 number_parse((struct span){ key.data + before, key.size - before - after }, &id);
    return found ? id : 0;
}

static enum snapshot_desired_state stored_desired_state(const struct history *h, uint64_t id)
{
    struct buf key = { 0 };
    struct span desired = history_get(h, snapshot_queue_key(&key, id, "wish"));
    buf_free(&key);
    return desired.size == 1 && desired.data[0] <= SNAPSHOT_DESIRED_CANCEL ? desired.data[0]
                                                                           : SNAPSHOT_DESIRED_RUN;
}

void snapshot_queue_write_failed(struct snapshot_queue *q, uint64_t id,
                                 const struct snapshot_progress *progress, struct buf *record)
{
    pthread_mutex_lock(&q->lock);
    const struct snapshot_report *r = &find_item(q, id)->report;
    buf_add_byte(record, (uint8_t)r->kind);
    counted_part_add(record, span_of(r->where));
    pthread_mutex_unlock(&q->lock);
    buf_add_le(record, 8, progress->tables);
    buf_add_le(record, 8, progress->tables_failed);
    buf_add_le(record, 8, progress->rows);
    buf_add_le(record, 8, progress->examined);
    counted_part_add(record, span_of(progress->table));
    counted_part_add(record, span_of(progress->last_error.cause));
    counted_part_add(record, span_of(progress->last_error.remedy));
}

static void load_failed(struct snapshot_queue *q, uint64_t id, struct span record)
{
    struct snapshot_report r = { .id = id, .acknowledged = true };
    struct snapshot_progress *p = &r.progress;
    struct input c = input_over(record);
    uint64_t kind;
    if (!input_le(&c, 1, &kind) || kind > SNAPSHOT_KIND_REPAIR ||
        !counted_part_text(&c, r.where, sizeof r.where) || !input_le(&c, 8, &p->tables) ||
        !input_le(&c, 8, &p->tables_failed) || !input_le(&c, 8, &p->rows) ||
        !input_le(&c, 8, &p->examined) || !counted_part_text(&c, p->table, sizeof p->table) ||
        !counted_part_text(&c, p->last_error.cause, sizeof p->last_error.cause) ||
        !counted_part_text(&c, p->last_error.remedy, sizeof p->last_error.remedy))
        return;
    r.kind = (enum snapshot_kind)kind;
    p->begun = p->ended = true;
    p->tables_done = p->tables - p->tables_failed;
    p->estimate = p->examined;
    insert_item(q, id)->report = r;
}

struct queue_loader {
    struct snapshot_queue *queue;
    struct history *history;
};

static bool load_record(void *arg, struct span key, struct span value)
{
    struct queue_loader *l = arg;
    struct snapshot_request request = { 0 };
    uint64_t id = id_in_key(key, "order"), failed = id_in_key(key, "failed");
    if (id && !find_item(l->queue, id) && snapshot_request_read(&request, value))
        add_item(l->queue, id, &request)->report.desired = stored_desired_state(l->history, id);
    if (failed && !l->queue->open) /* on a later load, the operator may have dismissed it */
        load_failed(l->queue, failed, value);
    snapshot_request_free(&request);
    return true;
}

void snapshot_queue_load(struct snapshot_queue *q, struct history *h)
{
    struct queue_loader l = { .queue = q, .history = h };
    struct input last = input_over(history_get(h, span_of(LAST_ID)));
    uint64_t id;
    pthread_mutex_lock(&q->lock);
    if (input_le(&last, 8, &id) && id > q->last_id)
        q->last_id = id;
    history_each(h, span_of(PREFIX), load_record, &l);
    q->open = q->changed = true;
    pthread_mutex_unlock(&q->lock);
}

void snapshot_queue_sync(struct snapshot_queue *q,
                         void (*visit)(void *arg, uint64_t id, struct span record,
                                       enum snapshot_desired_state desired),
                         void *arg)
{
    pthread_mutex_lock(&q->lock);
    q->changed = false;
    for (const struct queue_item *item = q->items; item; item = item->next) {
        const struct snapshot_report *r = &item->report;
        if (!r->progress.ended)
            visit(arg, r->id, buf_span(&item->record),
                  awaits_subscriber(q, r) ? SNAPSHOT_DESIRED_PAUSE : r->desired);
    }
    pthread_mutex_unlock(&q->lock);
}

void snapshot_queue_watch(struct snapshot_queue *q, uint64_t id, struct cancel *cancel)
{
    pthread_mutex_lock(&q->lock);
    q->watched_id = id;
    q->watcher = cancel;
    cancel_watcher_if_stopped(q);
    pthread_mutex_unlock(&q->lock);
}

/* Returns the link to the oldest finished item, other than kept, for which has_failed equals
 * failed. */
static struct queue_item **oldest_finished(struct snapshot_queue *q, const struct queue_item *kept,
                                           bool failed)
{
    struct queue_item **link = &q->items;
    while (*link && (*link == kept || !is_finished(*link) || has_failed(*link) != failed))
        link = &(*link)->next;
    return link;
}

/* Frees the record of an item that has just finished, and keeps at most MAX_FINISHED such items.
 * Those that failed are the last to be removed. */
static void trim_finished(struct snapshot_queue *q, struct queue_item *finished)
{
    buf_free(&finished->record);
    if (count_items(q, true) <= MAX_FINISHED)
        return;
    struct queue_item **link = oldest_finished(q, finished, false);
    if (!*link)
        link = oldest_finished(q, finished, true);
    if (!*link)
        return;
    if (has_failed(*link))
        store(q, (*link)->report.id, "failed", (struct span){ 0 });
    remove_item(link);
}

void snapshot_queue_set_progress(struct snapshot_queue *q, uint64_t id,
                                 const struct snapshot_progress *progress)
{
    pthread_mutex_lock(&q->lock);
    struct queue_item *item = find_item(q, id);
    if (item)
        item->report.progress = *progress;
    if (item && is_finished(item))
        trim_finished(q, item);
    pthread_mutex_unlock(&q->lock);
}

static void acknowledge(struct snapshot_queue *q, struct queue_item *item)
{
    item->report.acknowledged = true;
    /* The cancel may have come after the reader wrote the record of a failure. */
    if (item->report.desired == SNAPSHOT_DESIRED_CANCEL)
        store(q, item->report.id, "failed", (struct span){ 0 });
    if (is_finished(item))
        trim_finished(q, item);
}

void snapshot_queue_acknowledge(struct snapshot_queue *q, struct span changes)
{
    struct span key, value;
    for (struct input c = input_over(changes); write_batch_next(&c, &key, &value);) {
        uint64_t id = value.data ? 0 : id_in_key(key, "order");
        if (id == 0)
            continue;
        pthread_mutex_lock(&q->lock);
        if (find_item(q, id))
            acknowledge(q, find_item(q, id));
        pthread_mutex_unlock(&q->lock);
    }
}

void snapshot_queue_rewind(struct snapshot_queue *q)
{
    pthread_mutex_lock(&q->lock);
    for (struct queue_item *item = q->items; item; item = item->next) {
        struct snapshot_progress *p = &item->report.progress;
        if (item->report.acknowledged)
            continue;
        p->begun = p->ended = false;
        p->tables_done = p->tables_failed = p->rows = p->examined = 0;
        p->last_error = (struct error){ 0 };
    }
    pthread_mutex_unlock(&q->lock);
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

void snapshot_queue_list_stored(struct span records, struct buf *ids)
{
    struct history *h = history_new();
    history_apply(h, records);
    struct span key, value;
    for (struct input c = input_over(records); write_batch_next(&c, &key, &value);) {
        uint64_t id = id_in_key(key, "order");
        if (id && stored_desired_state(h, id) != SNAPSHOT_DESIRED_CANCEL)
            buf_add(ids, &id, sizeof id);
    }
    history_free(h);
    if (ids->size > 0)
        qsort(ids->data, ids->size / sizeof(uint64_t), sizeof(uint64_t), compare_ids);
}

void snapshot_queue_add_totals(struct snapshot_queue *q, struct snapshot_totals more)
{
    pthread_mutex_lock(&q->lock);
    q->totals.rows += more.rows;
    q->totals.chunks += more.chunks;
    q->totals.failures += more.failures;
    pthread_mutex_unlock(&q->lock);
}
