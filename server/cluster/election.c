#include "cluster/election.h"

#include <stdio.h>
#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "cluster/acl.h"
#include "cluster/start_state.h"
#include "protocol/alloc.h"

enum {
    RETRY_MS = 250,
    REFUSED_RETRY_MS = 2000,
};

/* What the loop has to say, copied for one turn. */
struct orders {
    enum post_phase phase;
    bool wanted, stirred;
    uint64_t last_ticket;
    struct forms_origin origin;
};

struct post *post_new(struct post_office *office, const struct instance_settings *settings)
{
    struct post *p = xcalloc(1, sizeof *p);
    p->office = office;
    p->name = xstrdup(settings->name);
    p->meta_path = xstrdup(settings->meta_path);
    p->vault = vault_new(office->zk, p->name);
    p->first_ticket = UINT64_MAX;
    return p;
}

void post_free(struct post *p)
{
    vault_free(p->vault);
    parcel_free(&p->arrived);
    parcel_free(&p->unsent);
    takeover_free(p->takeover);
    takeover_free(p->seat.takeover);
    free(p->name);
    free(p->meta_path);
    free(p);
}

static void lock(struct post *p)
{
    pthread_mutex_lock(&p->office->lock);
}

static void unlock(struct post *p, bool news)
{
    pthread_mutex_unlock(&p->office->lock);
    if (news)
        event_active(p->office->news, 0, 0);
}

/* Transient errors are the link's, which is reported once for all, or pass with the next look. */
static void set_trouble(struct post *p, const char *what, const struct error *err)
{
    static const struct error none;
    lock(p);
    bool changed = strcmp(p->trouble.cause, (err ? err : &none)->cause) != 0;
    if (changed)
        p->trouble = err ? *err : none;
    unlock(p, changed);
    if (changed && err && !err->transient)
        log_failure(LOG_LEVEL_ERROR, p->name, what, err);
}

static bool set_holder(struct post *p, const char *address)
{
    lock(p);
    bool changed = strcmp(p->holder, address) != 0;
    snprintf(p->holder, sizeof p->holder, "%s", address);
    unlock(p, changed);
    return changed;
}

static void resign(struct post *p, const struct error *why)
{
    lock(p);
    bool serving = p->phase == POST_WON || p->phase == POST_ACTIVE;
    if (serving)
        p->phase = POST_OUSTED;
    unlock(p, serving);
    if (serving)
        log_failure(LOG_LEVEL_WARNING, p->name, "no longer active", why);
}

void post_oust(struct post *p, const struct error *why)
{
    p->holding = false;
    resign(p, why);
}

bool post_enrol(const struct post_office *o, const char *parent, bool wanted, struct error *err)
{
    struct zk_node node = { 0 };
    struct zk_batch b = { 0 };
    char *path = xasprintf("%s/%s", parent, o->address);
    bool good = zk_watch(o->zk, path, &node, err);
    if (good && (wanted ? !node.exists : node.mine)) {
        good = !wanted || zk_make(o->zk, parent, err);
        if (good)
            zk_add(&b, wanted ? ZK_CREATE_EPHEMERAL : ZK_DELETE, ZK_ANY, span_of(""), "%s", path);
        good = good && zk_commit(o->zk, &b, err);
    }
    free(path);
    buf_free(&node.data);
    return good;
}

static void see_holder(struct post *p, const struct zk_node *running, const struct orders *orders)
{
    char address[SEAT_ADDRESS_SIZE];
    struct error why;
    bool stays = forms_read_running(buf_span(&running->data), address);
    p->vacant = false;
    p->was_mine = strcmp(address, p->office->address) == 0;
    p->follows |= !p->was_mine;
    if (running->mine && !stays && p->holding) {
        /* Twice the delay, so that another server gets there first if there is one. */
        p->campaign_ms = clock_ms() + 2 * p->office->settings->standby_delay_ms;
        error_set(&why, "its node in ZooKeeper has been given \"active\":false");
        resign(p, &why);
    }
    if (!set_holder(p, address) || running->mine || !orders->wanted)
        return;
    if (p->was_mine)
        log_warning(p->name,
                    "standing by until an earlier session with this address, %s, expires. If that "
                    "does not happen, two servers have the same canal.register.ip and canal.port",
                    address);
    else
        log_info(p->name, "standing by; the active server is %s", address);
}

