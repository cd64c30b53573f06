#include "instance/instance.h"

#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/config.h"
#include "instance/sources.h"
#include "protocol/alloc.h"
#include "snapshot/queue.h"

/* Batch ids are reserved in the state file ahead of their use, so a crash skips some and repeats
 * none. A clean stop gives the unused ones back, but for a cluster, whose limit only ever rises. */
enum {
    RESERVED_IDS = 1 << 20
};

struct instance {
    struct instance_env env;
    struct instance_config plan;
    size_t *plan_users; /* how many instances have that plan */
    struct leadership *leadership;
    struct canal_cursor *canal_cursor; /* the cluster's, else the plan's */
    bool standby, deposed;
    const char *source;
    struct instance_state *instance_state;
    struct snapshot_queue *docket;
    struct ring *ring;
    struct batches *batches;
    struct reader *reader;
    struct output *output;
    char *filter;
    struct instance_stats stats;
    size_t holds;

    struct event *wakeup;
    LIST_HEAD(, instance_waiter) waiters;

    int64_t stored_limit, asked_limit;
    uint64_t limit_ticket, subscription_ticket;
};

static void move_cursor(void *arg, struct span position, struct span changes)
{
    struct instance *i = arg;
    instance_state_move(i->instance_state, i->source, position, changes);
    if (changes.size > 0)
        snapshot_queue_acknowledge(i->docket, changes);
}

static void store_order(void *instance_state, struct span changes)
{
    instance_state_change(instance_state, changes);
}

/* The next subscriber may bring another filter. So while there is none, the cursor does not pass
 * what the present filter drops, and the initial snapshot does not choose its tables. */
static void follow_subscribers(struct instance *i)
{
    struct state_summary facts = instance_state_read(i->instance_state);
    bool subscribed = facts.subscribers > 0 || i->env.output;
    state_summary_free(&facts);
    ring_defer_cursor(i->ring, !subscribed);
    if (subscribed && snapshot_queue_allow_initial(i->docket))
        reader_wake(i->reader);
}

void instance_wake(struct instance *i)
{
    event_active(i->wakeup, 0, 0);
}

static void nudge(void *i)
{
    instance_wake(i);
}

/* A waiter that waits again from its callback is not woken twice. */
static void wake_waiters(evutil_socket_t fd, short what, void *arg)
{
    struct instance *i = arg;
    (void)fd;
    (void)what;
    LIST_HEAD(, instance_waiter) due = LIST_HEAD_INITIALIZER(due);
    for (struct instance_waiter *w; (w = LIST_FIRST(&i->waiters));) {
        LIST_REMOVE(w, link);
        LIST_INSERT_HEAD(&due, w, link);
    }
    for (struct instance_waiter *w; (w = LIST_FIRST(&due));) {
        instance_unwait(w);
        w->wake(w);
    }
}

void instance_wait(struct instance *i, struct instance_waiter *w)
{
    instance_unwait(w);
    LIST_INSERT_HEAD(&i->waiters, w, link);
    w->listed = true;
}

void instance_unwait(struct instance_waiter *w)
{
    if (w->listed)
        LIST_REMOVE(w, link);
    w->listed = false;
}

static void reserve_ids(struct instance *i)
{
    i->asked_limit = batches_next_id(i->batches) + RESERVED_IDS;
    instance_state_set_batch_limit(i->instance_state, i->asked_limit);
    i->limit_ticket = state_request_write(i->env.state);
}

bool instance_serving(const struct instance *i)
{
    if (!i->leadership || i->standby || i->deposed)
        return !i->leadership;
    i->leadership->lapsed |= clock_ms() >= *i->leadership->lease_ms;
    return !i->leadership->lapsed;
}

static void note_stored_ids(struct instance *i)
{
    if (i->stored_limit < i->asked_limit && state_has_stored(i->env.state, i->limit_ticket))
        i->stored_limit = i->asked_limit;
}

