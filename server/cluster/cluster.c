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
    struct seats seats; /* first, so that a pointer to it leads back here */
    struct post_office office;
    struct fleet *fleet;
    struct event *lapse;
    _Atomic int64_t lease_ms;
    pthread_t thread;
    bool threaded;

    /* Under the office's lock. Posts are only ever added, at the front. */
    pthread_cond_t wake;
    struct post *posts;
    struct map by_name;
    struct error outage; /* its cause is empty while ZooKeeper answers */
    uint64_t ticket;     /* of the state's last write */
    bool called, stirred, closing, ended;

    /* The thread's. */
    uint64_t confirmed;
    bool connected, enrolled;
    bool unlisted;   /* enrolling has been refused, and that has been logged */
    bool must_close; /* the nodes that belong to no election, by acl_close_rest */
};

static void lock(struct cluster *c)
{
    pthread_mutex_lock(&c->office.lock);
}

static void unlock(struct cluster *c, bool call_thread)
{
    c->called |= call_thread;
    if (call_thread)
        pthread_cond_broadcast(&c->wake);
    pthread_mutex_unlock(&c->office.lock);
}

/* On the library's thread. */
static void on_stir(void *arg, const char *path)
{
    static const char prefix[] = FORMS_DESTINATIONS "/";
    struct cluster *c = arg;
    lock(c);
    if (path && strncmp(path, prefix, strlen(prefix)) == 0) {
        const char *name = path + strlen(prefix);
        struct post *p =
            map_get(&c->by_name, (struct span){ (const uint8_t *)name, strcspn(name, "/") });
        if (p)
            p->stirred = true;
    } else {
        c->stirred = true;
    }
    for (struct post *p = c->posts; p && !path; p = p->next)
        p->stirred = true;
    unlock(c, true);
}

/* On the state's thread. */
static void on_written(void *arg, const struct stored_instance *rows, size_t count, uint64_t ticket)
{
    struct cluster *c = arg;
    lock(c);
    for (size_t n = 0; n < count; n++) {
        struct post *p = map_get(&c->by_name, span_of(rows[n].name));
        if (p && ticket >= p->first_ticket)
            parcel_add(&p->arrived, &rows[n]);
    }
    c->ticket = ticket;
    unlock(c, true);
}

static void note_link(struct cluster *c, enum zk_link link, const struct error *err)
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
        event_active(c->office.news, 0, 0);
    if (link == ZK_UP && !c->connected)
        log_info(NULL, "connected to ZooKeeper at %s%s, as %s", c->office.settings->zk_servers,
                 c->office.settings->zookeeper.tls ? " by verified TLS" : "", c->office.address);
    else if (changed && link != ZK_UP)
        log_failure(LOG_LEVEL_WARNING, NULL, "will keep trying", err);
    c->connected = link == ZK_UP;
}

static void enrol(struct cluster *c, struct round *round)
{
    struct error err;
    c->enrolled = post_enrol(&c->office, FORMS_SERVERS, true, &err);
    bool refused = !c->enrolled && !err.transient;
    if (refused && !c->unlisted)
        log_failure(LOG_LEVEL_WARNING, NULL, "this server is not listed", &err);
    c->unlisted = refused;
    if (!c->enrolled && clock_ms() + ENROL_RETRY_MS < round->due_ms)
        round->due_ms = clock_ms() + ENROL_RETRY_MS;
}

static void close_rest(struct cluster *c)
{
    struct error err;
    bool closed = acl_close_rest(c->office.zk, &err);
    c->must_close = !closed && err.transient;
    if (!closed && !err.transient)
        log_failure(LOG_LEVEL_WARNING, NULL, "not all nodes are closed to others", &err);
}

/* A new session brings a new lease, so the old one is ended only when nothing relies on that. */
static struct round take_turn(struct cluster *c)
{
    struct error err;
    lock(c);
    struct round round = { .closing = c->closing, .ticket = c->ticket };
    struct post *posts = c->posts;
    c->enrolled &= !c->stirred;
    c->called = c->stirred = false;
    unlock(c, false);

    enum zk_link link = zk_tend(c->office.zk, &err);
    note_link(c, link, &err);
    round.connected = link == ZK_UP;
    round.awaited = round.ticket > c->confirmed;
    round.due_ms = zk_due_ms(c->office.zk);
    if (round.connected && !c->enrolled && !round.closing)
        enrol(c, &round);
    for (struct post *p = posts; p; p = p->next) {
        if (link == ZK_LOST) {
            post_oust(p, &err);
            p->owns_running = false;
        }
        post_tend(p, &round);
    }
    if (round.awaited && !round.unsent)
        state_confirm(c->office.state, c->confirmed = round.ticket);
    c->must_close |= round.term_begun;
    if (round.connected && c->must_close)
        close_rest(c);
    if (link == ZK_LOST && !round.engaged) {
        zk_end(c->office.zk);
        round.due_ms = 0;
    }
    return round;
}

