/* The event loop takes batches and acknowledges them, as it does for a client. All else happens on
 * a thread of the instance's own:
 *
 *     loop:    take, pin ---> jobs                            confirmed_batch ---> ack
 *     thread:                  `--> cutter --> producer --> brokers --'
 *
 * The lock is the last in every order, since librdkafka holds its own when it wakes the thread. */
#include "output/runner.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "instance/consumer.h"
#include "output/kafka/client.h"
#include "output/kafka/producer.h"
#include "output/mq/copies.h"
#include "output/mq/encoder.h"
#include "protocol/alloc.h"
#include "protocol/view.h"

enum {
    CLIENT_ID = 1001, /* canal's own, under which ZooKeeper has the cursor */
    MOST_JOBS = 32,
    BLOCKED_MS = 1000, /* a shorter wait after a failure is a reconnection */
    LAPSED_MS = 100,
    FRESH_RENEWALS = 2, /* of the lease: the request for the first may be older than a fencing */
};

struct pending_batch {
    int64_t batch_id;
    struct span *entries;
    struct ring_pin **pins;
    size_t count;
    struct pending_batch *next;
};

struct consumer_output {
    struct consumer_waiter waiter; /* first, so that a pointer to it leads back here */
    struct consumer *consumer;
    pthread_t thread;
    bool threaded;
    atomic_bool ended;
    char *transactional_id; /* or NULL */

    /* The loop's. */
    int64_t acked_id, taken_id;
    bool halted;
    struct pending_batch *removal; /* taken, and waiting for the cursor before it to be stored */
    uint64_t removal_ticket;       /* for that; 0 while earlier batches are unacknowledged */

    pthread_mutex_t lock;
    pthread_cond_t wake, reported;
    struct pending_batch *first, *last;
    size_t job_count;
    bool woken, rewind, quit;
    struct kafka_producer_report report;

    /* The thread's. */
    struct kafka_producer *producer;
    struct mq_encoder *encoder;
    struct error refusal; /* of the cutter; its code is NULL if there is none */
    uint64_t fencings;
    int64_t seen_lease_ms;
    int renewals_due; /* of the lease, before a fenced producer may start again */
};

static void free_jobs(struct pending_batch *job)
{
    for (struct pending_batch *next; job; job = next) {
        next = job->next;
        for (size_t n = 0; n < job->count; n++)
            ring_unpin(job->pins[n]);
        free(job->entries);
        free(job->pins);
        free(job);
    }
}

static void wake_thread(void *arg)
{
    struct consumer_output *o = arg;
    pthread_mutex_lock(&o->lock);
    o->woken = true;
    pthread_mutex_unlock(&o->lock);
    pthread_cond_signal(&o->wake);
}

/* A fenced producer starts again only once ZooKeeper has confirmed the session anew. The lease
 * alone would not do on a machine that was suspended, since its clock stood still. */
static bool awaits_renewal(struct consumer_output *o, int64_t lease_ms)
{
    if (o->renewals_due > 0 && lease_ms != o->seen_lease_ms) {
        o->seen_lease_ms = lease_ms;
        o->renewals_due--;
    }
    return o->renewals_due > 0;
}

/* A process that wakes from a freeze must not publish its backlog while the loop has yet to notice
 * that another server has taken over. */
static bool may_send(struct consumer_output *o)
{
    const struct leadership *leadership = consumer_leadership(o->consumer);
    pthread_mutex_lock(&o->lock);
    bool wanted = !o->rewind;
    pthread_mutex_unlock(&o->lock);
    if (!leadership)
        return wanted;
    int64_t lease_ms = *leadership->lease_ms;
    return !awaits_renewal(o, lease_ms) && wanted && clock_ms() < lease_ms;
}

/* The cutter's refusal is made known only when all before it has arrived, so that an operator who
 * seeks past it skips nothing else. Returns when the next step is due. */
