#include "cluster/cluster.h"

#include <stdlib.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "cluster/acl.h"
#include "cluster/address.h"
#include "cluster/election.h"
#include "protocol/alloc.h"

enum {
    CLOSE_MS = 5000,
    ENROL_RETRY_MS = 1000,
};

struct cluster {
    struct election_ops election_ops; /* first, so that a pointer to it leads back here */
    struct cluster_env env;
    struct registry *registry;
    struct event *lapse;
    _Atomic int64_t lease_ms;
    pthread_t thread;
    bool threaded;

    /* Under the office's lock. Posts are only ever added, at the front. */
    pthread_cond_t wake;
    struct election *elections;
    struct map by_name;
    struct error outage; /* its cause is empty while ZooKeeper answers */
    uint64_t write_seq;  /* of the state's last write */
    bool called, watch_fired, closing, ended;

    /* The thread's. */
    uint64_t confirmed;
    bool connected, enrolled;
    bool unlisted;   /* enrolling has been refused, and that has been logged */
    bool must_close; /* the nodes that belong to no election, by acl_close_rest */
};

static void lock(struct cluster *c)
{
    pthread_mutex_lock(&c->env.lock);
}

static void unlock(struct cluster *c, bool call_thread)
{
    c->called |= call_thread;
    if (call_thread)
        pthread_cond_broadcast(&c->wake);
    pthread_mutex_unlock(&c->env.lock);
}

/* On the library's thread. */
static void on_stir(void *arg, const char *path)
{
    static const char prefix[] = CANAL_NODES_DESTINATIONS "/";
    struct cluster *c = arg;
    lock(c);
    if (path && strncmp(path, prefix, strlen(prefix)) == 0) {
        const char *name = path + strlen(prefix);
        struct election *p =
            map_get(&c->by_name, (struct span){ (const uint8_t *)name, strcspn(name, "/") });
        if (p)
            p->watch_fired = true;
    } else {
        c->watch_fired = true;
    }
    for (struct election *p = c->elections; p && !path; p = p->next)
        p->watch_fired = true;
    unlock(c, true);
}

/* On the state's thread. */
static void on_written(void *arg, const struct state_row *rows, size_t count, uint64_t write_seq)
{
    struct cluster *c = arg;
    lock(c);
    for (size_t n = 0; n < count; n++) {
        struct election *p = map_get(&c->by_name, span_of(rows[n].name));
        if (p && write_seq >= p->first_write_seq)
            state_buffer_add(&p->arrived, &rows[n]);
    }
    c->write_seq = write_seq;
    unlock(c, true);
}

static void note_link(struct cluster *c, enum zk_session_state link, const struct error *err)
{
    static const struct error none;
    const struct error *outage = link == ZK_UP ? &none : err;
    if (link == ZK_CONNECTING)
        return;
    lock(c);
    bool changed = strcmp(c->outage.cause, outage->cause) != 0;
    c->outage = *outage;
    unlock(c, false);
    if (changed)
        event_active(c->env.news, 0, 0);
    if (link == ZK_UP && !c->connected)
        log_info(NULL, "connected to ZooKeeper at %s%s, as %s", c->env.settings->zk_servers,
                 c->env.settings->zookeeper.tls ? " by verified TLS" : "", c->env.address);
    else if (changed && link != ZK_UP)
        log_failure(LOG_LEVEL_WARNING, NULL, "will keep trying", err);
    c->connected = link == ZK_UP;
}

static void enrol(struct cluster *c, struct election_pass *pass)
{
    struct error err;
    c->enrolled = election_register_server(&c->env, CANAL_NODES_SERVERS, true, &err);
    bool refused = !c->enrolled && !err.transient;
    if (refused && !c->unlisted)
        log_failure(LOG_LEVEL_WARNING, NULL, "this server is not listed", &err);
    c->unlisted = refused;
    if (!c->enrolled && clock_ms() + ENROL_RETRY_MS < pass->due_ms)
        pass->due_ms = clock_ms() + ENROL_RETRY_MS;
}