static bool has_id(struct instance *i)
{
    if (!instance_serving(i))
        return false;
    note_stored_ids(i);
    int64_t left = i->stored_limit - batches_next_id(i->batches);
    if (left < RESERVED_IDS / 2 && i->stored_limit == i->asked_limit)
        reserve_ids(i);
    return left > 0;
}

/* Until it has a cursor of its own, an instance has canal's subscribers. */
static void take_over(struct instance *i, struct state_summary *facts)
{
    const struct canal_cursor *t = i->canal_cursor;
    if (!t || t->client_count == 0 || facts->cursor || facts->subscribers > 0)
        return;
    for (size_t n = 0; n < t->client_count; n++)
        instance_state_set_subscribed(i->instance_state, (int16_t)t->client_ids[n], true);
    instance_state_set_filter(i->instance_state, t->filter);
    state_summary_free(facts);
    *facts = instance_state_read(i->instance_state);
}

/* Returns the white list that a subscriber's filter puts in force, or NULL if it is refused. */
static char *resolve_filter(const struct instance *i, const char *client, struct error *err)
{
    struct filter *filter = filter_new(&i->plan.settings->filter, client, err);
    char *text = filter ? xstrdup(filter_text(filter)) : NULL;
    filter_free(filter);
    return text;
}

static void log_filter(const struct instance *i, const char *client)
{
    const struct instance_settings *s = i->plan.settings;
    if (client)
        log_info(s->name, "the subscriber's filter \"%s\" %s canal.instance.filter.regex", client,
                 s->filter.ceiling ? "narrows" : "replaces");
    else
        log_info(s->name, "canal.instance.filter.regex is in force again: \"%s\"", i->filter);
}

static void take_seat(struct instance *i)
{
    struct election_ops *election_ops = i->env.election_ops;
    i->leadership = election_ops ? election_ops->enter(election_ops, i->plan.settings) : NULL;
    i->standby = i->leadership && !i->leadership->active;
    if (!i->standby)
        i->canal_cursor = canal_cursor_copy(i->leadership && i->leadership->canal_cursor
                                                ? i->leadership->canal_cursor
                                                : i->plan.canal_cursor);
}

static struct instance *create(const struct instance_env *env, struct instance_config plan,
                               size_t *plan_users)
{
    const struct instance_settings *s = plan.settings;
    struct instance *i = xcalloc(1, sizeof *i);
    *i = (struct instance){ .env = *env, .plan = plan, .source = sources_for(s)->name };
    i->plan_users = plan_users;
    ++*plan_users;
    take_seat(i);
    i->instance_state = state_get_instance(env->state, s->name);
    i->docket = snapshot_queue_new(store_order, i->instance_state);
    i->wakeup = xcheck(event_new(env->loop, -1, 0, wake_waiters, i));
    i->ring = ring_new(&(struct ring_setup){
        .max_entries = (size_t)s->ring_entries,
        .max_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit,
        .moved = move_cursor,
        .ready = nudge,
        .arg = i,
    });
    struct state_summary facts = instance_state_read(i->instance_state);
    take_over(i, &facts);
    follow_subscribers(i);
    struct batch_rules rules = { .unit = s->item_size ? 0 : (uint64_t)s->ring_unit,
                                 .ddl_alone =
                                     s->ddl_isolation || (s->kafka && s->kafka->partition_hash),
                                 .max_outstanding = (size_t)s->max_batches };
    struct batch_ids ids = instance_state_take_batch_ids(i->instance_state);
    i->stored_limit = ids.stored_limit;
    i->batches = batches_new(i->ring, &rules, ids.next);
    if (!i->standby)
        reserve_ids(i);
    struct error err; /* the reader reports it */
    i->filter = resolve_filter(i, facts.filter, &err);
    if (facts.filter && !i->standby)
        log_filter(i, facts.filter);
    state_summary_free(&facts);
    if (env->output && !i->standby)
        i->output = env->output->open(i);
    if (!s->lazy)
        instance_start(i);
    return i;
}

struct instance *instance_new(const struct instance_env *env, struct instance_config plan)
{
    return create(env, plan, xcalloc(1, sizeof(size_t)));
}

