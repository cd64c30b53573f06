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
    struct instance_home home;
    struct instance_plan plan;
    size_t *plan_users; /* how many instances have that plan */
    struct seat *seat;
    struct takeover *takeover; /* the cluster's, else the plan's */
    bool standby, deposed;
    const char *source;
    struct ledger *ledger;
    struct docket *docket;
    struct ring *ring;
    struct batches *batches;
    struct reader *reader;
    struct outlet *outlet;
    char *filter;
    struct notes notes;
    size_t holds;

    struct event *wakeup;
    LIST_HEAD(, waiter) waiters;

    int64_t stored_limit, asked_limit;
    uint64_t limit_ticket, subscription_ticket;
};

static void move_cursor(void *arg, struct span position, struct span changes)
{
    struct instance *i = arg;
    ledger_move(i->ledger, i->source, position, changes);
    if (changes.size > 0)
        docket_acknowledge(i->docket, changes);
}

static void store_order(void *ledger, struct span changes)
{
    ledger_change(ledger, changes);
}

/* The next subscriber may bring another filter. So while there is none, the cursor does not pass
 * what the present filter drops, and the initial snapshot does not choose its tables. */
static void follow_subscribers(struct instance *i)
{
    struct ledger_facts facts = ledger_read(i->ledger);
    bool subscribed = facts.subscribers > 0 || i->home.outlet;
    ledger_facts_free(&facts);
    ring_hold_cursor(i->ring, !subscribed);
    if (subscribed && docket_allow_initial(i->docket))
        reader_wake(i->reader);
}

void instance_nudge(struct instance *i)
{
    event_active(i->wakeup, 0, 0);
}

static void nudge(void *i)
{
    instance_nudge(i);
}

/* A waiter that waits again from its callback is not woken twice. */
static void wake_waiters(evutil_socket_t fd, short what, void *arg)
{
    struct instance *i = arg;
    (void)fd;
    (void)what;
    LIST_HEAD(, waiter) due = LIST_HEAD_INITIALIZER(due);
    for (struct waiter *w; (w = LIST_FIRST(&i->waiters));) {
        LIST_REMOVE(w, link);
        LIST_INSERT_HEAD(&due, w, link);
    }
    for (struct waiter *w; (w = LIST_FIRST(&due));) {
        instance_unwait(w);
        w->wake(w);
    }
}

void instance_wait(struct instance *i, struct waiter *w)
{
    instance_unwait(w);
    LIST_INSERT_HEAD(&i->waiters, w, link);
    w->listed = true;
}

void instance_unwait(struct waiter *w)
{
    if (w->listed)
        LIST_REMOVE(w, link);
    w->listed = false;
}

static void reserve_ids(struct instance *i)
{
    i->asked_limit = batches_next_id(i->batches) + RESERVED_IDS;
    ledger_set_batch_limit(i->ledger, i->asked_limit);
    i->limit_ticket = state_ticket(i->home.state);
}

bool instance_serving(const struct instance *i)
{
    if (!i->seat || i->standby || i->deposed)
        return !i->seat;
    i->seat->lapsed |= clock_ms() >= *i->seat->lease_ms;
    return !i->seat->lapsed;
}

