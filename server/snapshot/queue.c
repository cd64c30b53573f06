/* Lock order: a ring's lock, then the docket's, then a stop's or the state's.
 *
 * The records:
 *
 *     snapshot/last        the highest id given out
 *     snapshot/ID/order    see snapshot_request_write
 *     snapshot/ID/wish     one byte; missing means SNAPSHOT_DESIRED_RUN
 *     snapshot/ID/failed   in the place of those two, once it has failed: see
 * snapshot_queue_write_failed
 */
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
    MOST_UNFINISHED = 256,
    MOST_ENDED = 256,
};

struct item {
    struct snapshot_report report;
    struct buf record; /* until it is finished */
    struct item *next;
};

struct snapshot_queue {
    void (*store)(void *arg, struct span changes);
    void *arg;
    atomic_bool open, news;

    pthread_mutex_t lock;
    struct item *items; /* by id */
    uint64_t last_id;
    bool initial_allowed;
    struct snapshot_totals totals;
    uint64_t watched_id;
    struct cancel *watcher;
};

struct snapshot_queue *snapshot_queue_new(void (*store)(void *arg, struct span changes), void *arg)
{
    struct snapshot_queue *d = xcalloc(1, sizeof *d);
    d->store = store;
    d->arg = arg;
    pthread_mutex_init(&d->lock, NULL);
    return d;
}

static void remove_item(struct item **link)
{
    struct item *item = *link;
    *link = item->next;
    buf_free(&item->record);
    free(item);
}

void snapshot_queue_free(struct snapshot_queue *d)
{
    while (d->items)
        remove_item(&d->items);
    pthread_mutex_destroy(&d->lock);
    free(d);
}

struct span snapshot_queue_key(struct buf *key, uint64_t id, const char *what)
{
    key->size = 0;
    buf_printf(key, PREFIX "%" PRIu64 "/%s", id, what);
    return buf_span(key);
}

static struct item **link_to(struct snapshot_queue *d, uint64_t id)
{
    struct item **link = &d->items;
    while (*link && (*link)->report.id < id)
        link = &(*link)->next;
    return link;
}

static struct item *find(struct snapshot_queue *d, uint64_t id)
{
    struct item *item = *link_to(d, id);
    return item && item->report.id == id ? item : NULL;
}

/* The reader reports the end after it has left its mark, which the cursor may pass at once. */
static bool is_finished(const struct item *item)
{
    return item->report.progress.ended && item->report.acknowledged;
}

static bool has_failed(const struct item *item)
{
    const struct snapshot_report *r = &item->report;
    return r->progress.ended && r->progress.tables_failed > 0 &&
           r->desired != SNAPSHOT_DESIRED_CANCEL;
}

static size_t count_items(const struct snapshot_queue *d, bool finished)
{
    size_t count = 0;
    for (const struct item *item = d->items; item; item = item->next)
        count += is_finished(item) == finished;
    return count;
}

static struct item *insert_item(struct snapshot_queue *d, uint64_t id)
{
    struct item **link = link_to(d, id), *item = xcalloc(1, sizeof *item);
    item->report.id = id;
    item->next = *link;
    *link = item;
    if (id > d->last_id)
        d->last_id = id;
    return item;
}

static struct item *add_item(struct snapshot_queue *d, uint64_t id,
                             const struct snapshot_request *order)
{
    struct item *item = insert_item(d, id);
    struct snapshot_report *r = &item->report;
    struct span where = buf_span(&order->where);
    struct listed_table table;
    r->kind = order->kind;
    snprintf(r->where, sizeof r->where, "%.*s", (int)where.size, where.data);
    for (struct input c = input_over(buf_span(&order->tables));
         snapshot_request_next_table(&c, &table);) {
        if (r->progress.tables++ == 0)
            snprintf(r->progress.table, sizeof r->progress.table, "%s.%s", table.name.schema,
                     table.name.table);
        r->progress.estimate += order->kind == SNAPSHOT_KIND_REPAIR ? 0 : table.estimate;
    }
    snapshot_request_write(order, &item->record);
    d->news = true;
    return item;
}

