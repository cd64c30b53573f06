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
    enum election_phase phase;
    bool wanted, watch_fired;
    uint64_t last_write_seq;
    struct canal_nodes_origin origin;
};

struct election *election_new(struct cluster_env *env, const struct instance_settings *settings)
{
    struct election *p = xcalloc(1, sizeof *p);
    p->env = env;
    p->name = xstrdup(settings->name);
    p->meta_path = xstrdup(settings->meta_path);
    p->zk_state = zk_state_new(env->zk, p->name);
    p->first_write_seq = UINT64_MAX;
    return p;
}

void election_free(struct election *p)
{
    zk_state_free(p->zk_state);
    state_buffer_free(&p->arrived);
    state_buffer_free(&p->unsent);
    canal_cursor_free(p->canal_cursor);
    canal_cursor_free(p->leadership.canal_cursor);
    free(p->name);
    free(p->meta_path);
    free(p);
}

static void lock(struct election *p)
{
    pthread_mutex_lock(&p->env->lock);
}

static void unlock(struct election *p, bool news)
{
    pthread_mutex_unlock(&p->env->lock);
    if (news)
        event_active(p->env->news, 0, 0);
}

/* Transient errors are the link's, which is reported once for all, or pass with the next look. */
static void set_trouble(struct election *p, const char *what, const struct error *err)
{
    static const struct error none;
    lock(p);
    bool changed = strcmp(p->error.cause, (err ? err : &none)->cause) != 0;
    if (changed)
        p->error = err ? *err : none;
    unlock(p, changed);
    if (changed && err && !err->transient)
        log_failure(LOG_LEVEL_ERROR, p->name, what, err);
}

static bool set_holder(struct election *p, const char *address)
{
    lock(p);
    bool changed = strcmp(p->holder, address) != 0;
    snprintf(p->holder, sizeof p->holder, "%s", address);
    unlock(p, changed);
    return changed;
}

static void resign(struct election *p, const struct error *why)
{
    lock(p);
    bool serving = p->phase == ELECTION_WON || p->phase == ELECTION_ACTIVE;
    if (serving)
        p->phase = ELECTION_RESIGNED;
    unlock(p, serving);
    if (serving)
        log_failure(LOG_LEVEL_WARNING, p->name, "no longer active", why);
}

void election_resign(struct election *p, const struct error *why)
{
    p->holding = false;
    resign(p, why);
}

bool election_register_server(const struct cluster_env *o, const char *parent, bool wanted,
                              struct error *err)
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