static int64_t step(struct consumer_output *o)
{
    if (!may_send(o))
        return clock_ms() + LAPSED_MS;
    int64_t due_ms = kafka_producer_step(o->producer);
    const struct kafka_producer_report *now = kafka_producer_report(o->producer);
    if (now->fencings != o->fencings) {
        o->fencings = now->fencings;
        o->seen_lease_ms = *consumer_leadership(o->consumer)->lease_ms;
        o->renewals_due = FRESH_RENEWALS;
    }
    pthread_mutex_lock(&o->lock);
    bool news = !o->rewind && !o->report.refused;
    if (news) {
        int64_t before = o->report.confirmed_batch;
        o->report = *now;
        if (o->refusal.code && now->status.waiting_messages == 0) {
            o->report.status.failure = o->refusal;
            o->report.refused = true;
        }
        news = o->report.confirmed_batch != before || o->report.refused;
    }
    pthread_mutex_unlock(&o->lock);
    pthread_cond_signal(&o->reported);
    if (news)
        consumer_wake(o->consumer);
    return due_ms;
}

/* Called with the lock. Returns false if what the thread is doing is no longer wanted. */
static bool await(struct consumer_output *o, int64_t due_ms, bool for_job)
{
    while (!o->woken && !o->rewind && !o->quit && !(for_job && o->first)) {
        if (due_ms == INT64_MAX)
            pthread_cond_wait(&o->wake, &o->lock);
        else if (!clock_cond_wait(&o->wake, &o->lock, due_ms))
            break;
    }
    o->woken = false;
    return !o->rewind && !o->quit;
}

static uint8_t *add_message(void *arg, const struct mq_envelope *to, size_t size)
{
    struct consumer_output *o = arg;
    for (int64_t due_ms = 0; !kafka_producer_has_room(o->producer, size); due_ms = step(o)) {
        pthread_mutex_lock(&o->lock);
        bool wanted = await(o, due_ms, false);
        pthread_mutex_unlock(&o->lock);
        if (!wanted)
            return NULL;
    }
    return kafka_producer_add(o->producer, to, size);
}

static void do_job(struct consumer_output *o, struct pending_batch *job)
{
    struct error err;
    if (mq_encode(o->encoder, job->batch_id, job->entries, job->count, &err))
        kafka_producer_end_batch(o->producer, job->batch_id);
    else if (err.code)
        o->refusal = err;
    free_jobs(job);
}

/* Called with the lock. */
static struct pending_batch *take_job(struct consumer_output *o)
{
    struct pending_batch *job = o->first;
    if (job) {
        o->first = job->next;
        o->job_count--;
        job->next = NULL;
    }
    return job;
}

static void reduce_messages(struct consumer_output *o)
{
    const struct kafka_producer_report *report = kafka_producer_report(o->producer);
    if (report->reducible_bytes == 0)
        return;
    mq_encoder_reduce(o->encoder, report->reducible_bytes / 2);
    log_warning(consumer_settings(o->consumer)->name,
                "%s. It had %zu bytes, so messages are now cut at half of that, and some may "
                "repeat. To avoid this, lower kafka.max.request.size to the topic's "
                "max.message.bytes",
                report->status.failure.cause, report->reducible_bytes);
}

/* Returns false when it is time to end. */
static bool turn(struct consumer_output *o)
{
    int64_t due_ms = step(o);
    bool working = !o->refusal.code && !kafka_producer_report(o->producer)->refused;
    pthread_mutex_lock(&o->lock);
    struct pending_batch *job = await(o, due_ms, working) && working ? take_job(o) : NULL;
    bool hungry = job && o->job_count == MOST_JOBS / 2, rewind = o->rewind, quit = o->quit;
    o->rewind = false;
    pthread_mutex_unlock(&o->lock);
    if (hungry)
        consumer_wake(o->consumer);
    if (job)
        do_job(o, job);
    if (rewind) {
        reduce_messages(o);
        kafka_producer_reset(o->producer);
        o->refusal.code = NULL;
    }
    return !quit;
}

static void *publish_until_quit(void *arg)
{
    struct consumer_output *o = arg;
    const struct instance_settings *s = consumer_settings(o->consumer);
    if (o->transactional_id)
        log_info(s->name, "publishing with the transactional id %s", o->transactional_id);
    o->encoder = mq_encoder_new(s, (struct mq_encoder_output){ add_message, o });
    o->producer = kafka_producer_new(
        &(struct kafka_producer_setup){ s, o->transactional_id, wake_thread, o });
    while (turn(o))
        continue;
    kafka_producer_free(o->producer);
    mq_encoder_free(o->encoder);
    o->ended = true;
    return NULL;
}

