/* The event loop takes batches and acknowledges them, as it does for a client. All else happens on
 * the runner's own thread:
 *
 *     loop:    take, pin ---> queue                             confirmed_batch ---> ack
 *     thread:                  `--> encoder --> producer --> brokers --'
 *
 * The runner's lock is the last in every order, since a producer's library may hold its own when it
 * wakes the thread. */
#include "output/mq/runner.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "output/mq/encoder.h"
#include "output/mq/settings.h"
#include "protocol/alloc.h"
#include "protocol/view.h"

enum {
    CLIENT_ID = 1001, /* that of canal's producers, under which ZooKeeper has the cursor */
    MAX_QUEUED = 32,
    BLOCKED_MS = 1000,   /* a shorter wait after a failure is taken for a reconnection */
    LEASE_POLL_MS = 100, /* between two checks of a lease that has run out */
    FRESH_RENEWALS = 2,  /* of the lease: the request for the first may be older than a fencing */
};

/* A batch on its way to the encoder. The pins keep its entries in memory. */
struct pending_batch {
    int64_t batch_id;
    struct span *entries;
    struct block **pins;
    size_t count;
    struct pending_batch *next;
};

struct runner {
    struct consumer_waiter waiter; /* first, so that a pointer to it leads back here */
    struct consumer *consumer;
    pthread_t thread;
    bool has_thread;
    atomic_bool ended;
    const struct mq_settings *settings;
    const struct mq_producer_ops *ops;
    int64_t cluster_id;

    /* Used by the event loop only. */
    int64_t acked_id, taken_id;
    bool stopped;                  /* it has stopped the consumer */
    struct pending_batch *removal; /* taken, and waiting for the cursor before it to be stored */
    uint64_t removal_write;        /* of that cursor; 0 while earlier batches are unacknowledged */

    pthread_mutex_t lock;
    pthread_cond_t wake, reported;
    struct pending_batch *first, *last;
    size_t queue_length;
    bool woken, quit;
    bool rewind; /* the thread is to give up all batches and messages */
    struct mq_producer_report report;

    /* Used by the runner's thread only. */
    void *producer;
    struct mq_encoder *encoder;
    struct error refusal; /* of the encoder; its code is NULL if there is none */
    uint64_t fencings;
    int64_t seen_lease_ms;
    int renewals_due; /* of the lease, before a fenced producer may start again */
};

static void free_pending(struct pending_batch *pending)
{
    for (struct pending_batch *next; pending; pending = next) {
        next = pending->next;
        for (size_t n = 0; n < pending->count; n++)
            block_unpin(pending->pins[n]);
        free(pending->entries);
        free(pending->pins);
        free(pending);
    }
}

static void wake_thread(void *arg)
{
    struct runner *r = arg;
    pthread_mutex_lock(&r->lock);
    r->woken = true;
    pthread_mutex_unlock(&r->lock);
    pthread_cond_signal(&r->wake);
}

/* A fenced producer starts again only once ZooKeeper has confirmed the session anew. The lease
 * alone would not do on a machine that was suspended, since its clock stood still. */
static bool awaits_renewal(struct runner *r, int64_t lease_ms)
{
    if (r->renewals_due > 0 && lease_ms != r->seen_lease_ms) {
        r->seen_lease_ms = lease_ms;
        r->renewals_due--;
    }
    return r->renewals_due > 0;
}

/* A process that wakes from a freeze must not publish its backlog while the loop has yet to notice
 * that another server has taken over. */
static bool may_send(struct runner *r)
{
    const struct leadership *leadership = consumer_leadership(r->consumer);
    pthread_mutex_lock(&r->lock);
    bool rewind = r->rewind;
    pthread_mutex_unlock(&r->lock);
    if (!leadership)
        return !rewind;
    int64_t lease_ms = *leadership->lease_ms;
    return !awaits_renewal(r, lease_ms) && !rewind && clock_ms() < lease_ms;
}

/* Steps the producer, and passes its report to the event loop. The encoder's refusal is passed only
 * when all before it has arrived, so that an operator who seeks past it skips nothing else. Returns
 * when the next step is due. */
