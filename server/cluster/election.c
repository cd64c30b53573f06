#include "cluster/election.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/write_batch.h"
#include "cluster/acl.h"
#include "cluster/settings.h"
#include "protocol/alloc.h"

enum {
    RETRY_MS = 250,
    REFUSED_RETRY_MS = 2000,
};

/* The members of an election that other threads set, copied for one pass. */
struct election_inputs {
    enum election_phase phase;
    bool configured, watch_fired;
    bool has_upstream;
    bool eligible; /* it has no upstream, or this server is in the upstream's term */
    uint64_t last_write_seq;
    struct canal_nodes_origin origin;
};

struct election *election_new(struct cluster_env *env, const char *name)
{
    struct election *e = xcalloc(1, sizeof *e);
    e->env = env;
    e->name = xstrdup(name);
    e->zk_state = zk_state_new(env->zk, e->name);
    e->first_write_seq = UINT64_MAX;
    return e;
}

void election_free(struct election *e)
{
    zk_state_free(e->zk_state);
    state_row_free(&e->incoming);
    state_row_free(&e->unsent);
    canal_cursor_free(e->canal_cursor);
    canal_cursor_free(e->leadership.canal_cursor);
    free(e->name);
    free(e->meta_path);
    free(e);
}

static void lock(struct election *e)
{
    pthread_mutex_lock(&e->env->lock);
}

static void unlock(struct election *e, bool notify_loop)
{
    pthread_mutex_unlock(&e->env->lock);
    if (notify_loop)
        event_active(e->env->changed_event, 0, 0);
}

/* err is NULL to clear it. A transient error is not logged: it is either the session's, which is
 * logged once for all instances, or gone at the next read. */
static void set_error(struct election *e, const char *what, const struct error *err)
{
    static const struct error none;
    lock(e);
    bool changed = strcmp(e->error.cause, (err ? err : &none)->cause) != 0;
    if (changed)
        e->error = err ? *err : none;
    unlock(e, changed);
    if (changed && err && !err->transient)
        log_failure(LOG_LEVEL_ERROR, e->name, what, err);
}

/* Returns whether the address has changed. */
static bool set_holder(struct election *e, const char *address)
{
    lock(e);
    bool changed = strcmp(e->leader_address, address) != 0;
    snprintf(e->leader_address, sizeof e->leader_address, "%s", address);
    unlock(e, changed);
    return changed;
}

static void resign(struct election *e, const struct error *reason)
{
    lock(e);
    bool serving = election_is_won(e);
    if (serving)
        e->phase = ELECTION_RESIGNED;
    unlock(e, serving);
    if (serving)
        log_failure(LOG_LEVEL_WARNING, e->name, "no longer active", reason);
}

void election_resign(struct election *e, const struct error *reason)
{
    e->in_term = false;
    resign(e, reason);
}

bool election_register_server(const struct cluster_env *env, const char *parent, bool present,
                              struct error *err)
{
    struct zk_node node = { 0 };
    struct zk_batch b = { 0 };
    char *path = xasprintf("%s/%s", parent, env->address);
    bool good = zk_watch(env->zk, path, &node, err);
    if (good && (present ? !node.exists : node.mine)) {
        good = !present || zk_make(env->zk, parent, err);
        if (good)
            zk_add(&b, present ? ZK_CREATE_EPHEMERAL : ZK_DELETE, ZK_ANY, span_of(""), "%s", path);
        good = good && zk_commit(env->zk, &b, err);
    }
    free(path);
    buf_free(&node.data);
    return good;
}

static void on_running_node(struct election *e, const struct zk_node *running,
                            const struct election_inputs *inputs)
{
    char address[LEADERSHIP_ADDRESS_SIZE];
    struct error reason;
    bool stays = canal_nodes_read_running(buf_span(&running->data), address);
    e->vacant = false;
    e->was_mine = strcmp(address, e->env->address) == 0;
    e->other_was_active |= !e->was_mine;
    if (running->mine && !stays && e->in_term) {
        /* Twice the delay, so that another server gets there first if there is one. */
        e->campaign_ms = clock_ms() + 2 * e->env->settings->cluster->standby_delay_ms;
        error_set(&reason, "its node in ZooKeeper has been given \"active\":false");
        resign(e, &reason);
    }
    if (!set_holder(e, address) || running->mine || !inputs->configured)
        return;
    if (e->was_mine)
        log_warning(e->name,
                    "standing by until an earlier session with this address, %s, expires. If that "
                    "does not happen, two servers have the same canal.register.ip and canal.port",
                    address);
    else
        log_info(e->name, "standing by; the active server is %s", address);
}

/* As in canal, the last owner may try at once, so that a brief outage does not move the clients.
 * So may a follower, whose upstream's election has decided the server. */
