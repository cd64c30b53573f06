#include "instance/consumer.h"

#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "snapshot/queue.h"

/* Batch ids are reserved in the state file ahead of their use, so a crash skips some and repeats
 * none. A clean stop gives the unused ones back, except in a cluster, whose limit only rises. */
enum {
    RESERVED_IDS = 1 << 20
};

struct consumer {
    struct consumer_setup setup;
    struct reader *reader; /* NULL while a lazy instance has not started */
    struct batches *batches;
    void *output;
    char *filter;          /* see consumer_filter */
    bool filter_unchecked; /* `filter` is the stored one, which only the reader compiles */
    struct consumer_stats stats;
    bool retired;

    struct event *wakeup;
    LIST_HEAD(, consumer_waiter) waiters;

    /* The end of the reserved batch ids: as stored, and as in the last write that was requested. */
    int64_t stored_id_limit, requested_id_limit;
    uint64_t id_limit_write, subscription_write; /* from state_request_write */

    /* From consumer_stop. */
    bool stopped;
    uint64_t failures;
    int64_t failed_at_ms; /* by the wall clock, or 0 */
    struct error failure; /* the last one */
};

void consumer_wake(struct consumer *c)
{
    event_active(c->wakeup, 0, 0);
}

/* A waiter that waits again from its callback is not woken twice. */
static void wake_waiters(evutil_socket_t fd, short what, void *arg)
{
    struct consumer *c = arg;
    (void)fd;
    (void)what;
    LIST_HEAD(, consumer_waiter) due = LIST_HEAD_INITIALIZER(due);
    for (struct consumer_waiter *w; (w = LIST_FIRST(&c->waiters));) {
        LIST_REMOVE(w, link);
        LIST_INSERT_HEAD(&due, w, link);
    }
    for (struct consumer_waiter *w; (w = LIST_FIRST(&due));) {
        consumer_unwait(w);
        w->wake(w);
    }
}

void consumer_wait(struct consumer *c, struct consumer_waiter *w)
{
    consumer_unwait(w);
    LIST_INSERT_HEAD(&c->waiters, w, link);
    w->listed = true;
}

void consumer_unwait(struct consumer_waiter *w)
{
    if (w->listed)
        LIST_REMOVE(w, link);
    w->listed = false;
}

bool consumer_serving(const struct consumer *c)
{
    struct leadership *leadership = c->setup.leadership;
    if (!leadership)
        return true;
    if (c->setup.passive || c->retired)
        return false;
    leadership->lapsed |= clock_ms() >= *leadership->lease_ms;
    return !leadership->lapsed;
}

static void reserve_ids(struct consumer *c)
{
    c->requested_id_limit = batches_next_id(c->batches) + RESERVED_IDS;
    instance_state_set_batch_limit(c->setup.stored, c->requested_id_limit);
    c->id_limit_write = state_request_write(c->setup.state);
}

static void update_stored_id_limit(struct consumer *c)
{
    if (c->stored_id_limit < c->requested_id_limit &&
        state_has_stored(c->setup.state, c->id_limit_write))
        c->stored_id_limit = c->requested_id_limit;
}

/* Whether the next batch id may be used. Reserves more when half are gone. */
static bool has_batch_id(struct consumer *c)
{
    if (!consumer_serving(c))
        return false;
    update_stored_id_limit(c);
    int64_t left = c->stored_id_limit - batches_next_id(c->batches);
    if (left < RESERVED_IDS / 2 && c->stored_id_limit == c->requested_id_limit)
        reserve_ids(c);
    return left > 0;
}

/* The next subscriber may bring another filter. So while there is none, the cursor does not pass
 * what the present filter drops, and the initial snapshot does not choose its tables. */