/* With the lock held, so that the stored wish is the last one. what may be NULL. */
static void store(struct snapshot_queue *d, uint64_t id, const char *what, struct span value)
{
    struct buf changes = { 0 }, key = { 0 }, last = { 0 };
    buf_add_le(&last, 8, d->last_id);
    write_batch_add(&changes, span_of(LAST_ID), buf_span(&last));
    if (what)
        write_batch_add(&changes, snapshot_queue_key(&key, id, what), value);
    d->store(d->arg, buf_span(&changes));
    buf_free(&changes);
    buf_free(&key);
    buf_free(&last);
}

bool snapshot_queue_is_open(struct snapshot_queue *d)
{
    return d->open;
}

uint64_t snapshot_queue_add(struct snapshot_queue *d, const struct snapshot_request *order)
{
    pthread_mutex_lock(&d->lock);
    uint64_t id = count_items(d, false) < MOST_UNFINISHED ? d->last_id + 1 : 0;
    if (id)
        store(d, id, "order", buf_span(&add_item(d, id, order)->record));
    pthread_mutex_unlock(&d->lock);
    return id;
}

static struct item *find_initial(const struct snapshot_queue *d)
{
    struct item *item = d->items;
    while (item && (item->report.kind != SNAPSHOT_KIND_INITIAL || is_finished(item)))
        item = item->next;
    return item;
}

static bool awaits_subscriber(const struct snapshot_queue *d, const struct snapshot_report *r)
{
    return r->kind == SNAPSHOT_KIND_INITIAL && r->desired == SNAPSHOT_DESIRED_RUN &&
           !r->progress.ended && !d->initial_allowed;
}

bool snapshot_queue_allow_initial(struct snapshot_queue *d)
{
    pthread_mutex_lock(&d->lock);
    bool waited = !d->initial_allowed && find_initial(d);
    d->initial_allowed = true;
    if (waited)
        d->news = true;
    pthread_mutex_unlock(&d->lock);
    return waited;
}

void snapshot_queue_add_initial(struct snapshot_queue *d, const struct snapshot_request *order)
{
    pthread_mutex_lock(&d->lock);
    if (!find_initial(d))
        store(d, add_item(d, d->last_id + 1, order)->report.id, NULL, (struct span){ 0 });
    pthread_mutex_unlock(&d->lock);
}

static void tell_watcher(struct snapshot_queue *d)
{
    const struct item *item = d->watcher ? find(d, d->watched_id) : NULL;
    if (item && item->report.desired != SNAPSHOT_DESIRED_RUN)
        cancel_request(d->watcher);
}

size_t snapshot_queue_set_desired(struct snapshot_queue *d, uint64_t id,
                                  enum snapshot_desired_state desired)
{
    size_t changed = 0;
    pthread_mutex_lock(&d->lock);
    for (struct item *item = d->items; item; item = item->next) {
        struct snapshot_report *r = &item->report;
        bool open = !r->progress.ended ||
                    (desired == SNAPSHOT_DESIRED_CANCEL && (!r->acknowledged || has_failed(item)));
        if ((id && r->id != id) || !open || r->desired == desired ||
            r->desired == SNAPSHOT_DESIRED_CANCEL)
            continue;
        r->desired = desired;
        if (r->acknowledged)
            store(d, r->id, "failed", (struct span){ 0 });
        else
            store(d, r->id, "wish", (struct span){ &(uint8_t){ (uint8_t)desired }, 1 });
        d->news = true;
        changed++;
    }
    tell_watcher(d);
    pthread_mutex_unlock(&d->lock);
    return changed;
}

struct snapshot_report *snapshot_queue_reports(struct snapshot_queue *d, size_t *count)
{
    struct buf all = { 0 };
    pthread_mutex_lock(&d->lock);
    for (const struct item *item = d->items; item; item = item->next) {
        struct snapshot_report r = item->report;
        if (awaits_subscriber(d, &r))
            error_retry(&r.progress.last_error, "it waits for a client to subscribe");
        buf_add(&all, &r, sizeof r);
    }
    pthread_mutex_unlock(&d->lock);
    *count = all.size / sizeof(struct snapshot_report);
    return (struct snapshot_report *)all.data;
}

struct snapshot_totals snapshot_queue_totals(struct snapshot_queue *d)
{
    pthread_mutex_lock(&d->lock);
    struct snapshot_totals totals = d->totals;
    pthread_mutex_unlock(&d->lock);
    return totals;
}