static void *take_turns(void *arg)
{
    struct cluster *c = arg;
    struct round round;
    while (!(round = take_turn(c)).closing) {
        lock(c);
        while (!c->called && clock_cond_wait(&c->wake, &c->office.lock, round.due_ms))
            continue;
        unlock(c, false);
    }
    if (round.unsent)
        log_warning(NULL, "the last cursors did not reach ZooKeeper, so some changes will repeat");
    zk_end(c->office.zk);
    lock(c);
    c->ended = true;
    unlock(c, true);
    return NULL;
}

/* The instance has been retired, so the next write of the state has its last word. */
static void begin_leaving(struct cluster *c, struct post *p)
{
    uint64_t ticket = state_ticket(c->office.state);
    lock(c);
    if (p->phase != POST_STANDBY) {
        p->phase = POST_LEAVING;
        p->last_ticket = ticket;
    }
    p->stirred = true;
    unlock(c, true);
}

static void follow(struct cluster *c, struct post *p, bool leased)
{
    leased &= !p->seat.lapsed;
    p->seat.lapsed = false;
    lock(c);
    bool in_office = p->phase == POST_WON || p->phase == POST_ACTIVE;
    bool active = in_office && leased && p->wanted;
    bool leaving = (in_office && !active) || p->phase == POST_OUSTED;
    if (active && p->phase == POST_WON) {
        takeover_free(p->seat.takeover);
        p->seat.takeover = p->takeover;
        p->takeover = NULL;
        p->seat.created_ms = p->created_ms;
        p->phase = POST_ACTIVE;
    }
    memcpy(p->seat.holder, p->holder, sizeof p->holder);
    if (!active && strcmp(p->holder, c->office.address) == 0)
        p->seat.holder[0] = '\0';
    p->seat.trouble = c->outage.cause[0] ? c->outage : p->trouble;
    unlock(c, false);
    if (in_office && !leased)
        log_warning(p->name, "no longer active: ZooKeeper has not confirmed the session in time, "
                             "so another server may take over");
    if (active != p->seat.active) {
        p->seat.active = active;
        fleet_renew(c->fleet, p->name);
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
    for (struct post *p = c->posts; p; p = p->next)
        follow(c, p, left_ms > 0);
    if (left_ms > 0)
        event_add(c->lapse,
                  &(struct timeval){ .tv_sec = left_ms / 1000, .tv_usec = left_ms % 1000 * 1000 });
}

static struct seat *enter(struct seats *seats, const struct instance_settings *settings)
{
    struct cluster *c = (struct cluster *)seats;
    lock(c);
    struct post *p = map_get(&c->by_name, span_of(settings->name));
    if (!p) {
        p = post_new(&c->office, settings);
        p->seat.lease_ms = &c->lease_ms;
        p->seat.trouble = c->outage;
        p->next = c->posts;
        c->posts = p;
        map_put(&c->by_name, span_of(p->name), p);
    }
    p->origin = forms_origin(settings);
    p->wanted = p->stirred = true;
    unlock(c, true);
    return &p->seat;
}

static void leave(struct seats *seats, const char *name)
{
    struct cluster *c = (struct cluster *)seats;
    lock(c);
    struct post *p = map_get(&c->by_name, span_of(name));
    p->wanted = false;
    unlock(c, false);
    p->seat.active = false;
    begin_leaving(c, p);
}

struct cluster *cluster_new(const struct server_settings *settings, struct instance_home *home,
                            struct error *err)
{
    struct cluster *c = xcalloc(1, sizeof *c);
    if (!address_choose(settings, c->office.address, err)) {
        free(c);
        return NULL;
    }
    c->seats = (struct seats){ enter, leave };
    c->office.settings = settings;
    c->office.state = home->state;
    c->office.news = xcheck(event_new(home->loop, -1, 0, on_news, c));
    c->lapse = xcheck(evtimer_new(home->loop, on_news, c));
    c->office.zk = zk_new(&(struct zk_setup){ .settings = settings,
                                              .access = acl_access,
                                              .lease_ms = &c->lease_ms,
                                              .stir = on_stir,
                                              .arg = c });
    c->office.sentry = sentry_new();
    pthread_mutex_init(&c->office.lock, NULL);
    clock_cond_init(&c->wake);
    state_share(home->state, on_written, c);
    home->seats = &c->seats;
    return c;
}

bool cluster_start(struct cluster *c, struct fleet *fleet, struct error *err)
{
    c->fleet = fleet;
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
    while (!c->ended && clock_cond_wait(&c->wake, &c->office.lock, deadline_ms))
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
    zk_free(c->office.zk);
    sentry_free(c->office.sentry);
    for (struct post *p = c->posts, *next; p; p = next) {
        next = p->next;
        post_free(p);
    }
    map_clear(&c->by_name, NULL);
    event_free(c->office.news);
    event_free(c->lapse);
    pthread_cond_destroy(&c->wake);
    pthread_mutex_destroy(&c->office.lock);
    free(c);
}