static void start_thread(struct consumer_output *o)
{
    int failure = pthread_create(&o->thread, NULL, publish_until_quit, o);
    o->threaded = failure == 0;
    if (o->threaded)
        return;
    error_fatal(&o->report.status.failure, "no-thread", "cannot start a thread: %s",
                strerror(failure));
    error_hint(&o->report.status.failure, "Raise the limit on tasks, and restart canald.");
    o->report.refused = true;
}

/* Makes the thread give up all that it has. */
static void interrupt(struct consumer_output *o, bool quit)
{
    pthread_mutex_lock(&o->lock);
    struct pending_batch *jobs = o->first;
    o->first = NULL;
    o->job_count = 0;
    o->rewind = true;
    o->quit = quit;
    o->report.refused = false;
    pthread_mutex_unlock(&o->lock);
    pthread_cond_signal(&o->wake);
    free_jobs(jobs);
    free_jobs(o->removal);
    o->removal = NULL;
    o->acked_id = o->taken_id;
    o->halted = false;
}

static void start_again(struct consumer_output *o)
{
    consumer_rollback(o->consumer, 0);
    interrupt(o, false);
}

/* A seek takes the batches back, and an operator ends a halt. */
static void follow_instance(struct consumer_output *o)
{
    size_t outstanding = batches_outstanding(consumer_batches(o->consumer));
    if (outstanding != (size_t)(o->taken_id - o->acked_id) ||
        (o->halted && !consumer_stopped(o->consumer)))
        start_again(o);
}

static void acknowledge(struct consumer_output *o)
{
    pthread_mutex_lock(&o->lock);
    int64_t confirmed = o->report.confirmed_batch;
    pthread_mutex_unlock(&o->lock);
    while (o->acked_id < confirmed)
        consumer_ack(o->consumer, ++o->acked_id);
}

static void handle_refusal(struct consumer_output *o)
{
    struct error why;
    pthread_mutex_lock(&o->lock);
    bool refused = o->report.refused, reducible = o->report.reducible_bytes > 0;
    if (refused)
        why = o->report.status.failure;
    pthread_mutex_unlock(&o->lock);
    if (!refused || o->halted)
        return;
    acknowledge(o);
    if (reducible) {
        start_again(o);
        return;
    }
    consumer_stop(o->consumer, &why);
    o->halted = consumer_stopped(o->consumer);
}

static struct pending_batch *pin_batch(struct ring *ring, const struct batch *batch)
{
    struct pending_batch *job = xcalloc(1, sizeof *job);
    job->batch_id = batch->id;
    for (uint64_t seq = batch->first; seq < batch->end; job->count++) {
        job->entries = xrealloc(job->entries, job->count + 1, sizeof *job->entries);
        job->pins = xrealloc(job->pins, job->count + 1, sizeof(struct ring_pin *));
        job->entries[job->count] = ring_borrow(ring, &seq, batch->end, &job->pins[job->count]);
    }
    return job;
}

/* With canal.mq.partitionHash, such a statement is alone in its batch. */
static bool is_removal(struct consumer_output *o, const struct batch *batch,
                       const struct pending_batch *job)
{
    if (!consumer_settings(o->consumer)->kafka->partition_hash || job->count == 0 ||
        !ring_entry(consumer_ring(o->consumer), batch->first)->ddl)
        return false;
    struct view_list list = view_entries(job->entries[0]);
    struct span bytes;
    struct entry e;
    return view_next(&list, &bytes) && view_entry(bytes, &e) && mq_removes_rows(&e);
}

/* A consumer that has applied a TRUNCATE passes over its repeats, so the rows that it removed must
 * never come again: the copies wait until the cursor before them is stored. */
static bool may_send_removal(struct consumer_output *o)
{
    struct state *state = consumer_daemon_state(o->consumer);
    if (o->acked_id != o->removal->batch_id - 1)
        return false;
    if (o->removal_ticket == 0)
        o->removal_ticket = state_request_write(state);
    return state_has_stored(state, o->removal_ticket);
}