static void close_rest(struct cluster *c)
{
    struct error err;
    bool closed = acl_close_rest(c->env.zk, &err);
    c->must_close = !closed && err.transient;
    if (!closed && !err.transient)
        log_failure(LOG_LEVEL_WARNING, NULL, "not all nodes are closed to others", &err);
}

/* A new session brings a new lease, so the old one is ended only when nothing relies on that. */
static struct election_pass take_turn(struct cluster *c)
{
    struct error err;
    lock(c);
    struct election_pass pass = { .closing = c->closing, .write_seq = c->write_seq };
    struct election *elections = c->elections;
    c->enrolled &= !c->watch_fired;
    c->called = c->watch_fired = false;
    unlock(c, false);

    enum zk_session_state link = zk_poll(c->env.zk, &err);
    note_link(c, link, &err);
    pass.connected = link == ZK_UP;
    pass.awaited = pass.write_seq > c->confirmed;
    pass.due_ms = zk_due_ms(c->env.zk);
    if (pass.connected && !c->enrolled && !pass.closing)
        enrol(c, &pass);
    for (struct election *p = elections; p; p = p->next) {
        if (link == ZK_LOST) {
            election_resign(p, &err);
            p->owns_running = false;
        }
        election_step(p, &pass);
    }
    if (pass.awaited && !pass.unsent)
        state_confirm(c->env.state, c->confirmed = pass.write_seq);
    c->must_close |= pass.term_begun;
    if (pass.connected && c->must_close)
        close_rest(c);
    if (link == ZK_LOST && !pass.engaged) {
        zk_end(c->env.zk);
        pass.due_ms = 0;
    }
    return pass;
}

static void *take_turns(void *arg)
{
    struct cluster *c = arg;
    struct election_pass pass;
    while (!(pass = take_turn(c)).closing) {
        lock(c);
        while (!c->called && clock_cond_wait(&c->wake, &c->env.lock, pass.due_ms))
            continue;
        unlock(c, false);
    }
    if (pass.unsent)
        log_warning(NULL, "the last cursors did not reach ZooKeeper, so some changes will repeat");
    zk_end(c->env.zk);
    lock(c);
    c->ended = true;
    unlock(c, true);
    return NULL;
}

/* The instance has been retired, so the next write of the state has its last word. */
static void begin_leaving(struct cluster *c, struct election *p)
{
    uint64_t write_seq = state_request_write(c->env.state);
    lock(c);
    if (p->phase != ELECTION_FOLLOWER) {
        p->phase = ELECTION_LEAVING;
        p->last_write_seq = write_seq;
    }
    p->watch_fired = true;
    unlock(c, true);
}

static void follow(struct cluster *c, struct election *p, bool leased)
{
    leased &= !p->leadership.lapsed;
    p->leadership.lapsed = false;
    lock(c);
    bool in_office = p->phase == ELECTION_WON || p->phase == ELECTION_ACTIVE;
    bool active = in_office && leased && p->wanted;
    bool leaving = (in_office && !active) || p->phase == ELECTION_RESIGNED;
    if (active && p->phase == ELECTION_WON) {
        canal_cursor_free(p->leadership.canal_cursor);
        p->leadership.canal_cursor = p->canal_cursor;
        p->canal_cursor = NULL;
        p->leadership.created_ms = p->created_ms;
        p->phase = ELECTION_ACTIVE;
    }
    memcpy(p->leadership.holder, p->holder, sizeof p->holder);
    if (!active && strcmp(p->holder, c->env.address) == 0)
        p->leadership.holder[0] = '\0';
    p->leadership.error = c->outage.cause[0] ? c->outage : p->error;
    unlock(c, false);
    if (in_office && !leased)
        log_warning(p->name, "no longer active: ZooKeeper has not confirmed the session in time, "
                             "so another server may take over");
    if (active != p->leadership.active) {
        p->leadership.active = active;
        registry_renew(c->registry, p->name);
    }
    if (leaving)
        begin_leaving(c, p);
}