static void on_no_running_node(struct election *e, const struct election_inputs *inputs)
{
    bool waits = e->seen && !e->was_mine && !inputs->has_upstream;
    int64_t delay_ms = waits ? e->env->settings->cluster->standby_delay_ms : 0;
    if (!e->vacant && e->campaign_ms < clock_ms() + delay_ms)
        e->campaign_ms = clock_ms() + delay_ms;
    e->vacant = true;
    set_holder(e, "");
}

static bool delete_running_node(struct election *e, struct zk_node *running, struct error *err)
{
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, running->version, span_of(NULL), "%s",
           zk_state_running_path(e->zk_state));
    running->exists = running->mine = false;
    return zk_commit(e->env->zk, &b, err);
}

/* The record that repeats the node `first-start`, in every state that descends from that start. */
#define FIRST_START "cluster/first-start"

static void swap(char **a, char **b)
{
    char *former = *a;
    *a = *b;
    *b = former;
}

/* After this process's own term, the state file also has what could no longer be sent. */
static bool use_local(struct instance_state *local, struct state_row *local_row,
                      struct zk_state_contents *found, struct error *err)
{
    struct state_row *row = &found->stored;
    swap(&row->source, &local_row->source);
    swap(&row->cursor, &local_row->cursor);
    if (found->kind == ZK_STATE_OWN || !row->filter)
        swap(&row->filter, &local_row->filter);
    row->paused = local_row->paused || (found->kind != ZK_STATE_OWN && row->paused);
    row->clients.size = 0;
    return instance_state_export(local, &row->clients, &row->pending.changes, err);
}

/* ZooKeeper has lost the cursor, or canal never kept it there. A first start would skip changes. */
static void refuse_first_start(struct error *err)
{
    error_set(err, "another server has been active, but its cursor is neither in ZooKeeper nor in "
                   "this state file");
    error_hint(err, "Start canald where the cursor is. To do without it, restart this one.");
}

static void note_first_start(struct zk_state_contents *found)
{
    found->first_start = xasprintf("%" PRId64, clock_wall_ms());
    write_batch_add(&found->stored.pending.changes, span_of(FIRST_START),
                    span_of(found->first_start));
}

/* Completes found->stored as the state of the new term, from ZooKeeper or from local, which it does
 * not change. Returns a phrase that says where that came from, or NULL. other_was_active says that
 * another server has been seen active. */
static const char *choose_start_state(struct instance_state *local, const char *meta_path,
                                      struct zk_state_contents *found, bool other_was_active,
                                      struct error *err)
{
    struct state_row local_row = instance_state_read(local);
    const char *origin = NULL;
    if (found->stored.batch_limit < local_row.batch_limit)
        found->stored.batch_limit = local_row.batch_limit;
    if (found->kind == ZK_STATE_CANALD)
        origin = "with the cursor in ZooKeeper";
    else if (found->kind == ZK_STATE_CANAL)
        origin = "with canal's cursor in ZooKeeper";
    else if (found->kind == ZK_STATE_OWN)
        origin = "with its own cursor, since no other server has been active";
    else if (local_row.cursor)
        origin = "with the state file's cursor, since ZooKeeper has none";
    else if (other_was_active && found->unused)
        refuse_first_start(err);
    else
        origin = "with no cursor in ZooKeeper or in the state file";
    bool good = origin && (found->kind == ZK_STATE_CANALD || found->kind == ZK_STATE_CANAL ||
                           use_local(local, &local_row, found, err));
    if (good && found->kind == ZK_STATE_EMPTY && !found->stored.cursor &&
        access(meta_path, F_OK) != 0)
        note_first_start(found);
    state_row_free(&local_row);
    return good ? origin : NULL;
}

static bool has_first_start(struct span records, struct span first_start)
{
    struct span key, value;
    bool found = false;
    for (struct input c = input_over(records); write_batch_next(&c, &key, &value);) {
        if (span_equal(key, span_of(FIRST_START)))
            found = span_equal(value, first_start);
    }
    return found;
}

/* Fails if the cluster began without a cursor while this server had one, in local or in canal's
 * meta.dat: the changes between the two were skipped. node is `first-start`, at path. */
static bool validate_first_start(struct instance_state *local, const char *meta_path,
                                 const struct zk_node *node, const char *path, struct error *err)
{
    if (!node->exists)
        return true;
    struct state_row local_row = instance_state_read(local);
    struct buf records = { 0 };
    bool good = instance_state_export_lasting(local, &records, err);
    if (good && (local_row.cursor || access(meta_path, F_OK) == 0) &&
        !has_first_start(buf_span(&records), buf_span(&node->data))) {
        error_set(err,
                  "the cluster began without this server's cursor, so the changes after it may "
                  "have been skipped: %s%s",
                  local_row.cursor ? "" : "see ", local_row.cursor ? local_row.cursor : meta_path);
        good = error_hint(err,
                          "To get them, go there with canalctl seek on the active server. Then, or "
                          "to do without them, delete %s in ZooKeeper.",
                          path);
    }
    buf_free(&records);
    state_row_free(&local_row);
    return good;
}