/* Returns NULL if there is none for now. */
static struct pending_batch *next_job(struct consumer_output *o)
{
    const struct instance_settings *s = consumer_settings(o->consumer);
    struct batch batch;
    if (!o->removal) {
        if (o->taken_id - o->acked_id >= s->max_batches || !consumer_await(o->consumer, 0) ||
            !consumer_take(o->consumer, (uint32_t)s->kafka->batch_size, o, &batch))
            return NULL;
        struct pending_batch *job = pin_batch(consumer_ring(o->consumer), &batch);
        o->acked_id = o->acked_id == o->taken_id ? batch.id - 1 : o->acked_id;
        o->taken_id = batch.id;
        if (!is_removal(o, &batch, job))
            return job;
        o->removal = job;
        o->removal_ticket = 0;
    }
    struct pending_batch *job = may_send_removal(o) ? o->removal : NULL;
    if (job)
        o->removal = NULL;
    return job;
}

static void take_batches(struct consumer_output *o)
{
    pthread_mutex_lock(&o->lock);
    size_t jobs = o->job_count;
    pthread_mutex_unlock(&o->lock);
    bool any = false;
    for (struct pending_batch *job; jobs < MOST_JOBS && (job = next_job(o)); any = true) {
        pthread_mutex_lock(&o->lock);
        *(o->first ? &o->last->next : &o->first) = job;
        o->last = job;
        jobs = ++o->job_count;
        pthread_mutex_unlock(&o->lock);
    }
    if (any)
        pthread_cond_signal(&o->wake);
}

static void on_wake(struct consumer_waiter *w)
{
    struct consumer_output *o = (struct consumer_output *)w;
    consumer_wait(o->consumer, w);
    follow_instance(o);
    if (!o->threaded && !o->halted)
        start_thread(o);
    acknowledge(o);
    handle_refusal(o);
    if (!o->halted)
        take_batches(o);
}

/* The same on every server of a cluster, and different in another with a namesake instance. */
static char *choose_transactional_id(const struct consumer *c)
{
    if (!consumer_settings(c)->kafka->transactions)
        return NULL;
    char *suffix = xasprintf("%" PRId64, consumer_leadership(c)->created_ms);
    char *id = kafka_transactional_id(consumer_settings(c), suffix);
    free(suffix);
    return id;
}

/* As canal's does, it subscribes without a filter, which puts the file's in force. */
static struct consumer_output *open_outlet(struct consumer *c)
{
    struct consumer_output *o = xcalloc(1, sizeof *o);
    struct error unused; /* the reader reports it */
    o->consumer = c;
    o->waiter.wake = on_wake;
    o->transactional_id = choose_transactional_id(c);
    pthread_mutex_init(&o->lock, NULL);
    clock_cond_init(&o->wake);
    clock_cond_init(&o->reported);
    if (!consumer_subscribe(c, CLIENT_ID, "", &unused))
        consumer_start_reader(c);
    consumer_wait(c, &o->waiter);
    consumer_wake(c);
    return o;
}

static void drain(struct consumer_output *o, int64_t deadline_ms)
{
    int64_t last_id = o->taken_id - (o->removal != NULL);
    if (o->acked_id == last_id)
        return;
    pthread_mutex_lock(&o->lock);
    while (o->report.confirmed_batch < last_id && !o->report.refused &&
           clock_cond_wait(&o->reported, &o->lock, deadline_ms))
        continue;
    pthread_mutex_unlock(&o->lock);
}

static void close_outlet(struct consumer_output *o)
{
    consumer_unwait(&o->waiter);
    acknowledge(o);
    interrupt(o, true);
}

static bool has_ended(struct consumer_output *o)
{
    return !o->threaded || o->ended;
}

static void free_outlet(struct consumer_output *o)
{
    if (o->threaded)
        pthread_join(o->thread, NULL);
    pthread_cond_destroy(&o->wake);
    pthread_cond_destroy(&o->reported);
    pthread_mutex_destroy(&o->lock);
    free(o->transactional_id);
    free(o);
}

static void get_status(struct consumer_output *o, struct output_status *out)
{
    pthread_mutex_lock(&o->lock);
    *out = o->report.status;
    out->waiting_ms = out->waiting_messages > 0 ? clock_ms() - o->report.waiting_since_ms : 0;
    pthread_mutex_unlock(&o->lock);
    out->blocked = out->failure.cause[0] && out->waiting_ms >= BLOCKED_MS;
}

const struct consumer_output_ops runner_ops = {
    open_outlet, drain, close_outlet, has_ended, free_outlet, get_status,
};