static int64_t step(struct runner *r)
{
    if (!may_send(r))
        return clock_ms() + LEASE_POLL_MS;
    int64_t due_ms = r->ops->step(r->producer);
    const struct mq_producer_report *now = r->ops->report(r->producer);
    if (now->fencings != r->fencings) {
        r->fencings = now->fencings;
        r->seen_lease_ms = *consumer_leadership(r->consumer)->lease_ms;
        r->renewals_due = FRESH_RENEWALS;
    }
    pthread_mutex_lock(&r->lock);
    bool changed = !r->rewind && !r->report.refused;
    if (changed) {
        int64_t before = r->report.confirmed_batch;
        r->report = *now;
        if (r->refusal.code && now->status.waiting_messages == 0) {
            r->report.status.failure = r->refusal;
            r->report.refused = true;
        }
        changed = r->report.confirmed_batch != before || r->report.refused;
    }
    pthread_mutex_unlock(&r->lock);
    pthread_cond_signal(&r->reported);
    if (changed)
        consumer_wake(r->consumer);
    return due_ms;
}

/* Called with the lock. Waits until due_ms, until woken or, with for_batch, for a queued batch.
 * Returns false if the thread is to rewind or quit. */
static bool wait_for_work(struct runner *r, int64_t due_ms, bool for_batch)
{
    while (!r->woken && !r->rewind && !r->quit && !(for_batch && r->first)) {
        if (due_ms == INT64_MAX)
            pthread_cond_wait(&r->wake, &r->lock);
        else if (!clock_cond_wait(&r->wake, &r->lock, due_ms))
            break;
    }
    r->woken = false;
    return !r->rewind && !r->quit;
}

static uint8_t *add_message(void *arg, const struct mq_envelope *to, size_t size)
{
    struct runner *r = arg;
    for (int64_t due_ms = 0; !r->ops->has_room(r->producer, size); due_ms = step(r)) {
        pthread_mutex_lock(&r->lock);
        bool proceed = wait_for_work(r, due_ms, false);
        pthread_mutex_unlock(&r->lock);
        if (!proceed)
            return NULL;
    }
    return r->ops->add(r->producer, to, size);
}

static void encode_batch(struct runner *r, struct pending_batch *pending)
{
    struct error err;
    if (mq_encode(r->encoder, pending->batch_id, pending->entries, pending->count, &err))
        r->ops->end_batch(r->producer, pending->batch_id);
    else if (err.code)
        r->refusal = err;
    free_pending(pending);
}

/* Called with the lock. */
static struct pending_batch *dequeue(struct runner *r)
{
    struct pending_batch *pending = r->first;
    if (pending) {
        r->first = pending->next;
        r->queue_length--;
        pending->next = NULL;
    }
    return pending;
}

/* After the brokers have refused a message that could be smaller, has the encoder halve them. */
static void reduce_messages(struct runner *r)
{
    const struct mq_producer_report *report = r->ops->report(r->producer);
    if (report->reducible_bytes == 0)
        return;
    mq_encoder_reduce(r->encoder, report->reducible_bytes / 2);
    log_warning(consumer_settings(r->consumer)->name,
                "%s. It had %zu bytes, so messages are now cut at half of that, and some may "
                "repeat. To avoid this, lower %s to %s",
                report->status.failure.cause, report->reducible_bytes,
                r->settings->broker->size_key, r->settings->broker->topic_size_limit);
}

/* One pass of the thread's loop. Returns false when the thread is to end. */
static bool run_once(struct runner *r)
{
    int64_t due_ms = step(r);
    bool working = !r->refusal.code && !r->ops->report(r->producer)->refused;
    pthread_mutex_lock(&r->lock);
    struct pending_batch *pending = NULL;
    if (wait_for_work(r, due_ms, working) && working)
        pending = dequeue(r);
    bool wants_batches = pending && r->queue_length == MAX_QUEUED / 2;
    bool rewind = r->rewind, quit = r->quit;
    r->rewind = false;
    pthread_mutex_unlock(&r->lock);
    if (wants_batches)
        consumer_wake(r->consumer);
    if (pending)
        encode_batch(r, pending);
    if (rewind) {
        reduce_messages(r);
        r->ops->reset(r->producer);
        r->refusal.code = NULL;
    }
    return !quit;
}

static void *publish_until_quit(void *arg)
{
    struct runner *r = arg;
    const struct instance_settings *s = consumer_settings(r->consumer);
    r->encoder = mq_encoder_new(s, (struct mq_encoder_output){ add_message, r });
    r->producer = r->ops->open(&(struct mq_producer_setup){ s, r->cluster_id, wake_thread, r });
    while (run_once(r))
        continue;
    r->ops->free(r->producer);
    mq_encoder_free(r->encoder);
    r->ended = true;
    return NULL;
}

