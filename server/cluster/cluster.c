#include "cluster/cluster.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/worker.h"
#include "cluster/acl.h"
#include "cluster/election.h"
#include "cluster/settings.h"
#include "protocol/alloc.h"

enum {
    CLOSE_MS = 5000,
    MAX_INTERFACES = 64,
    REGISTER_RETRY_MS = 1000,
};

struct cluster {
    struct election_ops election_ops; /* first, so that a pointer to it leads back here */
    struct cluster_env env;
    struct registry *registry;
    struct event *lease_timer;
    _Atomic int64_t lease_ms;
    struct worker *worker;

    /* Under env.lock. Elections are only ever added, at the front. */
    pthread_cond_t wake;
    struct election *elections;
    struct map by_name;
    struct error outage; /* its cause is empty while ZooKeeper answers */
    uint64_t write_seq;  /* of the state's last write */
    bool pass_due, watch_fired, closing;

    /* The cluster's thread only. */
    uint64_t confirmed;
    bool connected, registered;
    bool register_refused; /* registering has been refused, and that has been logged */
    bool must_restrict;    /* the nodes that belong to no election, by acl_close_rest */
};

static void lock(struct cluster *c)
{
    pthread_mutex_lock(&c->env.lock);
}

static void unlock(struct cluster *c, bool wake_thread)
{
    c->pass_due |= wake_thread;
    if (wake_thread)
        pthread_cond_broadcast(&c->wake);
    pthread_mutex_unlock(&c->env.lock);
}

/* On the library's thread. */
static void on_watch(void *arg, const char *path)
{
    static const char prefix[] = CANAL_NODES_DESTINATIONS "/";
    struct cluster *c = arg;
    lock(c);
    if (path && text_starts_with(path, prefix)) {
        const char *name = path + strlen(prefix);
        struct election *e =
            map_get(&c->by_name, (struct span){ (const uint8_t *)name, strcspn(name, "/") });
        if (e)
            e->watch_fired = true;
    } else {
        c->watch_fired = true;
    }
    for (struct election *e = c->elections; e && !path; e = e->next)
        e->watch_fired = true;
    unlock(c, true);
}

/* On the state's thread. */
static void on_written(void *arg, const struct state_row *rows, size_t count, uint64_t write_seq)
{
    struct cluster *c = arg;
    lock(c);
    for (size_t n = 0; n < count; n++) {
        struct election *e = map_get(&c->by_name, span_of(rows[n].name));
        if (e && write_seq >= e->first_write_seq)
            state_row_merge(&e->incoming, &rows[n]);
    }
    c->write_seq = write_seq;
    unlock(c, true);
}

static void note_session_state(struct cluster *c, enum zk_session_state session,
                               const struct error *err)
{
    static const struct error none;
    const struct error *outage = session == ZK_UP ? &none : err;
    if (session == ZK_CONNECTING)
        return;
    lock(c);
    bool changed = strcmp(c->outage.cause, outage->cause) != 0;
    c->outage = *outage;
    unlock(c, false);
    if (changed)
        event_active(c->env.changed_event, 0, 0);
    if (session == ZK_UP && !c->connected)
        log_info(NULL, "connected to ZooKeeper at %s%s, as %s", c->env.settings->zk_servers,
                 c->env.settings->cluster->zookeeper.tls ? " by verified TLS" : "", c->env.address);
    else if (changed && session != ZK_UP)
        log_failure(LOG_LEVEL_WARNING, NULL, "will keep trying", err);
    c->connected = session == ZK_UP;
}

static void register_server(struct cluster *c, struct election_pass *pass)
{
    struct error err;
    c->registered = election_register_server(&c->env, CANAL_NODES_SERVERS, true, &err);
    bool refused = !c->registered && !err.transient;
    if (refused && !c->register_refused)
        log_failure(LOG_LEVEL_WARNING, NULL, "this server is not listed", &err);
    c->register_refused = refused;
    if (!c->registered && clock_ms() + REGISTER_RETRY_MS < pass->due_ms)
        pass->due_ms = clock_ms() + REGISTER_RETRY_MS;
}

static void restrict_shared_nodes(struct cluster *c)
{
    struct error err;
    bool closed = acl_close_rest(c->env.zk, &err);
    c->must_restrict = !closed && err.transient;
    if (!closed && !err.transient)
        log_failure(LOG_LEVEL_WARNING, NULL, "not all nodes are closed to others", &err);
}

/* A new session brings a new lease, so the old one is ended only when nothing relies on that. */
static struct election_pass run_pass(struct cluster *c)
{
    struct error err;
    lock(c);
    struct election_pass pass = { .closing = c->closing, .write_seq = c->write_seq };
    struct election *elections = c->elections;
    c->registered &= !c->watch_fired;
    c->pass_due = c->watch_fired = false;
    unlock(c, false);

