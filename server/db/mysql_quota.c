#include "db/mysql_quota.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "protocol/alloc.h"

static const size_t limits[] = {
    [MYSQL_QUOTA_BRIEF] = 6, [MYSQL_QUOTA_IDLE] = 12, [MYSQL_QUOTA_LONG_READ] = 6
};

enum {
    /* How long one connection can keep others waiting. A server that does not answer must not put
     * off every instance's failover, nor one long search of the binlog every instance's start. */
    CONNECTING_MS = 1000,
    CONNECTED_MS = 30 * 1000,
    RECHECK_MS = 50,
};

struct mysql_quota_share {
    const struct endpoint *server;
    const struct instance_settings *instance;
    enum mysql_quota_use use;
    bool waiting;
    size_t silent_turns;     /* how many in a row have ended without an answer while it waited */
    int64_t counts_until_ms; /* for a brief one that has its turn */
    TAILQ_ENTRY(mysql_quota_share) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended;
static TAILQ_HEAD(, mysql_quota_share) shares = TAILQ_HEAD_INITIALIZER(shares);

static void make_condition(void)
{
    clock_cond_init(&turn_ended);
}

static bool same_server(const struct mysql_quota_share *a, const struct mysql_quota_share *b)
{
    return a->server->port == b->server->port && strcmp(a->server->host, b->server->host) == 0;
}

static bool may_connect(const struct mysql_quota_share *mine)
{
    int64_t now = clock_ms();
    size_t ahead = 0;
    bool earlier = true;
    const struct mysql_quota_share *other;
    TAILQ_FOREACH (other, &shares, link) {
        earlier &= other != mine;
        if (other->use != MYSQL_QUOTA_BRIEF || !same_server(other, mine))
            continue;
        if (other->instance == mine->instance && !other->waiting)
            return true;
        ahead += other->waiting ? earlier : other->counts_until_ms > now;
    }
    return ahead < limits[MYSQL_QUOTA_BRIEF];
}

static bool server_hangs(const struct mysql_quota_share *share)
{
    return share->silent_turns >= limits[MYSQL_QUOTA_BRIEF];
}

struct mysql_quota_share *mysql_quota_acquire(const struct mysql_conn_params *conn_params,
                                              struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_condition);
    struct mysql_quota_share *share = xmalloc(sizeof *share);
    *share = (struct mysql_quota_share){ .server = conn_params->endpoint,
                                         .instance = conn_params->settings,
                                         .waiting = true };
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&shares, share, link);
    bool admitted;
    while (!(admitted = !conn_params->cancel || may_connect(share)) && !server_hangs(share) &&
           !cancel_requested(conn_params->cancel))
        clock_cond_wait(&turn_ended, &lock, clock_ms() + RECHECK_MS);
    share->waiting = false;
    share->counts_until_ms = clock_ms() + CONNECTING_MS;
    pthread_mutex_unlock(&lock);
    if (admitted)
        return share;
    if (server_hangs(share))
        error_retry(err, "%s:%" PRId64 " leaves the queries of other instances unanswered",
                    conn_params->endpoint->host, conn_params->endpoint->port);
    else
        error_retry(err, "the wait for a connection to the source was interrupted");
    mysql_quota_release(share, false);
    return NULL;
}

void mysql_quota_connected(struct mysql_quota_share *share)
{
    pthread_mutex_lock(&lock);
    share->counts_until_ms = clock_ms() + CONNECTED_MS;
    pthread_mutex_unlock(&lock);
}

bool mysql_quota_change_use(struct mysql_quota_share *share, enum mysql_quota_use use)
{
    if (share->use == use)
        return true;
    size_t others = 0;
    const struct mysql_quota_share *other;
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

void mysql_quota_release(struct mysql_quota_share *share, bool silent)
{
    if (!share)
        return;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&shares, share, link);
    struct mysql_quota_share *other;
    TAILQ_FOREACH (other, &shares, link) {
        if (other->waiting && !server_hangs(other) && same_server(other, share))
            other->silent_turns = silent ? other->silent_turns + 1 : 0;
    }
    pthread_cond_broadcast(&turn_ended);
    pthread_mutex_unlock(&lock);
    free(share);
}