static void start_thread(struct runner *r)
{
    int failure = pthread_create(&r->thread, NULL, publish_until_quit, r);
    r->has_thread = failure == 0;
    if (r->has_thread)
        return;
    error_fatal(&r->report.status.failure, "no-thread", "cannot start a thread: %s",
                strerror(failure));
    error_hint(&r->report.status.failure, "Raise the limit on tasks, and restart canald.");
    r->report.refused = true;
}

/* Makes the thread give up all its batches, and with `quit` end. */
static void interrupt(struct runner *r, bool quit)
{
    pthread_mutex_lock(&r->lock);
    struct pending_batch *queued = r->first;
    r->first = NULL;
    r->queue_length = 0;
    r->rewind = true;
    r->quit = quit;
    r->report.refused = false;
    pthread_mutex_unlock(&r->lock);
    pthread_cond_signal(&r->wake);
    free_pending(queued);
    free_pending(r->removal);
    r->removal = NULL;
    r->acked_id = r->taken_id;
    r->stopped = false;
}

static void restart_from_cursor(struct runner *r)
{
    consumer_rollback(r->consumer, 0);
    interrupt(r, false);
}

/* Starts again from the cursor if a seek has rolled the batches back, or a stop has ended. */
static void follow_consumer(struct runner *r)
{
    size_t outstanding = batches_outstanding(consumer_batches(r->consumer));
    if (outstanding != (size_t)(r->taken_id - r->acked_id) ||
        (r->stopped && !consumer_stopped(r->consumer)))
        restart_from_cursor(r);
}

static void acknowledge(struct runner *r)
{
    pthread_mutex_lock(&r->lock);
    int64_t confirmed = r->report.confirmed_batch;
    pthread_mutex_unlock(&r->lock);
    while (r->acked_id < confirmed)
        consumer_ack(r->consumer, ++r->acked_id);
}

/* Starts again if smaller messages may get through, and otherwise stops the consumer. */
static void handle_refusal(struct runner *r)
{
    struct error why;
    pthread_mutex_lock(&r->lock);
    bool refused = r->report.refused, reducible = r->report.reducible_bytes > 0;
    if (refused)
        why = r->report.status.failure;
    pthread_mutex_unlock(&r->lock);
    if (!refused || r->stopped)
        return;
    acknowledge(r);
    if (reducible) {
        restart_from_cursor(r);
        return;
    }
    consumer_stop(r->consumer, &why);
    r->stopped = consumer_stopped(r->consumer);
}

static struct pending_batch *pin_batch(struct ring *ring, const struct batch *batch)
{
    struct pending_batch *pending = xcalloc(1, sizeof *pending);
    pending->batch_id = batch->id;
    for (uint64_t seq = batch->first; seq < batch->end; pending->count++) {
        pending->entries = xrealloc(pending->entries, pending->count + 1, sizeof *pending->entries);
        pending->pins = xrealloc(pending->pins, pending->count + 1, sizeof(struct block *));
        pending->entries[pending->count] =
            ring_borrow(ring, &seq, batch->end, &pending->pins[pending->count]);
    }
    return pending;
}

/* Whether the batch is a statement that removes rows. With canal.mq.partitionHash, such a
 * statement is alone in its batch. */
static bool is_removal(struct runner *r, const struct batch *batch,
                       const struct pending_batch *pending)
{
    if (!r->settings->partition_hash || pending->count == 0 ||
        !ring_entry(consumer_ring(r->consumer), batch->first)->ddl)
        return false;
    struct view_list list = view_entries(pending->entries[0]);
    struct span bytes;
    struct entry e;
    return view_next(&list, &bytes) && view_entry(bytes, &e) && mq_removes_rows(&e);
}

/* A reader of the topic that has applied a TRUNCATE skips its repeats, so the rows that it
 * removed must never come again: the copies wait until the cursor before them is stored. */
static bool may_send_removal(struct runner *r)
{
    struct state *state = consumer_daemon_state(r->consumer);
    if (r->acked_id != r->removal->batch_id - 1)
        return false;
    if (r->removal_write == 0)
        r->removal_write = state_request_write(state);
    return state_has_stored(state, r->removal_write);
}