struct instance *instance_successor(struct instance *retired)
{
    return create(&retired->env, retired->plan, retired->plan_users);
}

void instance_start(struct instance *i)
{
    if (i->reader || i->standby)
        return;
    struct state_summary facts = instance_state_read(i->instance_state);
    if (facts.paused)
        log_warning(i->plan.settings->name, "paused by an operator; canalctl resume goes on");
    struct reader_setup setup = { .settings = i->plan.settings,
                                  .canal_cursor = i->canal_cursor,
                                  .ring = i->ring,
                                  .spool_dir = i->env.state_dir,
                                  .state = i->env.state,
                                  .instance_state = i->instance_state,
                                  .docket = i->docket,
                                  .changed = nudge,
                                  .arg = i };
    i->stats.started_ms = clock_wall_ms();
    i->reader = reader_start(&setup, facts.paused);
    state_summary_free(&facts);
}

void instance_drain(struct instance *i, int64_t deadline_ms)
{
    if (i->output)
        i->env.output->drain(i->output, deadline_ms);
}

void instance_retire(struct instance *i)
{
    if (i->output)
        i->env.output->close(i->output);
    batches_rollback(i->batches, 0);
    if (i->reader)
        reader_quit(i->reader);
    note_stored_ids(i);
    if (!i->standby)
        instance_state_return_batch_ids(
            i->instance_state,
            (struct batch_ids){ batches_next_id(i->batches), i->stored_limit, i->asked_limit });
    i->deposed = true;
    instance_wake(i);
}

bool instance_ended(struct instance *i)
{
    return i->holds == 0 && (!i->reader || reader_ended(i->reader)) &&
           (!i->output || i->env.output->ended(i->output));
}

void instance_ref(struct instance *i)
{
    i->holds++;
}

void instance_unref(struct instance *i)
{
    i->holds--;
}

void instance_free(struct instance *i)
{
    if (i->output)
        i->env.output->free(i->output);
    reader_free(i->reader);
    wake_waiters(-1, 0, i);
    while (!LIST_EMPTY(&i->stats.clients))
        client_info_unlink(LIST_FIRST(&i->stats.clients));
    free(i->stats.backlog.failure);
    event_free(i->wakeup);
    batches_free(i->batches);
    ring_free(i->ring);
    snapshot_queue_free(i->docket);
    if (--*i->plan_users == 0) {
        config_free_instance(i->plan.settings);
        canal_cursor_free(i->plan.canal_cursor);
        free(i->plan_users);
    }
    canal_cursor_free(i->canal_cursor);
    free(i->filter);
    free(i);
}

bool instance_ready(struct instance *i)
{
    struct error err;
    if (i->standby || state_failing(i->env.state, &err))
        return true;
    return (!i->reader || reader_ready(i->reader)) && has_id(i) &&
           state_has_stored(i->env.state, i->subscription_ticket);
}

bool instance_filter_differs(const struct instance *i, const char *filter)
{
    struct error err;
    if (!i->filter || strcmp(filter, i->filter) == 0)
        return false;
    char *in_force = resolve_filter(i, filter[0] ? filter : NULL, &err);
    bool differs = in_force && strcmp(in_force, i->filter) != 0;
    free(in_force);
    return differs;
}

/* Those who subscribed under the former filter must not take the new one's changes for theirs. */
static void end_subscriptions(struct instance *i)
{
    struct state_summary facts = instance_state_read(i->instance_state);
    if (facts.subscribers > 0 && facts.cursor && i->filter)
        log_warning(i->plan.settings->name,
                    "the filter \"%.200s\" is replaced at the cursor \"%s\"; to get later changes "
                    "under it, subscribe with it and go back there with canalctl seek",
                    i->filter, facts.cursor);
    state_summary_free(&facts);
    instance_state_unsubscribe_all(i->instance_state);
}