static void note_stored_ids(struct instance *i)
{
    if (i->stored_limit < i->asked_limit && state_has_stored(i->home.state, i->limit_ticket))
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
static void take_over(struct instance *i, struct ledger_facts *facts)
{
    const struct takeover *t = i->takeover;
    if (!t || t->client_count == 0 || facts->cursor || facts->subscribers > 0)
        return;
    for (size_t n = 0; n < t->client_count; n++)
        ledger_set_subscribed(i->ledger, (int16_t)t->client_ids[n], true);
    ledger_set_filter(i->ledger, t->filter);
    ledger_facts_free(facts);
    *facts = ledger_read(i->ledger);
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
    struct seats *seats = i->home.seats;
    i->seat = seats ? seats->enter(seats, i->plan.settings) : NULL;
    i->standby = i->seat && !i->seat->active;
    if (!i->standby)
        i->takeover =
            takeover_copy(i->seat && i->seat->takeover ? i->seat->takeover : i->plan.takeover);
}

static struct instance *create(const struct instance_home *home, struct instance_plan plan,
                               size_t *plan_users)
{
    const struct instance_settings *s = plan.settings;
    struct instance *i = xcalloc(1, sizeof *i);
    *i = (struct instance){ .home = *home, .plan = plan, .source = sources_for(s)->name };
    i->plan_users = plan_users;
    ++*plan_users;
    take_seat(i);
    i->ledger = state_ledger(home->state, s->name);
    i->docket = docket_new(store_order, i->ledger);
    i->wakeup = xcheck(event_new(home->loop, -1, 0, wake_waiters, i));
    i->ring = ring_new(&(struct ring_setup){
        .max_entries = (size_t)s->ring_entries,
        .max_bytes = (uint64_t)s->ring_entries * (uint64_t)s->ring_unit,
        .moved = move_cursor,
        .ready = nudge,
        .arg = i,
    });
    struct ledger_facts facts = ledger_read(i->ledger);
    take_over(i, &facts);
    follow_subscribers(i);
    struct batch_rules rules = { .unit = s->item_size ? 0 : (uint64_t)s->ring_unit,
                                 .ddl_alone =
                                     s->ddl_isolation || (s->kafka && s->kafka->partition_hash),
                                 .max_outstanding = (size_t)s->max_batches };
    struct batch_ids ids = ledger_take_batch_ids(i->ledger);
    i->stored_limit = ids.stored_limit;
    i->batches = batches_new(i->ring, &rules, ids.next);
    if (!i->standby)
        reserve_ids(i);
    struct error err; /* the reader reports it */
    i->filter = resolve_filter(i, facts.filter, &err);
    if (facts.filter && !i->standby)
        log_filter(i, facts.filter);
    ledger_facts_free(&facts);
    if (home->outlet && !i->standby)
        i->outlet = home->outlet->open(i);
    if (!s->lazy)
        instance_start(i);
    return i;
}

struct instance *instance_new(const struct instance_home *home, struct instance_plan plan)
{
    return create(home, plan, xcalloc(1, sizeof(size_t)));
}

struct instance *instance_successor(struct instance *retired)
{
    return create(&retired->home, retired->plan, retired->plan_users);
}

void instance_start(struct instance *i)
{
    if (i->reader || i->standby)
        return;
    struct ledger_facts facts = ledger_read(i->ledger);
    if (facts.paused)
        log_warning(i->plan.settings->name, "paused by an operator; canalctl resume goes on");
    struct reader_setup setup = { .settings = i->plan.settings,
                                  .takeover = i->takeover,
                                  .ring = i->ring,
                                  .spool_dir = i->home.state_dir,
                                  .state = i->home.state,
                                  .ledger = i->ledger,
                                  .docket = i->docket,
                                  .changed = nudge,
                                  .arg = i };
    i->notes.started_ms = clock_wall_ms();
    i->reader = reader_start(&setup, facts.paused);
    ledger_facts_free(&facts);
}

void instance_drain(struct instance *i, int64_t deadline_ms)
{
    if (i->outlet)
        i->home.outlet->drain(i->outlet, deadline_ms);
}

void instance_retire(struct instance *i)
{
    if (i->outlet)
        i->home.outlet->close(i->outlet);
    batches_rollback(i->batches, 0);
    if (i->reader)
        reader_quit(i->reader);
    note_stored_ids(i);
    if (!i->standby)
        ledger_return_batch_ids(i->ledger, (struct batch_ids){ batches_next_id(i->batches),
                                                               i->stored_limit, i->asked_limit });
    i->deposed = true;
    instance_nudge(i);
}

bool instance_ended(struct instance *i)
{
    return i->holds == 0 && (!i->reader || reader_ended(i->reader)) &&
           (!i->outlet || i->home.outlet->ended(i->outlet));
}

void instance_hold(struct instance *i)
{
    i->holds++;
}

void instance_release(struct instance *i)
{
    i->holds--;
}

void instance_free(struct instance *i)
{
    if (i->outlet)
        i->home.outlet->free(i->outlet);
    reader_free(i->reader);
    wake_waiters(-1, 0, i);
    while (!LIST_EMPTY(&i->notes.visitors))
        visitor_leave(LIST_FIRST(&i->notes.visitors));
    free(i->notes.survey.failure);
    event_free(i->wakeup);
    batches_free(i->batches);
    ring_free(i->ring);
    docket_free(i->docket);
    if (--*i->plan_users == 0) {
        config_free_instance(i->plan.settings);
        takeover_free(i->plan.takeover);
        free(i->plan_users);
    }
    takeover_free(i->takeover);
    free(i->filter);
    free(i);
}

bool instance_settled(struct instance *i)
{
    struct error err;
    if (i->standby || state_failing(i->home.state, &err))
        return true;
    return (!i->reader || reader_settled(i->reader)) && has_id(i) &&
           state_has_stored(i->home.state, i->subscription_ticket);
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
    struct ledger_facts facts = ledger_read(i->ledger);
    if (facts.subscribers > 0 && facts.cursor && i->filter)
        log_warning(i->plan.settings->name,
                    "the filter \"%.200s\" is replaced at the cursor \"%s\"; to get later changes "
                    "under it, subscribe with it and go back there with canalctl seek",
                    i->filter, facts.cursor);
    ledger_facts_free(&facts);
    ledger_unsubscribe_all(i->ledger);
}

bool instance_subscribe(struct instance *i, int16_t client, const char *filter, struct error *err)
{
    if (i->seat && strlen(filter) > SEAT_FILTER_BYTES)
        return error_set(err, "a filter of more than %d bytes does not fit into ZooKeeper",
                         SEAT_FILTER_BYTES);
    filter = filter[0] ? filter : NULL;
    char *in_force = resolve_filter(i, filter, err);
    if (!in_force)
        return false;
    bool changed = !i->filter || strcmp(in_force, i->filter) != 0;
    if (changed)
        end_subscriptions(i);
    free(i->filter);
    i->filter = in_force;
    bool stored = ledger_set_filter(i->ledger, filter);
    if (stored)
        log_filter(i, filter);
    if (changed && i->reader) {
        batches_rollback(i->batches, 0);
        reader_restart(i->reader, NULL);
    }
    if (ledger_set_subscribed(i->ledger, client, true) || stored)
        i->subscription_ticket = state_ticket(i->home.state);
    follow_subscribers(i);
    instance_start(i);
    return true;
}

void instance_unsubscribe(struct instance *i, int16_t client)
{
    ledger_set_subscribed(i->ledger, client, false);
    follow_subscribers(i);
}

bool instance_subscribed(struct instance *i, int16_t client)
{
    return ledger_subscribed(i->ledger, client);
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
    for (struct waiter *w = LIST_FIRST(&i->waiters); w; w = LIST_NEXT(w, link))
        w->displaced |= id == 0;
    if (!LIST_EMPTY(&i->waiters))
        instance_nudge(i);
}

void instance_abandon(struct instance *i, const void *owner)
{
    batches_abandon(i->batches, owner);
    if (!LIST_EMPTY(&i->waiters))
        instance_nudge(i);
}

void instance_seek(struct instance *i, const char *cursor)
{
    batches_rollback(i->batches, 0);
    if (i->reader)
        reader_restart(i->reader, cursor);
    else
        ledger_reset(i->ledger, i->source, cursor);
    i->subscription_ticket = state_ticket(i->home.state);
}

void instance_pause(struct instance *i, bool paused)
{
    ledger_set_paused(i->ledger, paused);
    if (i->reader)
        reader_pause(i->reader, paused);
    instance_nudge(i);
}

const struct instance_settings *instance_settings(const struct instance *i)
{
    return i->plan.settings;
}

const struct seat *instance_seat(const struct instance *i)
{
    return i->seat;
}

bool instance_standby(const struct instance *i)
{
    return i->standby;
}

const char *instance_filter(const struct instance *i)
{
    return i->filter ? i->filter : "";
}

struct state *instance_state(const struct instance *i)
{
    return i->home.state;
}

struct ledger *instance_ledger(const struct instance *i)
{
    return i->ledger;
}

struct ring *instance_ring(const struct instance *i)
{
    return i->ring;
}

struct batches *instance_batches(const struct instance *i)
{
    return i->batches;
}

struct notes *instance_notes(struct instance *i)
{
    return &i->notes;
}

bool instance_outlet_status(const struct instance *i, struct outlet_status *out)
{
    if (i->outlet)
        i->home.outlet->status(i->outlet, out);
    return i->outlet != NULL;
}

struct reader *instance_reader(const struct instance *i)
{
    return i->reader;
}