bool snapshot_queue_has_changes(struct snapshot_queue *d)
{
    return atomic_load_explicit(&d->news, memory_order_relaxed);
}

/* The ID of a key that is snapshot/ID/what, or else 0. */
static uint64_t id_in(struct span key, const char *what)
{
    size_t before = strlen(PREFIX), after = 1 + strlen(what);
    uint64_t id;
    if (key.size <= before + after || memcmp(key.data, PREFIX, before) != 0)
        return 0;
    const uint8_t *slash = key.data + key.size - after;
    bool found = *slash == '/' && memcmp(slash + 1, what, after - 1) == 0 &&
                 number_parse((struct span){ key.data + before, key.size - before - after }, &id);
    return found ? id : 0;
}

static enum snapshot_desired_state stored_wish(const struct history *h, uint64_t id)
{
    struct buf key = { 0 };
    struct span desired = history_get(h, snapshot_queue_key(&key, id, "wish"));
    buf_free(&key);
    return desired.size == 1 && desired.data[0] <= SNAPSHOT_DESIRED_CANCEL ? desired.data[0]
                                                                           : SNAPSHOT_DESIRED_RUN;
}

void snapshot_queue_write_failed(struct snapshot_queue *d, uint64_t id,
                                 const struct snapshot_progress *progress, struct buf *record)
{
    pthread_mutex_lock(&d->lock);
    const struct snapshot_report *r = &find(d, id)->report;
    buf_add_byte(record, (uint8_t)r->kind);
    counted_part_add(record, span_of(r->where));
    pthread_mutex_unlock(&d->lock);
    buf_add_le(record, 8, progress->tables);
    buf_add_le(record, 8, progress->tables_failed);
    buf_add_le(record, 8, progress->rows);
    buf_add_le(record, 8, progress->looked);
    counted_part_add(record, span_of(progress->table));
    counted_part_add(record, span_of(progress->last_error.cause));
    counted_part_add(record, span_of(progress->last_error.remedy));
}

static void load_failed(struct snapshot_queue *d, uint64_t id, struct span record)
{
    struct snapshot_report r = { .id = id, .acknowledged = true };
    struct snapshot_progress *p = &r.progress;
    struct input c = input_over(record);
    uint64_t kind;
    if (!input_le(&c, 1, &kind) || kind > SNAPSHOT_KIND_REPAIR ||
        !counted_part_text(&c, r.where, sizeof r.where) || !input_le(&c, 8, &p->tables) ||
        !input_le(&c, 8, &p->tables_failed) || !input_le(&c, 8, &p->rows) ||
        !input_le(&c, 8, &p->looked) || !counted_part_text(&c, p->table, sizeof p->table) ||
        !counted_part_text(&c, p->last_error.cause, sizeof p->last_error.cause) ||
        !counted_part_text(&c, p->last_error.remedy, sizeof p->last_error.remedy))
        return;
    r.kind = (enum snapshot_kind)kind;
    p->begun = p->ended = true;
    p->tables_done = p->tables - p->tables_failed;
    p->estimate = p->looked;
    insert_item(d, id)->report = r;
}

struct loading {
    struct snapshot_queue *docket;
    struct history *history;
};

static bool load_record(void *arg, struct span key, struct span value)
{
    struct loading *l = arg;
    struct snapshot_request order = { 0 };
    uint64_t id = id_in(key, "order"), failed = id_in(key, "failed");
    if (id && !find(l->docket, id) && snapshot_request_read(&order, value))
        add_item(l->docket, id, &order)->report.desired = stored_wish(l->history, id);
    if (failed && !l->docket->open) /* later, the history may have one that was dismissed */
        load_failed(l->docket, failed, value);
    snapshot_request_free(&order);
    return true;
}

void snapshot_queue_load(struct snapshot_queue *d, struct history *h)
{
    struct loading l = { .docket = d, .history = h };
    struct input last = input_over(history_get(h, span_of(LAST_ID)));
    uint64_t id;
    pthread_mutex_lock(&d->lock);
    if (input_le(&last, 8, &id) && id > d->last_id)
        d->last_id = id;
    history_each(h, span_of(PREFIX), load_record, &l);
    d->open = d->news = true;
    pthread_mutex_unlock(&d->lock);
}