/* Takes the next batch from the consumer. Returns NULL if none may be sent for now. */
static struct pending_batch *next_batch(struct runner *r)
{
    const struct instance_settings *s = consumer_settings(r->consumer);
    struct batch batch;
    if (!r->removal) {
        if (r->taken_id - r->acked_id >= s->max_batches || !consumer_await(r->consumer, 0) ||
            !consumer_take(r->consumer, (uint32_t)r->settings->batch_size, r, &batch))
            return NULL;
        struct pending_batch *pending = pin_batch(consumer_ring(r->consumer), &batch);
        if (r->acked_id == r->taken_id)
            r->acked_id = batch.id - 1;
        r->taken_id = batch.id;
        if (!is_removal(r, &batch, pending))
            return pending;
        r->removal = pending;
        r->removal_write = 0;
    }
    struct pending_batch *pending = may_send_removal(r) ? r->removal : NULL;
    if (pending)
        r->removal = NULL;
    return pending;
}

static void take_batches(struct runner *r)
{
    pthread_mutex_lock(&r->lock);
    size_t queued = r->queue_length;
    pthread_mutex_unlock(&r->lock);
    bool any = false;
    for (struct pending_batch *pending; queued < MAX_QUEUED && (pending = next_batch(r));
         any = true) {
        pthread_mutex_lock(&r->lock);
        *(r->first ? &r->last->next : &r->first) = pending;
        r->last = pending;
        queued = ++r->queue_length;
        pthread_mutex_unlock(&r->lock);
    }
    if (any)
        pthread_cond_signal(&r->wake);
}

static void on_wake(struct consumer_waiter *w)
{
    struct runner *r = (struct runner *)w;
    consumer_wait(r->consumer, w);
    follow_consumer(r);
    if (!r->has_thread && !r->stopped)
        start_thread(r);
    acknowledge(r);
    handle_refusal(r);
    if (!r->stopped)
        take_batches(r);
}

/* Subscribes without a filter, as canal's producers do, which puts the file's in force. */
static void *runner_open(struct consumer *c)
{
    struct runner *r = xcalloc(1, sizeof *r);
    struct error unused; /* the reader reports it */
    r->consumer = c;
    r->waiter.wake = on_wake;
    r->settings = mq_settings_of(consumer_settings(c));
    r->ops = r->settings->broker->producer;
    r->cluster_id = consumer_leadership(c) ? consumer_leadership(c)->created_ms : 0;
    pthread_mutex_init(&r->lock, NULL);
    clock_cond_init(&r->wake);
    clock_cond_init(&r->reported);
    if (!consumer_subscribe(c, CLIENT_ID, "", &unused))
        consumer_start_reader(c);
    consumer_wait(c, &r->waiter);
    consumer_wake(c);
    return r;
}

static void runner_drain(void *runner, int64_t deadline_ms)
{
    struct runner *r = runner;
    int64_t last_id = r->taken_id - (r->removal != NULL);
    if (r->acked_id == last_id)
        return;
    pthread_mutex_lock(&r->lock);
    while (r->report.confirmed_batch < last_id && !r->report.refused &&
           clock_cond_wait(&r->reported, &r->lock, deadline_ms))
        continue;
    pthread_mutex_unlock(&r->lock);
}

static void runner_close(void *runner)
{
    struct runner *r = runner;
    consumer_unwait(&r->waiter);
    acknowledge(r);
    interrupt(r, true);
}

static bool runner_ended(void *runner)
{
    struct runner *r = runner;
    return !r->has_thread || r->ended;
}

static void runner_free(void *runner)
{
    struct runner *r = runner;
    if (r->has_thread)
        pthread_join(r->thread, NULL);
    pthread_cond_destroy(&r->wake);
    pthread_cond_destroy(&r->reported);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static void runner_status(void *runner, struct output_status *out)
{
    struct runner *r = runner;
    pthread_mutex_lock(&r->lock);
    *out = r->report.status;
    out->waiting_ms = out->waiting_messages > 0 ? clock_ms() - r->report.waiting_since_ms : 0;
    pthread_mutex_unlock(&r->lock);
    out->blocked = out->failure.cause[0] && out->waiting_ms >= BLOCKED_MS;
}

const struct consumer_output_ops mq_runner_ops = {
    .open = runner_open,
    .drain = runner_drain,
    .close = runner_close,
    .ended = runner_ended,
    .free = runner_free,
    .status = runner_status,
};