static void see_holder(struct election *p, const struct zk_node *running,
                       const struct orders *orders)
{
    char address[LEADERSHIP_ADDRESS_SIZE];
    struct error why;
    bool stays = canal_nodes_read_running(buf_span(&running->data), address);
    p->vacant = false;
    p->was_mine = strcmp(address, p->env->address) == 0;
    p->follows |= !p->was_mine;
    if (running->mine && !stays && p->holding) {
        /* Twice the delay, so that another server gets there first if there is one. */
        p->campaign_ms = clock_ms() + 2 * p->env->settings->standby_delay_ms;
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
static void see_vacancy(struct election *p)
{
    int64_t delay_ms = p->seen && !p->was_mine ? p->env->settings->standby_delay_ms : 0;
    if (!p->vacant && p->campaign_ms < clock_ms() + delay_ms)
        p->campaign_ms = clock_ms() + delay_ms;
    p->vacant = true;
    set_holder(p, "");
}

static bool give_up_node(struct election *p, struct zk_node *running, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, running->version, span_of(NULL), "%s",
           zk_state_running_path(p->zk_state));
    running->exists = running->mine = false;
    return zk_commit(p->env->zk, &b, err);
}

static bool check_first_start(struct election *p, struct error *err)
{
    struct zk_node node = { 0 };
    const char *path = zk_state_first_start_path(p->zk_state);
    bool good = zk_read(p->env->zk, path, &node, err) &&
                validate_cluster_first_start(state_get_instance(p->env->state, p->name),
                                             p->meta_path, &node, path, err);
    buf_free(&node.data);
    return good;
}

static bool look(struct election *p, const struct orders *orders, struct error *err)
{
    struct zk_node running = { 0 };
    char *members = xasprintf("%s/cluster", zk_state_path(p->zk_state));
    bool good =
        (!orders->wanted || acl_make_destination(p->env->zk, zk_state_path(p->zk_state), err)) &&
        election_register_server(p->env, members, orders->wanted, err) &&
        zk_watch(p->env->zk, zk_state_running_path(p->zk_state), &running, err);
    if (good && running.mine && orders->phase == ELECTION_FOLLOWER)
        good = give_up_node(p, &running, err);
    if (good && p->holding && !running.mine) {
        error_set(err, "its node in ZooKeeper has been removed");
        election_resign(p, err);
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
        good = zk_state_term_of(p->zk_state, p->holder, &p->rival_term, err);
    if (good && orders->wanted && orders->phase == ELECTION_FOLLOWER)
        good = check_first_start(p, err);
    if (good && running.exists && orders->phase == ELECTION_FOLLOWER)
        set_trouble(p, NULL, NULL);
    free(members);
    buf_free(&running.data);
    return good;
}

/* Writes of the state that are under way have the ledger as it was. They must not arrive after the
 * first one of the term, and that one must not be missed: so the ticket is taken under the lock. */
static void take_office(struct election *p, struct zk_state_contents *found)
{
    struct state_row stored = state_buffer_view(&found->stored);
    p->holding = p->owns_running = p->was_mine = true;
    p->vacant = p->written = false;
    lock(p);
    p->first_write_seq =
        instance_state_replace(state_get_instance(p->env->state, p->name), &stored);
    canal_cursor_free(p->canal_cursor);
    p->canal_cursor = found->canal_cursor;
    found->canal_cursor = NULL;
    p->created_ms = found->created_ms;
    p->phase = ELECTION_WON;
    p->watch_fired = true;
    p->error.cause[0] = '\0';
    snprintf(p->holder, sizeof p->holder, "%s", p->env->address);
    unlock(p, true);
}

/* All is read first, so that the clients are sent here only when they can be served. */
static bool campaign(struct election *p, const struct orders *orders, struct error *err)
{
    struct zk_state_contents found = { 0 };
    const char *origin = NULL;
    bool won = !state_failing(p->env->state, err) &&
               zk_state_read(p->zk_state, &orders->origin, &found, err) &&
               (origin = choose_start_state(state_get_instance(p->env->state, p->name),
                                            p->meta_path, &found, p->follows, err)) &&
               zk_state_claim(p->zk_state, p->env->address, found.first_start, err);
    if (won) {
        log_info(p->name, "elected as the active server, at %s, %s", p->env->address, origin);
        take_office(p, &found);
    }
    zk_state_contents_free(&found);
    return won;
}

static void need_turn(struct election_pass *pass, int64_t at_ms)
{
    if (at_ms < pass->due_ms)
        pass->due_ms = at_ms;
}

/* A server that is alive after all makes its nodes again, and is then left alone. */
static bool watch_rival(struct election *p, struct election_pass *pass, struct error *err)
{
    if (p->rival_term == 0 || p->rival_session == p->dead_session)
        return true;
    need_turn(pass, clock_ms() + LIVENESS_INTERVAL_MS);
    if (!liveness_is_dead(p->env->liveness, p->holder, p->rival_session))
        return true;
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), CANAL_NODES_DESTINATIONS "/%s/cluster/%s", p->name,
           p->holder);
    if ((!zk_commit(p->env->zk, &b, err) && !err->transient) ||
        !zk_state_end_term(p->zk_state, p->rival_term, err))
        return false;
    p->dead_session = p->rival_session;
    log_warning(p->name, "the active server %s has closed its port, so its term is over",
                p->holder);
    return true;
}