    enum zk_session_state session = zk_poll(c->env.zk, &err);
    note_session_state(c, session, &err);
    pass.connected = session == ZK_UP;
    pass.awaited = pass.write_seq > c->confirmed;
    pass.due_ms = zk_due_ms(c->env.zk);
    if (pass.connected && !c->registered && !pass.closing)
        register_server(c, &pass);
    for (struct election *e = elections; e; e = e->next) {
        if (session == ZK_LOST) {
            election_resign(e, &err);
            e->owns_running = false;
        }
        election_step(e, &pass);
    }
    if (pass.awaited && !pass.unsent)
        state_confirm(c->env.state, c->confirmed = pass.write_seq);
    c->must_restrict |= pass.term_begun;
    if (pass.connected && c->must_restrict)
        restrict_shared_nodes(c);
    if (session == ZK_LOST && !pass.not_passive) {
        zk_end(c->env.zk);
        pass.due_ms = 0;
    }
    return pass;
}

static void run_passes(void *arg, struct cancel *cancel)
{
    (void)cancel; /* closing is used instead, which is under the lock */
    struct cluster *c = arg;
    struct election_pass pass;
    while (!(pass = run_pass(c)).closing) {
        lock(c);
        while (!c->pass_due && clock_cond_wait(&c->wake, &c->env.lock, pass.due_ms))
            continue;
        unlock(c, false);
    }
    if (pass.unsent)
        log_warning(NULL, "the last cursors did not reach ZooKeeper, so some changes will repeat");
    zk_end(c->env.zk);
}

/* The instance has been retired, so the next write of the state has its last cursor. */
static void begin_leaving(struct cluster *c, struct election *e)
{
    uint64_t write_seq = state_request_write(c->env.state);
    lock(c);
    if (e->phase != ELECTION_PASSIVE) {
        e->phase = ELECTION_LEAVING;
        e->last_write_seq = write_seq;
    }
    e->watch_fired = true;
    unlock(c, true);
}

/* Whether e has no upstream, or one that is active on this server. */
static bool upstream_allows(const struct election *e)
{
    return !e->upstream || (e->upstream->leadership.active && !e->upstream->upstream);
}

static void update_leadership(struct cluster *c, struct election *e, bool leased)
{
    leased &= !e->leadership.lapsed;
    e->leadership.lapsed = false;
    lock(c);
    bool elected = election_is_won(e);
    /* The thread may have won both elections since the loop last looked at the upstream's. */
    bool early = e->phase == ELECTION_WON && e->upstream && e->upstream->phase == ELECTION_WON;
    bool active = elected && leased && e->configured && upstream_allows(e);
    bool leaving = (elected && !active && !early) || e->phase == ELECTION_RESIGNED;
    if (active && e->phase == ELECTION_WON) {
        canal_cursor_free(e->leadership.canal_cursor);
        e->leadership.canal_cursor = e->canal_cursor;
        e->canal_cursor = NULL;
        e->leadership.created_ms = e->created_ms;
        e->phase = ELECTION_ACTIVE;
    }
    memcpy(e->leadership.leader_address, e->leader_address, sizeof e->leader_address);
    if (!active && strcmp(e->leader_address, c->env.address) == 0)
        e->leadership.leader_address[0] = '\0';
    e->leadership.error = c->outage.cause[0] ? c->outage : e->error;
    unlock(c, false);
    if (elected && !leased)
        log_warning(e->name, "no longer active: ZooKeeper has not confirmed the session in time, "
                             "so another server may take over");
    else if (elected && leaving && !upstream_allows(e))
        log_info(e->name, "no longer active, as its upstream %s is not", e->upstream->name);
    if (active != e->leadership.active) {
        e->leadership.active = active;
        registry_renew(c->registry, e->name);
    }
    if (leaving)
        begin_leaving(c, e);
}

/* Runs when the cluster's thread has changed an election, and when the lease would run out. */
static void on_changed(evutil_socket_t fd, short what, void *arg)
{
    struct cluster *c = arg;
    (void)fd;
    (void)what;
    int64_t left_ms = c->lease_ms - clock_ms();
    for (struct election *e = c->elections; e; e = e->next) {
        if (!e->upstream)
            update_leadership(c, e, left_ms > 0);
    }
    for (struct election *e = c->elections; e; e = e->next) {
        if (e->upstream)
            update_leadership(c, e, left_ms > 0);
    }
    if (left_ms > 0)
        clock_set_timer(c->lease_timer, left_ms);
}

/* Adds the election if need be: a follower may be configured before its upstream. The caller holds
 * the lock. */