/* As in canal, the last owner may try at once, so that a hiccup does not move the clients. */
static void see_vacancy(struct post *p)
{
    int64_t delay_ms = p->seen && !p->was_mine ? p->office->settings->standby_delay_ms : 0;
    if (!p->vacant && p->campaign_ms < clock_ms() + delay_ms)
        p->campaign_ms = clock_ms() + delay_ms;
    p->vacant = true;
    set_holder(p, "");
}

static bool give_up_node(struct post *p, struct zk_node *running, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, running->version, span_of(NULL), "%s", vault_running_path(p->vault));
    running->exists = running->mine = false;
    return zk_commit(p->office->zk, &b, err);
}

static bool check_first_start(struct post *p, struct error *err)
{
    struct zk_node node = { 0 };
    const char *path = vault_first_start_path(p->vault);
    bool good = zk_read(p->office->zk, path, &node, err) &&
                inherit_check_first_start(state_ledger(p->office->state, p->name), p->meta_path,
                                          &node, path, err);
    buf_free(&node.data);
    return good;
}

static bool look(struct post *p, const struct orders *orders, struct error *err)
{
    struct zk_node running = { 0 };
    char *members = xasprintf("%s/cluster", vault_path(p->vault));
    bool good =
        (!orders->wanted || acl_make_destination(p->office->zk, vault_path(p->vault), err)) &&
        post_enrol(p->office, members, orders->wanted, err) &&
        zk_watch(p->office->zk, vault_running_path(p->vault), &running, err);
    if (good && running.mine && orders->phase == POST_STANDBY)
        good = give_up_node(p, &running, err);
    if (good && p->holding && !running.mine) {
        error_set(err, "its node in ZooKeeper has been removed");
        post_oust(p, err);
    }
    if (good && running.exists)
        see_holder(p, &running, orders);
    else if (good)
        see_vacancy(p);
    p->seen |= good;
    p->owns_running &= !good || running.mine;
    p->rival_term = 0;
    p->rival_session = running.owner;
    if (good && running.exists && !p->was_mine)
        good = vault_term_of(p->vault, p->holder, &p->rival_term, err);
    if (good && orders->wanted && orders->phase == POST_STANDBY)
        good = check_first_start(p, err);
    if (good && running.exists && orders->phase == POST_STANDBY)
        set_trouble(p, NULL, NULL);
    free(members);
    buf_free(&running.data);
    return good;
}

/* Writes of the state that are under way have the ledger as it was. They must not arrive after the
 * first one of the term, and that one must not be missed: so the ticket is taken under the lock. */
static void take_office(struct post *p, struct vault_contents *found)
{
    struct stored_instance ledger = parcel_view(&found->ledger);
    p->holding = p->owns_running = p->was_mine = true;
    p->vacant = p->written = false;
    lock(p);
    p->first_ticket = ledger_replace(state_ledger(p->office->state, p->name), &ledger);
    takeover_free(p->takeover);
    p->takeover = found->takeover;
    found->takeover = NULL;
    p->created_ms = found->created_ms;
    p->phase = POST_WON;
    p->stirred = true;
    p->trouble.cause[0] = '\0';
    snprintf(p->holder, sizeof p->holder, "%s", p->office->address);
    unlock(p, true);
}

/* All is read first, so that the clients are sent here only when they can be served. */
static bool campaign(struct post *p, const struct orders *orders, struct error *err)
{
    struct vault_contents found = { 0 };
    const char *origin = NULL;
    bool won = !state_failing(p->office->state, err) &&
               vault_read(p->vault, &orders->origin, &found, err) &&
               (origin = inherit(state_ledger(p->office->state, p->name), p->meta_path, &found,
                                 p->follows, err)) &&
               vault_claim(p->vault, p->office->address, found.first_start, err);
    if (won) {
        log_info(p->name, "elected as the active server, at %s, %s", p->office->address, origin);
        take_office(p, &found);
    }
    vault_contents_free(&found);
    return won;
}

static void need_turn(struct round *round, int64_t at_ms)
{
    if (at_ms < round->due_ms)
        round->due_ms = at_ms;
}