static void stand(struct election *p, const struct orders *orders, struct election_pass *pass)
{
    struct error err;
    p->must_read |= orders->watch_fired;
    bool due = clock_ms() >= p->retry_ms, good = true;
    if (due && p->must_read)
        good = look(p, orders, &err);
    if (due && good && orders->wanted)
        good = watch_rival(p, pass, &err);
    bool candidate = p->vacant && orders->wanted && orders->phase == ELECTION_FOLLOWER;
    if (due && good && candidate && clock_ms() >= p->campaign_ms)
        good = campaign(p, orders, &err);
    if (!good && !err.transient)
        set_trouble(p, "cannot be elected", &err);
    /* If `running` may not be deleted, only the session's end lets another server take over. */
    if (!good && !err.transient && p->owns_running && orders->phase == ELECTION_FOLLOWER)
        zk_abandon(p->env->zk, &err);
    if (!good)
        p->retry_ms = clock_ms() + (err.transient ? RETRY_MS : REFUSED_RETRY_MS);
    if (due)
        p->must_read = !good || (candidate && !p->vacant);
    if (p->must_read || candidate)
        need_turn(pass,
                  p->must_read || p->retry_ms > p->campaign_ms ? p->retry_ms : p->campaign_ms);
}

static void send_ledger(struct election *p, const struct orders *orders, struct election_pass *pass)
{
    struct error err;
    bool urgent = pass->awaited || pass->closing || orders->phase == ELECTION_LEAVING;
    if (clock_ms() < p->write_ms && (!urgent || p->write_failed) && !pass->closing) {
        need_turn(pass, p->write_ms);
        return;
    }
    p->write_failed = !zk_state_write(p->zk_state, &orders->origin, &p->unsent, &err);
    set_trouble(p, "cannot store the cursor", p->write_failed ? &err : NULL);
    p->write_ms = clock_ms() + (p->write_failed ? RETRY_MS : p->env->settings->flush_ms);
    if (!p->write_failed) {
        state_buffer_clear_changes(&p->unsent);
        pass->term_begun |= !p->written;
        p->written = true;
        return;
    }
    need_turn(pass, p->write_ms);
    if (!err.transient) {
        p->campaign_ms = clock_ms() + REFUSED_RETRY_MS;
        election_resign(p, &err);
    }
}

/* What could not be sent is still in the state file, and counts if this server is the next. */
static void step_down(struct election *p, struct election_pass *pass)
{
    lock(p);
    p->phase = ELECTION_FOLLOWER;
    p->first_write_seq = UINT64_MAX;
    state_buffer_free(&p->arrived);
    unlock(p, false);
    state_buffer_free(&p->unsent);
    p->holding = p->write_failed = false;
    p->must_read = true;
    need_turn(pass, 0);
}

static struct orders take_orders(struct election *p)
{
    lock(p);
    struct orders orders = { p->phase, p->wanted, p->watch_fired, p->last_write_seq, p->origin };
    p->watch_fired = false;
    if (p->arrived.filled) {
        struct state_row write = state_buffer_view(&p->arrived);
        state_buffer_add(&p->unsent, &write);
        state_buffer_clear_changes(&p->arrived);
    }
    unlock(p, false);
    return orders;
}

void election_step(struct election *p, struct election_pass *pass)
{
    struct orders orders = take_orders(p);
    struct error err;
    if (pass->connected && !pass->closing)
        stand(p, &orders, pass);
    else
        p->must_read = true;
    if (!pass->connected) {
        p->vacant = false;
        set_holder(p, orders.phase == ELECTION_ACTIVE ? p->env->address : "");
    }
    if (pass->connected && p->holding && p->unsent.filled)
        send_ledger(p, &orders, pass);
    if (orders.phase == ELECTION_LEAVING) {
        if (!pass->connected || !p->holding || pass->write_seq >= orders.last_write_seq ||
            state_failing(p->env->state, &err))
            step_down(p, pass);
        need_turn(pass, clock_ms() + RETRY_MS);
    }
    pass->unsent |= p->unsent.filled;
    pass->engaged |= orders.phase != ELECTION_FOLLOWER || p->holding;
}