static void on_subscribers_changed(struct consumer *c)
{
    struct state_row stored = instance_state_read(c->setup.stored);
    bool subscribed = state_row_subscriber_count(&stored) > 0 || c->setup.output ||
                      c->setup.settings->output_needs.discards;
    state_row_free(&stored);
    ring_defer_cursor(c->setup.ring, !subscribed);
    if (subscribed && snapshot_queue_allow_initial(c->setup.snapshots))
        reader_wake(c->reader);
}

/* Until it has a cursor of its own, a consumer has canal's subscribers and their filter. */
static void import_canal_subscribers(struct consumer *c)
{
    const struct canal_cursor *canal = c->setup.canal_cursor;
    struct state_row stored = instance_state_read(c->setup.stored);
    if (canal && canal->client_count > 0 && !stored.cursor &&
        state_row_subscriber_count(&stored) == 0) {
        for (size_t n = 0; n < canal->client_count; n++)
            instance_state_set_subscribed(c->setup.stored, (int16_t)canal->client_ids[n], true);
        instance_state_set_filter(c->setup.stored, canal->filter);
    }
    state_row_free(&stored);
}

/* The white list that client_filter, which may be NULL or blank, puts in force. */
static const char *resolve_filter(const struct consumer *c, const char *client_filter)
{
    const char *configured = c->setup.settings->filter.regex;
    if (text_trim(span_of(client_filter)).size > 0)
        return client_filter;
    return configured ? configured : "";
}

static void log_filter(const struct consumer *c, const char *client_filter)
{
    const struct instance_settings *s = c->setup.settings;
    if (client_filter)
        log_info(s->name, "the subscriber's filter \"%s\" %s canal.instance.filter.regex",
                 client_filter, s->filter.ceiling ? "narrows" : "replaces");
    else
        log_info(s->name, "canal.instance.filter.regex is in force again: \"%s\"", c->filter);
}

static void open_batches(struct consumer *c)
{
    const struct instance_settings *s = c->setup.settings;
    struct batch_rules rules = {
        .unit = s->item_size ? 0 : (uint64_t)s->ring_unit,
        .ddl_alone = s->ddl_isolation || s->output_needs.ddl_alone,
        .max_outstanding = (size_t)s->max_batches,
    };
    struct batch_ids ids = instance_state_take_batch_ids(c->setup.stored);
    c->stored_id_limit = ids.stored_limit;
    c->batches = batches_new(c->setup.ring, &rules, ids.next);
    if (!c->setup.passive)
        reserve_ids(c);
}

static void load_filter(struct consumer *c)
{
    struct state_row stored = instance_state_read(c->setup.stored);
    c->filter = xstrdup(resolve_filter(c, stored.filter));
    c->filter_unchecked = stored.filter != NULL;
    if (stored.filter && !c->setup.passive)
        log_filter(c, stored.filter);
    state_row_free(&stored);
}

struct consumer *consumer_new(const struct consumer_setup *setup)
{
    struct consumer *c = xcalloc(1, sizeof *c);
    c->setup = *setup;
    c->wakeup = xcheck(event_new(setup->loop, -1, 0, wake_waiters, c));
    import_canal_subscribers(c);
    on_subscribers_changed(c);
    open_batches(c);
    load_filter(c);
    return c;
}

void consumer_open_output(struct consumer *c)
{
    if (c->setup.output && !c->setup.passive)
        c->output = c->setup.output->open(c);
}

void consumer_set_reader(struct consumer *c, struct reader *reader)
{
    c->reader = reader;
}

void consumer_start_reader(struct consumer *c)
{
    if (!c->reader)
        c->setup.start_reader(c->setup.arg);
}

void consumer_move_cursor(struct consumer *c, struct span position, struct span changes)
{
    instance_state_move(c->setup.stored, c->setup.source, position, changes);
    if (changes.size > 0)
        snapshot_queue_acknowledge(c->setup.snapshots, changes);
}

void consumer_drain(struct consumer *c, int64_t deadline_ms)
{
    if (c->output)
        c->setup.output->drain(c->output, deadline_ms);
}

