#include "db/mysql_quota.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "protocol/alloc.h"

static const size_t limits[] = { [QUOTA_BRIEF] = 6, [QUOTA_IDLE] = 12, [QUOTA_LONG_READ] = 6 };

enum {
    /* How long one connection can keep others waiting. A server that does not answer must not put
     * off every instance's failover, nor one long search of the log every instance's start. */
    CONNECTING_MS = 1000,
    CONNECTED_MS = 30 * 1000,
    RECHECK_MS = 50,
};

struct quota_share {
    const struct endpoint *server;
    const struct instance_settings *instance;
    enum quota_use use;
    bool waiting;
    size_t silent_turns;     /* how many in a row have ended without an answer while it waited */
    int64_t counts_until_ms; /* for a brief one that has its turn */
    TAILQ_ENTRY(quota_share) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended;
static TAILQ_HEAD(, quota_share) shares = TAILQ_HEAD_INITIALIZER(shares);

static void make_condition(void)
{
    clock_cond_init(&turn_ended);
}

static bool same_server(const struct quota_share *a, const struct quota_share *b)
{
    return a->server->port == b->server->port && strcmp(a->server->host, b->server->host) == 0;
}

static bool may_connect(const struct quota_share *mine)
{
    int64_t now = clock_ms();
    size_t ahead = 0;
    bool earlier = true;
    const struct quota_share *other;
    TAILQ_FOREACH (other, &shares, link) {
        earlier &= other != mine;
        if (other->use != QUOTA_BRIEF || !same_server(other, mine))
            continue;
        if (other->instance == mine->instance && !other->waiting)
            return true;
        ahead += other->waiting ? earlier : other->counts_until_ms > now;
    }
    return ahead < limits[QUOTA_BRIEF];
}

static bool server_hangs(const struct quota_share *share)
{
    return share->silent_turns >= limits[QUOTA_BRIEF];
}

struct quota_share *quota_take(const struct route *route, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_condition);
    struct quota_share *share = xmalloc(sizeof *share);
    *share = (struct quota_share){ .server = route->endpoint,
                                   .instance = route->settings,
                                   .waiting = true };
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&shares, share, link);
    bool admitted;
    while (!(admitted = !route->stop || may_connect(share)) && !server_hangs(share) &&
           !stop_requested(route->stop))
        clock_cond_wait(&turn_ended, &lock, clock_ms() + RECHECK_MS);
    share->waiting = false;
    share->counts_until_ms = clock_ms() + CONNECTING_MS;
    pthread_mutex_unlock(&lock);
    if (admitted)
        return share;
    if (server_hangs(share))
        error_retry(err, "%s:%" PRId64 " leaves the queries of other instances unanswered",
                    route->endpoint->host, route->endpoint->port);
    else
        error_retry(err, "the wait for a connection to the source was interrupted");
    quota_give_back(share, false);
    return NULL;
}

void quota_connected(struct quota_share *share)
{
    pthread_mutex_lock(&lock);
    share->counts_until_ms = clock_ms() + CONNECTED_MS;
    pthread_mutex_unlock(&lock);
}

bool quota_change_use(struct quota_share *share, enum quota_use use)
{
    if (share->use == use)
        return true;
    size_t others = 0;
    const struct quota_share *other;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (other, &shares, link)
        others += other->use == use && same_server(other, share);
    bool allowed = others < limits[use];
    if (allowed) {
        share->use = use;
        pthread_cond_broadcast(&turn_ended);
    }
    pthread_mutex_unlock(&lock);
    return allowed;
}

void quota_give_back(struct quota_share *share, bool silent)
{
    if (!share)
        return;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&shares, share, link);
    struct quota_share *other;
    TAILQ_FOREACH (other, &shares, link) {
        if (other->waiting && !server_hangs(other) && same_server(other, share))
            other->silent_turns = silent ? other->silent_turns + 1 : 0;
    }
    pthread_cond_broadcast(&turn_ended);
    pthread_mutex_unlock(&lock);
    free(share);
}