/* A server that is alive after all makes its nodes again, and is then left alone. */
static bool watch_rival(struct post *p, struct round *round, struct error *err)
{
    if (p->rival_term == 0 || p->rival_session == p->buried_session)
        return true;
    need_turn(round, clock_ms() + SENTRY_MS);
    if (!sentry_finds_dead(p->office->sentry, p->holder, p->rival_session))
        return true;
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), FORMS_DESTINATIONS "/%s/cluster/%s", p->name,
           p->holder);
    if ((!zk_commit(p->office->zk, &b, err) && !err->transient) ||
        !vault_end_term(p->vault, p->rival_term, err))
        return false;
    p->buried_session = p->rival_session;
    log_warning(p->name, "the active server %s has closed its port, so its term is over",
                p->holder);
    return true;
}

static void stand(struct post *p, const struct orders *orders, struct round *round)
{
    struct error err;
    p->must_look |= orders->stirred;
    bool due = clock_ms() >= p->retry_ms, good = true;
    if (due && p->must_look)
        good = look(p, orders, &err);
    if (due && good && orders->wanted)
        good = watch_rival(p, round, &err);
    bool candidate = p->vacant && orders->wanted && orders->phase == POST_STANDBY;
    if (due && good && candidate && clock_ms() >= p->campaign_ms)
        good = campaign(p, orders, &err);
    if (!good && !err.transient)
        set_trouble(p, "cannot be elected", &err);
    /* If `running` may not be deleted, only the session's end lets another server take over. */
    if (!good && !err.transient && p->owns_running && orders->phase == POST_STANDBY)
        zk_abandon(p->office->zk, &err);
    if (!good)
        p->retry_ms = clock_ms() + (err.transient ? RETRY_MS : REFUSED_RETRY_MS);
    if (due)
        p->must_look = !good || (candidate && !p->vacant);
    if (p->must_look || candidate)
        need_turn(round,
                  p->must_look || p->retry_ms > p->campaign_ms ? p->retry_ms : p->campaign_ms);
}

static void send_ledger(struct post *p, const struct orders *orders, struct round *round)
{
    struct error err;
    bool urgent = round->awaited || round->closing || orders->phase == POST_LEAVING;
    if (clock_ms() < p->write_ms && (!urgent || p->write_failed) && !round->closing) {
        need_turn(round, p->write_ms);
        return;
    }
    p->write_failed = !vault_write(p->vault, &orders->origin, &p->unsent, &err);
    set_trouble(p, "cannot store the cursor", p->write_failed ? &err : NULL);
    p->write_ms = clock_ms() + (p->write_failed ? RETRY_MS : p->office->settings->flush_ms);
    if (!p->write_failed) {
        parcel_delivered(&p->unsent);
        round->term_begun |= !p->written;
        p->written = true;
        return;
    }
    need_turn(round, p->write_ms);
    if (!err.transient) {
        p->campaign_ms = clock_ms() + REFUSED_RETRY_MS;
        post_oust(p, &err);
    }
}

/* What could not be sent is still in the state file, and counts if this server is the next. */
static void step_down(struct post *p, struct round *round)
{
    lock(p);
    p->phase = POST_STANDBY;
    p->first_ticket = UINT64_MAX;
    parcel_free(&p->arrived);
    unlock(p, false);
    parcel_free(&p->unsent);
    p->holding = p->write_failed = false;
    p->must_look = true;
    need_turn(round, 0);
}

static struct orders take_orders(struct post *p)
{
    lock(p);
    struct orders orders = { p->phase, p->wanted, p->stirred, p->last_ticket, p->origin };
    p->stirred = false;
    if (p->arrived.filled) {
        struct stored_instance write = parcel_view(&p->arrived);
        parcel_add(&p->unsent, &write);
        parcel_delivered(&p->arrived);
    }
    unlock(p, false);
    return orders;
}

void post_tend(struct post *p, struct round *round)
{
    struct orders orders = take_orders(p);
    struct error err;
    if (round->connected && !round->closing)
        stand(p, &orders, round);
    else
        p->must_look = true;
    if (!round->connected) {
        p->vacant = false;
        set_holder(p, orders.phase == POST_ACTIVE ? p->office->address : "");
    }
    if (round->connected && p->holding && p->unsent.filled)
        send_ledger(p, &orders, round);
    if (orders.phase == POST_LEAVING) {
        if (!round->connected || !p->holding || round->ticket >= orders.last_ticket ||
            state_failing(p->office->state, &err))
            step_down(p, round);
        need_turn(round, clock_ms() + RETRY_MS);
    }
    round->unsent |= p->unsent.filled;
    round->engaged |= orders.phase != POST_STANDBY || p->holding;
}