void consumer_retire(struct consumer *c)
{
    if (c->output)
        c->setup.output->close(c->output);
    batches_rollback(c->batches, 0);
    update_stored_id_limit(c);
    struct batch_ids unused = { batches_next_id(c->batches), c->stored_id_limit,
                                c->requested_id_limit };
    if (!c->setup.passive)
        instance_state_return_batch_ids(c->setup.stored, unused);
    c->retired = true;
    consumer_wake(c);
}

bool consumer_ended(struct consumer *c)
{
    return !c->output || c->setup.output->ended(c->output);
}

void consumer_free(struct consumer *c)
{
    if (c->output)
        c->setup.output->free(c->output);
    wake_waiters(-1, 0, c);
    while (!LIST_EMPTY(&c->stats.clients))
        client_info_unlink(LIST_FIRST(&c->stats.clients));
    event_free(c->wakeup);
    batches_free(c->batches);
    free(c->filter);
    free(c);
}

bool consumer_ready(struct consumer *c)
{
    struct error err;
    if (c->setup.passive || state_failing(c->setup.state, &err))
        return true;
    if (c->reader && !reader_ready(c->reader))
        return false;
    return has_batch_id(c) && state_has_stored(c->setup.state, c->subscription_write);
}

static bool filter_is_invalid(const struct consumer *c)
{
    return c->filter_unchecked && c->reader && reader_found_invalid_filter(c->reader);
}

bool consumer_filter_differs(const struct consumer *c, const char *filter)
{
    return !filter_is_invalid(c) && strcmp(resolve_filter(c, filter), c->filter) != 0;
}

bool consumer_filter_known_valid(const struct consumer *c, const char *filter)
{
    return !c->filter_unchecked && strcmp(filter, c->filter) == 0;
}

/* Clients of the former filter must not receive the new filter's changes unawares. */
static void end_subscriptions(struct consumer *c)
{
    struct state_row stored = instance_state_read(c->setup.stored);
    if (state_row_subscriber_count(&stored) > 0 && stored.cursor && !filter_is_invalid(c))
        log_warning(c->setup.settings->name,
                    "the filter \"%.200s\" is replaced at the cursor \"%s\"; to get later changes "
                    "under it, subscribe with it and go back there with canalctl seek",
                    c->filter, stored.cursor);
    state_row_free(&stored);
    instance_state_unsubscribe_all(c->setup.stored);
}

/* Has the ring filled again from new_cursor, or with NULL from the stored cursor. */
static void restart_reading(struct consumer *c, const char *new_cursor)
{
    batches_rollback(c->batches, 0);
    reader_restart(c->reader, new_cursor);
    consumer_resume(c);
}

bool consumer_subscribe(struct consumer *c, int16_t client, const char *filter, struct error *err)
{
    if (c->setup.leadership && strlen(filter) > LEADERSHIP_FILTER_BYTES)
        return error_set(err, "a filter of more than %d bytes does not fit into ZooKeeper",
                         LEADERSHIP_FILTER_BYTES);
    filter = filter[0] ? filter : NULL;
    bool changed = strcmp(resolve_filter(c, filter), c->filter) != 0;
    if (changed)
        end_subscriptions(c);
    text_replace(&c->filter, resolve_filter(c, filter));
    c->filter_unchecked = false;
    bool filter_stored = instance_state_set_filter(c->setup.stored, filter);
    if (filter_stored)
        log_filter(c, filter);
    if (changed && c->reader)
        restart_reading(c, NULL);
    if (instance_state_set_subscribed(c->setup.stored, client, true) || filter_stored)
        c->subscription_write = state_request_write(c->setup.state);
    on_subscribers_changed(c);
    consumer_start_reader(c);
    return true;
}

void consumer_unsubscribe(struct consumer *c, int16_t client)
{
    instance_state_set_subscribed(c->setup.stored, client, false);
    on_subscribers_changed(c);
}