/* Runs when the thread has news, and when the lease would run out. */
static void on_news(evutil_socket_t fd, short what, void *arg)
{
    struct cluster *c = arg;
    (void)fd;
    (void)what;
    int64_t left_ms = c->lease_ms - clock_ms();
    for (struct election *p = c->elections; p; p = p->next)
        follow(c, p, left_ms > 0);
    if (left_ms > 0)
        event_add(c->lapse,
                  &(struct timeval){ .tv_sec = left_ms / 1000, .tv_usec = left_ms % 1000 * 1000 });
}

static struct leadership *enter(struct election_ops *election_ops,
                                const struct instance_settings *settings)
{
    struct cluster *c = (struct cluster *)election_ops;
    lock(c);
    struct election *p = map_get(&c->by_name, span_of(settings->name));
    if (!p) {
        p = election_new(&c->env, settings);
        p->leadership.lease_ms = &c->lease_ms;
        p->leadership.error = c->outage;
        p->next = c->elections;
        c->elections = p;
        map_put(&c->by_name, span_of(p->name), p);
    }
    p->origin = canal_nodes_origin(settings);
    p->wanted = p->watch_fired = true;
    unlock(c, true);
    return &p->leadership;
}

static void leave(struct election_ops *election_ops, const char *name)
{
    struct cluster *c = (struct cluster *)election_ops;
    lock(c);
    struct election *p = map_get(&c->by_name, span_of(name));
    p->wanted = false;
    unlock(c, false);
    p->leadership.active = false;
    begin_leaving(c, p);
}

struct cluster *cluster_new(const struct server_settings *settings,
                            struct instance_env *instance_env, struct error *err)
{
    struct cluster *c = xcalloc(1, sizeof *c);
    if (!address_choose(settings, c->env.address, err)) {
        free(c);
        return NULL;
    }
    c->election_ops = (struct election_ops){ enter, leave };
    c->env.settings = settings;
    c->env.state = instance_env->state;
    c->env.news = xcheck(event_new(instance_env->loop, -1, 0, on_news, c));
    c->lapse = xcheck(evtimer_new(instance_env->loop, on_news, c));
    c->env.zk = zk_new(&(struct zk_setup){ .settings = settings,
                                           .access = acl_access,
                                           .lease_ms = &c->lease_ms,
                                           .on_watch = on_stir,
                                           .arg = c });
    c->env.liveness = liveness_new();
    pthread_mutex_init(&c->env.lock, NULL);
    clock_cond_init(&c->wake);
    state_share(instance_env->state, on_written, c);
    instance_env->election_ops = &c->election_ops;
    return c;
}

bool cluster_start(struct cluster *c, struct registry *registry, struct error *err)
{
    c->registry = registry;
    int failure = pthread_create(&c->thread, NULL, take_turns, c);
    c->threaded = failure == 0;
    return c->threaded || error_set(err, "cannot start a thread: %s", strerror(failure));
}

bool cluster_close(struct cluster *c)
{
    if (!c || !c->threaded)
        return true;
    int64_t deadline_ms = clock_ms() + CLOSE_MS;
    lock(c);
    c->closing = c->called = true;
    pthread_cond_broadcast(&c->wake);
    while (!c->ended && clock_cond_wait(&c->wake, &c->env.lock, deadline_ms))
        continue;
    bool ended = c->ended;
    unlock(c, false);
    if (ended)
        pthread_join(c->thread, NULL);
    else
        log_warning(NULL, "ZooKeeper does not answer, so some changes may repeat");
    return ended;
}

void cluster_free(struct cluster *c)
{
    if (!c)
        return;
    zk_free(c->env.zk);
    liveness_free(c->env.liveness);
    for (struct election *p = c->elections, *next; p; p = next) {
        next = p->next;
        election_free(p);
    }
    map_clear(&c->by_name, NULL);
    event_free(c->env.news);
    event_free(c->lapse);
    pthread_cond_destroy(&c->wake);
    pthread_mutex_destroy(&c->env.lock);
    free(c);
}