static struct election *election_of(struct cluster *c, const char *name)
{
    struct election *e = map_get(&c->by_name, span_of(name));
    if (e)
        return e;
    e = election_new(&c->env, name);
    e->leadership.lease_ms = &c->lease_ms;
    e->leadership.error = c->outage;
    e->next = c->elections;
    c->elections = e;
    map_put(&c->by_name, span_of(e->name), e);
    return e;
}

static struct leadership *enter(struct election_ops *election_ops,
                                const struct instance_settings *settings)
{
    struct cluster *c = (struct cluster *)election_ops;
    lock(c);
    struct election *e = election_of(c, settings->name);
    struct election *upstream = settings->upstream ? election_of(c, settings->upstream) : NULL;
    bool new_upstream = e->upstream != upstream;
    if (!e->meta_path)
        e->meta_path = xstrdup(settings->meta_path);
    e->upstream = upstream;
    e->origin = canal_nodes_origin(settings);
    e->configured = e->watch_fired = true;
    unlock(c, true);
    if (new_upstream) {
        /* If that ends its term, or the terms of its own followers, on_changed makes them leave. */
        e->leadership.active &= upstream_allows(e);
        event_active(c->env.changed_event, 0, 0);
    }
    return &e->leadership;
}

static void leave(struct election_ops *election_ops, const char *name)
{
    struct cluster *c = (struct cluster *)election_ops;
    lock(c);
    struct election *e = map_get(&c->by_name, span_of(name));
    e->configured = false;
    unlock(c, false);
    e->leadership.active = false;
    begin_leaving(c, e);
    event_active(c->env.changed_event, 0, 0); /* for its followers */
}

/* getifaddrs would need a netlink socket, which the service unit does not allow. */
static bool find_interface(char out[INET_ADDRSTRLEN])
{
    struct ifreq all[MAX_INTERFACES];
    struct ifconf list = { .ifc_len = sizeof all, .ifc_req = all };
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    size_t count = ioctl(fd, SIOCGIFCONF, &list) == 0 ? (size_t)list.ifc_len / sizeof *all : 0;
    bool found = false;
    for (size_t n = 0; n < count && !found; n++) {
        struct sockaddr_in address;
        memcpy(&address, &all[n].ifr_addr, sizeof address);
        found = ioctl(fd, SIOCGIFFLAGS, &all[n]) == 0 &&
                (all[n].ifr_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
                inet_ntop(AF_INET, &address.sin_addr, out, INET_ADDRSTRLEN);
    }
    close(fd);
    return found;
}

/* The HOST:PORT by which clients and the other servers know this one. */
static bool choose_address(const struct server_settings *s, char out[LEADERSHIP_ADDRESS_SIZE],
                           struct error *err)
{
    char found[INET_ADDRSTRLEN];
    const char *host = s->cluster->register_ip ? s->cluster->register_ip : s->ip;
    if (!host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        host = find_interface(found) ? found : NULL;
    if (!host) {
        error_set(err, "cannot find an address of this machine to publish in ZooKeeper");
        return error_hint(err, "Set canal.register.ip.");
    }
    snprintf(out, LEADERSHIP_ADDRESS_SIZE, "%.255s:%" PRId64, host, s->port);
    return true;
}

struct cluster *cluster_new(const struct server_settings *settings,
                            struct instance_env *instance_env, struct error *err)
{
    struct cluster *c = xcalloc(1, sizeof *c);
    if (!choose_address(settings, c->env.address, err)) {
        free(c);
        return NULL;
    }
    c->election_ops = (struct election_ops){ enter, leave };
    c->env.settings = settings;
    c->env.state = instance_env->state;
    c->env.changed_event = xcheck(event_new(instance_env->loop, -1, 0, on_changed, c));
    c->lease_timer = xcheck(evtimer_new(instance_env->loop, on_changed, c));
    c->env.zk = zk_new(&(struct zk_setup){ .settings = settings,
                                           .access = acl_access,
                                           .lease_ms = &c->lease_ms,
                                           .on_watch = on_watch,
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
    c->worker = worker_start(run_passes, c, NULL, err);
    return c->worker != NULL;
}

bool cluster_close(struct cluster *c)
{
    if (!c || !c->worker)
        return true;
    lock(c);
    c->closing = true;
    unlock(c, true);
    bool ended = worker_wait(c->worker, CLOSE_MS);
    if (ended)
        worker_end(c->worker);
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
    for (struct election *e = c->elections, *next; e; e = next) {
        next = e->next;
        election_free(e);
    }
    map_clear(&c->by_name, NULL);
    event_free(c->env.changed_event);
    event_free(c->lease_timer);
    pthread_cond_destroy(&c->wake);
    pthread_mutex_destroy(&c->env.lock);
    free(c);
}