static bool read_first_start(struct election *e, struct error *err)
{
    struct zk_node node = { 0 };
    const char *path = zk_state_first_start_path(e->zk_state);
    bool good = zk_read(e->env->zk, path, &node, err) &&
                validate_first_start(state_get_instance(e->env->state, e->name), e->meta_path,
                                     &node, path, err);
    buf_free(&node.data);
    return good;
}

static bool read_nodes(struct election *e, const struct election_inputs *inputs, struct error *err)
{
    struct zk_node running = { 0 };
    char *members = xasprintf("%s/cluster", zk_state_path(e->zk_state));
    bool good = (!inputs->configured ||
                 acl_make_destination(e->env->zk, zk_state_path(e->zk_state), err)) &&
                election_register_server(e->env, members, inputs->configured, err) &&
                zk_watch(e->env->zk, zk_state_running_path(e->zk_state), &running, err);
    if (good && running.mine && inputs->phase == ELECTION_PASSIVE)
        good = delete_running_node(e, &running, err);
    if (good && e->in_term && !running.mine) {
        error_set(err, "its node in ZooKeeper has been removed");
        election_resign(e, err);
    }
    if (good && running.exists)
        on_running_node(e, &running, inputs);
    else if (good)
        on_no_running_node(e, inputs);
    e->seen |= good;
    e->owns_running &= !good || running.mine;
    e->leader_term = 0;
    e->leader_session = running.owner;
    if (good && running.exists && !e->was_mine)
        good = zk_state_term_of(e->zk_state, e->leader_address, &e->leader_term, err);
    if (good && inputs->configured && inputs->phase == ELECTION_PASSIVE)
        good = read_first_start(e, err);
    if (good && running.exists && inputs->phase == ELECTION_PASSIVE)
        set_error(e, NULL, NULL);
    free(members);
    buf_free(&running.data);
    return good;
}

/* Writes of the state that are under way have the former row. They must not be copied after the
 * term's first write, and that one must not be missed: so first_write_seq is set under the lock. */
static void begin_term(struct election *e, struct zk_state_contents *found)
{
    e->in_term = e->owns_running = e->was_mine = true;
    e->vacant = e->written = false;
    lock(e);
    e->first_write_seq =
        instance_state_replace(state_get_instance(e->env->state, e->name), &found->stored);
    canal_cursor_free(e->canal_cursor);
    e->canal_cursor = found->canal_cursor;
    found->canal_cursor = NULL;
    e->created_ms = found->created_ms;
    e->phase = ELECTION_WON;
    e->watch_fired = true;
    e->error.cause[0] = '\0';
    snprintf(e->leader_address, sizeof e->leader_address, "%s", e->env->address);
    unlock(e, true);
}

/* Returns whether the election was won. Everything is read first, so that the clients are sent here
 * only when they can be served. */
static bool campaign(struct election *e, const struct election_inputs *inputs, struct error *err)
{
    struct zk_state_contents found = { 0 };
    const char *origin = NULL;
    bool won = !state_failing(e->env->state, err) &&
               zk_state_read(e->zk_state, &inputs->origin, &found, err) &&
               (origin = choose_start_state(state_get_instance(e->env->state, e->name),
                                            e->meta_path, &found, e->other_was_active, err)) &&
               zk_state_claim(e->zk_state, e->env->address, found.first_start, err);
    if (won) {
        log_info(e->name, "elected as the active server, at %s, %s", e->env->address, origin);
        begin_term(e, &found);
    }
    zk_state_contents_free(&found);
    return won;
}

static void schedule_pass(struct election_pass *pass, int64_t at_ms)
{
    if (at_ms < pass->due_ms)
        pass->due_ms = at_ms;
}

/* Ends the term of a leader whose process has died. If it is alive after all, it makes its nodes
 * again, and is then left alone. */
static bool probe_leader(struct election *e, struct election_pass *pass, struct error *err)
{
    if (e->leader_term == 0 || e->leader_session == e->dead_session)
        return true;
    schedule_pass(pass, clock_ms() + LIVENESS_INTERVAL_MS);
    if (!liveness_is_dead(e->env->liveness, e->leader_address, e->leader_session))
        return true;
    struct zk_batch b = { 0 };
    zk_add(&b, ZK_DELETE, ZK_ANY, span_of(NULL), CANAL_NODES_DESTINATIONS "/%s/cluster/%s", e->name,
           e->leader_address);
    if ((!zk_commit(e->env->zk, &b, err) && !err->transient) ||
        !zk_state_end_term(e->zk_state, e->leader_term, err))
        return false;
    e->dead_session = e->leader_session;
    log_warning(e->name, "the active server %s has closed its port, so its term is over",
                e->leader_address);
    return true;
}