bool consumer_subscribed(struct consumer *c, int16_t client)
{
    return instance_state_subscribed(c->setup.stored, client);
}

bool consumer_await(struct consumer *c, uint32_t size)
{
    return has_batch_id(c) && batches_await(c->batches, size);
}

bool consumer_take(struct consumer *c, uint32_t size, const void *owner, struct batch *out)
{
    if (batches_outstanding(c->batches) >= (size_t)c->setup.settings->max_batches)
        log_warning(c->setup.settings->name,
                    "clients have not acknowledged as many batches as canald.limit.batches allows; "
                    "they get no more until they do");
    return has_batch_id(c) && batches_take(c->batches, size, owner, out);
}

void consumer_ack(struct consumer *c, int64_t id)
{
    if (consumer_serving(c))
        batches_ack(c->batches, id);
}

void consumer_rollback(struct consumer *c, int64_t id)
{
    batches_rollback(c->batches, id);
    for (struct consumer_waiter *w = LIST_FIRST(&c->waiters); w; w = LIST_NEXT(w, link))
        w->rolled_back |= id == 0;
    if (!LIST_EMPTY(&c->waiters))
        consumer_wake(c);
}

void consumer_abandon(struct consumer *c, const void *owner)
{
    batches_abandon(c->batches, owner);
    if (!LIST_EMPTY(&c->waiters))
        consumer_wake(c);
}

void consumer_seek(struct consumer *c, const char *cursor)
{
    if (c->reader)
        restart_reading(c, cursor);
    else
        instance_state_reset(c->setup.stored, c->setup.source, cursor);
    c->subscription_write = state_request_write(c->setup.state);
}

void consumer_stop(struct consumer *c, const struct error *why)
{
    if (c->stopped || !reader_ready(c->reader))
        return;
    c->stopped = true;
    c->failures++;
    c->failed_at_ms = clock_wall_ms();
    c->failure = *why;
    log_failure(LOG_LEVEL_ERROR, c->setup.settings->name, "stopped", why);
    consumer_wake(c);
}

bool consumer_stopped(const struct consumer *c)
{
    return c->stopped;
}

void consumer_resume(struct consumer *c)
{
    if (c->stopped)
        consumer_wake(c);
    c->stopped = false;
}

bool consumer_status(const struct consumer *c, struct reader_status *out)
{
    if (!c->reader)
        return false;
    reader_status(c->reader, out);
    out->failures += c->failures;
    bool reader_failing = out->state == READER_RETRYING || out->state == READER_STOPPED;
    if (c->stopped || (!reader_failing && c->failed_at_ms > out->failed_at_ms)) {
        out->failure = c->failure;
        out->failed_at_ms = c->failed_at_ms;
        out->skippable = false;
    }
    if (c->stopped)
        out->state = READER_STOPPED;
    return true;
}

bool consumer_output_status(const struct consumer *c, struct output_status *out)
{
    if (c->output)
        c->setup.output->status(c->output, out);
    return c->output != NULL;
}

const struct instance_settings *consumer_settings(const struct consumer *c)
{
    return c->setup.settings;
}

const struct leadership *consumer_leadership(const struct consumer *c)
{
    return c->setup.leadership;
}

const char *consumer_leader_address(const struct consumer *c)
{
    return c->setup.passive ? c->setup.leadership->leader_address : "";
}

const char *consumer_filter(const struct consumer *c)
{
    return c->filter;
}

struct state *consumer_daemon_state(const struct consumer *c)
{
    return c->setup.state;
}

struct instance_state *consumer_stored_state(const struct consumer *c)
{
    return c->setup.stored;
}

struct ring *consumer_ring(const struct consumer *c)
{
    return c->setup.ring;
}

struct batches *consumer_batches(const struct consumer *c)
{
    return c->batches;
}

struct consumer_stats *consumer_stats(struct consumer *c)
{
    return &c->stats;
}