bool instance_subscribe(struct instance *i, int16_t client, const char *filter, struct error *err)
{
    if (i->leadership && strlen(filter) > LEADERSHIP_FILTER_BYTES)
        return error_set(err, "a filter of more than %d bytes does not fit into ZooKeeper",
                         LEADERSHIP_FILTER_BYTES);
    filter = filter[0] ? filter : NULL;
    char *in_force = resolve_filter(i, filter, err);
    if (!in_force)
        return false;
    bool changed = !i->filter || strcmp(in_force, i->filter) != 0;
    if (changed)
        end_subscriptions(i);
    free(i->filter);
    i->filter = in_force;
    bool stored = instance_state_set_filter(i->instance_state, filter);
    if (stored)
        log_filter(i, filter);
    if (changed && i->reader) {
        batches_rollback(i->batches, 0);
        reader_restart(i->reader, NULL);
    }
    if (instance_state_set_subscribed(i->instance_state, client, true) || stored)
        i->subscription_ticket = state_request_write(i->env.state);
    follow_subscribers(i);
    instance_start(i);
    return true;
}

void instance_unsubscribe(struct instance *i, int16_t client)
{
    instance_state_set_subscribed(i->instance_state, client, false);
    follow_subscribers(i);
}

bool instance_subscribed(struct instance *i, int16_t client)
{
    return instance_state_subscribed(i->instance_state, client);
}

bool instance_await(struct instance *i, uint32_t size)
{
    return has_id(i) && batches_await(i->batches, size);
}

bool instance_take(struct instance *i, uint32_t size, const void *owner, struct batch *out)
{
    if (batches_outstanding(i->batches) >= (size_t)i->plan.settings->max_batches)
        log_warning(i->plan.settings->name,
                    "clients have not acknowledged as many batches as canald.limit.batches allows; "
                    "they get no more until they do");
    return has_id(i) && batches_take(i->batches, size, owner, out);
}

void instance_ack(struct instance *i, int64_t id)
{
    if (instance_serving(i))
        batches_ack(i->batches, id);
}

void instance_rollback(struct instance *i, int64_t id)
{
    batches_rollback(i->batches, id);
    for (struct instance_waiter *w = LIST_FIRST(&i->waiters); w; w = LIST_NEXT(w, link))
        w->displaced |= id == 0;
    if (!LIST_EMPTY(&i->waiters))
        instance_wake(i);
}

void instance_abandon(struct instance *i, const void *owner)
{
    batches_abandon(i->batches, owner);
    if (!LIST_EMPTY(&i->waiters))
        instance_wake(i);
}

void instance_seek(struct instance *i, const char *cursor)
{
    batches_rollback(i->batches, 0);
    if (i->reader)
        reader_restart(i->reader, cursor);
    else
        instance_state_reset(i->instance_state, i->source, cursor);
    i->subscription_ticket = state_request_write(i->env.state);
}

void instance_pause(struct instance *i, bool paused)
{
    instance_state_set_paused(i->instance_state, paused);
    if (i->reader)
        reader_pause(i->reader, paused);
    instance_wake(i);
}

const struct instance_settings *instance_settings(const struct instance *i)
{
    return i->plan.settings;
}

const struct leadership *instance_leadership(const struct instance *i)
{
    return i->leadership;
}

bool instance_is_follower(const struct instance *i)
{
    return i->standby;
}

const char *instance_filter(const struct instance *i)
{
    return i->filter ? i->filter : "";
}

struct state *instance_daemon_state(const struct instance *i)
{
    return i->env.state;
}

struct instance_state *instance_stored_state(const struct instance *i)
{
    return i->instance_state;
}

struct ring *instance_ring(const struct instance *i)
{
    return i->ring;
}

struct batches *instance_batches(const struct instance *i)
{
    return i->batches;
}

struct instance_stats *instance_stats(struct instance *i)
{
    return &i->stats;
}

bool instance_output_status(const struct instance *i, struct output_status *out)
{
    if (i->output)
        i->env.output->status(i->output, out);
    return i->output != NULL;
}

struct reader *instance_reader(const struct instance *i)
{
    return i->reader;
}