void snapshot_queue_take(struct snapshot_queue *d,
                         void (*visit)(void *arg, uint64_t id, struct span record,
                                       enum snapshot_desired_state desired),
                         void *arg)
{
    pthread_mutex_lock(&d->lock);
    d->news = false;
    for (const struct item *item = d->items; item; item = item->next) {
        const struct snapshot_report *r = &item->report;
        if (!r->progress.ended)
            visit(arg, r->id, buf_span(&item->record),
                  awaits_subscriber(d, r) ? SNAPSHOT_DESIRED_PAUSE : r->desired);
    }
    pthread_mutex_unlock(&d->lock);
}

void snapshot_queue_watch(struct snapshot_queue *d, uint64_t id, struct cancel *cancel)
{
    pthread_mutex_lock(&d->lock);
    d->watched_id = id;
    d->watcher = cancel;
    tell_watcher(d);
    pthread_mutex_unlock(&d->lock);
}

/* Returns the link to the oldest finished item but kept that has failed, or has not. */
static struct item **oldest_finished(struct snapshot_queue *d, const struct item *kept, bool failed)
{
    struct item **link = &d->items;
    while (*link && (*link == kept || !is_finished(*link) || has_failed(*link) != failed))
        link = &(*link)->next;
    return link;
}

/* Keeps the list within bounds. A failure is the last to go. */
static void retire(struct snapshot_queue *d, struct item *finished)
{
    buf_free(&finished->record);
    if (count_items(d, true) <= MOST_ENDED)
        return;
    struct item **link = oldest_finished(d, finished, false);
    if (!*link)
        link = oldest_finished(d, finished, true);
    if (!*link)
        return;
    if (has_failed(*link))
        store(d, (*link)->report.id, "failed", (struct span){ 0 });
    remove_item(link);
}

void snapshot_queue_report(struct snapshot_queue *d, uint64_t id,
                           const struct snapshot_progress *progress)
{
    pthread_mutex_lock(&d->lock);
    struct item *item = find(d, id);
    if (item)
        item->report.progress = *progress;
    if (item && is_finished(item))
        retire(d, item);
    pthread_mutex_unlock(&d->lock);
}

static void acknowledge(struct snapshot_queue *d, struct item *item)
{
    item->report.acknowledged = true;
    if (item->report.desired ==
        SNAPSHOT_DESIRED_CANCEL) /* perhaps after the reader wrote that it had failed */
        store(d, item->report.id, "failed", (struct span){ 0 });
    if (is_finished(item))
        retire(d, item);
}

void snapshot_queue_acknowledge(struct snapshot_queue *d, struct span changes)
{
    struct span key, value;
    for (struct input c = input_over(changes); write_batch_next(&c, &key, &value);) {
        uint64_t id = value.data ? 0 : id_in(key, "order");
        if (id == 0)
            continue;
        pthread_mutex_lock(&d->lock);
        if (find(d, id))
            acknowledge(d, find(d, id));
        pthread_mutex_unlock(&d->lock);
    }
}

void snapshot_queue_rewind(struct snapshot_queue *d)
{
    pthread_mutex_lock(&d->lock);
    for (struct item *item = d->items; item; item = item->next) {
        struct snapshot_progress *p = &item->report.progress;
        if (item->report.acknowledged)
            continue;
        p->begun = p->ended = false;
        p->tables_done = p->tables_failed = p->rows = p->looked = 0;
        p->last_error = (struct error){ 0 };
    }
    pthread_mutex_unlock(&d->lock);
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
        uint64_t id = id_in(key, "order");
        if (id && stored_wish(h, id) != SNAPSHOT_DESIRED_CANCEL)
            buf_add(ids, &id, sizeof id);
    }
    history_free(h);
    if (ids->size > 0)
        qsort(ids->data, ids->size / sizeof(uint64_t), sizeof(uint64_t), compare_ids);
}

void snapshot_queue_count(struct snapshot_queue *d, struct snapshot_totals more)
{
    pthread_mutex_lock(&d->lock);
    d->totals.rows += more.rows;
    d->totals.chunks += more.chunks;
    d->totals.failures += more.failures;
    pthread_mutex_unlock(&d->lock);
}