static void watch_or_campaign(struct election *e, const struct election_inputs *inputs,
                              struct election_pass *pass)
{
    struct error err;
    e->must_read |= inputs->watch_fired;
    bool due = clock_ms() >= e->retry_ms, good = true;
    if (due && e->must_read)
        good = read_nodes(e, inputs, &err);
    if (due && good && inputs->configured)
        good = probe_leader(e, pass, &err);
    bool candidate =
        e->vacant && inputs->configured && inputs->eligible && inputs->phase == ELECTION_PASSIVE;
    if (due && good && candidate && clock_ms() >= e->campaign_ms) {
        good = campaign(e, inputs, &err);
        if (good) /* for the followers that this pass has already stepped */
            schedule_pass(pass, 0);
    }
    if (!good && !err.transient)
        set_error(e, "cannot be elected", &err);
    /* If `running` may not be deleted, only the session's end lets another server take over. */
    if (!good && !err.transient && e->owns_running && inputs->phase == ELECTION_PASSIVE)
        zk_abandon(e->env->zk, &err);
    if (!good)
        e->retry_ms = clock_ms() + (err.transient ? RETRY_MS : REFUSED_RETRY_MS);
    if (due)
        e->must_read = !good || (candidate && !e->vacant);
    if (e->must_read || candidate)
        schedule_pass(pass,
                      e->must_read || e->retry_ms > e->campaign_ms ? e->retry_ms : e->campaign_ms);
}

static void send_state(struct election *e, const struct election_inputs *inputs,
                       struct election_pass *pass)
{
    struct error err;
    bool urgent = pass->awaited || pass->closing || inputs->phase == ELECTION_LEAVING;
    if (clock_ms() < e->write_ms && (!urgent || e->write_failed) && !pass->closing) {
        schedule_pass(pass, e->write_ms);
        return;
    }
    e->write_failed = !zk_state_write(e->zk_state, &inputs->origin, &e->unsent, &err);
    set_error(e, "cannot store the cursor", e->write_failed ? &err : NULL);
    e->write_ms = clock_ms() + (e->write_failed ? RETRY_MS : e->env->settings->cluster->flush_ms);
    if (!e->write_failed) {
        state_row_clear_pending(&e->unsent);
        pass->term_begun |= !e->written;
        e->written = true;
        return;
    }
    schedule_pass(pass, e->write_ms);
    if (!err.transient) {
        e->campaign_ms = clock_ms() + REFUSED_RETRY_MS;
        election_resign(e, &err);
    }
}

/* What could not be sent is still in the state file, and counts if this server is the next. */
static void step_down(struct election *e, struct election_pass *pass)
{
    lock(e);
    e->phase = ELECTION_PASSIVE;
    e->first_write_seq = UINT64_MAX;
    state_row_free(&e->incoming);
    unlock(e, false);
    state_row_free(&e->unsent);
    e->in_term = e->write_failed = false;
    e->must_read = true;
    schedule_pass(pass, 0);
}

static struct election_inputs copy_inputs(struct election *e)
{
    lock(e);
    struct election_inputs inputs = {
        .phase = e->phase,
        .configured = e->configured,
        .watch_fired = e->watch_fired,
        .has_upstream = e->upstream != NULL,
        .eligible = !e->upstream || (election_is_won(e->upstream) && !e->upstream->upstream),
        .last_write_seq = e->last_write_seq,
        .origin = e->origin,
    };
    e->watch_fired = false;
    if (e->incoming.pending.dirty) {
        state_row_merge(&e->unsent, &e->incoming);
        state_row_clear_pending(&e->incoming);
    }
    unlock(e, false);
    return inputs;
}

void election_step(struct election *e, struct election_pass *pass)
{
    struct election_inputs inputs = copy_inputs(e);
    struct error err;
    if (pass->connected && !pass->closing)
        watch_or_campaign(e, &inputs, pass);
    else
        e->must_read = true;
    if (!pass->connected) {
        e->vacant = false;
        set_holder(e, inputs.phase == ELECTION_ACTIVE ? e->env->address : "");
    }
    if (pass->connected && e->in_term && e->unsent.pending.dirty)
        send_state(e, &inputs, pass);
    if (inputs.phase == ELECTION_LEAVING) {
        if (!pass->connected || !e->in_term || pass->write_seq >= inputs.last_write_seq ||
            state_failing(e->env->state, &err))
            step_down(e, pass);
        schedule_pass(pass, clock_ms() + RETRY_MS);
    }
    pass->unsent |= e->unsent.pending.dirty;
    pass->not_passive |= inputs.phase != ELECTION_PASSIVE || e->in_term;
}
