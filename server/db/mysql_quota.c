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
    /* How long one connection can keep others waiting, before and after the server has accepted
     * it. A server that does not answer must not delay every instance's failover, nor one long
     * search of the binlog every instance's start. */
    CONNECTING_MS = 1000,
    CONNECTED_MS = 30 * 1000,
    POLL_MS = 50,
};

struct mysql_quota_slot {
    const struct endpoint *server;
    const struct instance_settings *instance;
    enum mysql_quota_use use;
    bool waiting;
    size_t timeouts_in_a_row; /* of other connections to the server, while this one waited */
    int64_t counts_until_ms;  /* for MYSQL_QUOTA_BRIEF: when it stops counting against the limit */
    TAILQ_ENTRY(mysql_quota_slot) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t slot_freed;
static TAILQ_HEAD(, mysql_quota_slot) slots = TAILQ_HEAD_INITIALIZER(slots);

static void init_condition(void)
{
    clock_cond_init(&slot_freed);
}

static bool same_server(const struct mysql_quota_slot *a, const struct mysql_quota_slot *b)
{
    return a->server->port == b->server->port && strcmp(a->server->host, b->server->host) == 0;
}

static bool may_connect(const struct mysql_quota_slot *mine)
{
    int64_t now = clock_ms();
    size_t ahead = 0;
    bool earlier = true;
    const struct mysql_quota_slot *other;
    TAILQ_FOREACH (other, &slots, link) {
        earlier &= other != mine;
        if (other->use != MYSQL_QUOTA_BRIEF || !same_server(other, mine))
            continue;
        if (other->instance == mine->instance && !other->waiting)
            return true;
        ahead += other->waiting ? earlier : other->counts_until_ms > now;
    }
    return ahead < limits[MYSQL_QUOTA_BRIEF];
}

static bool server_hangs(const struct mysql_quota_slot *slot)
{
    return slot->timeouts_in_a_row >= limits[MYSQL_QUOTA_BRIEF];
}

struct mysql_quota_slot *mysql_quota_acquire(const struct mysql_conn_params *conn_params,
                                             struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_condition);
    struct mysql_quota_slot *slot = xmalloc(sizeof *slot);
    *slot = (struct mysql_quota_slot){ .server = conn_params->endpoint,
                                       .instance = conn_params->settings,
                                       .waiting = true };
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&slots, slot, link);
    bool admitted;
    while (!(admitted = !conn_params->cancel || may_connect(slot)) && !server_hangs(slot) &&
           !cancel_requested(conn_params->cancel))
        clock_cond_wait(&slot_freed, &lock, clock_ms() + POLL_MS);
    slot->waiting = false;
    slot->counts_until_ms = clock_ms() + CONNECTING_MS;
    pthread_mutex_unlock(&lock);
    if (admitted)
        return slot;
    if (server_hangs(slot))
        error_retry(err, "%s:%" PRId64 " leaves the queries of other instances unanswered",
                    conn_params->endpoint->host, conn_params->endpoint->port);
    else
        error_retry(err, "the wait for a connection to the source was interrupted");
    mysql_quota_release(slot, false);
    return NULL;
}

void mysql_quota_connected(struct mysql_quota_slot *slot)
{
    pthread_mutex_lock(&lock);
    slot->counts_until_ms = clock_ms() + CONNECTED_MS;
    pthread_mutex_unlock(&lock);
}

bool mysql_quota_change_use(struct mysql_quota_slot *slot, enum mysql_quota_use use)
{
    if (slot->use == use)
        return true;
    size_t others = 0;
    const struct mysql_quota_slot *other;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (other, &slots, link)
        others += other->use == use && same_server(other, slot);
    bool allowed = others < limits[use];
    if (allowed) {
        slot->use = use;
        pthread_cond_broadcast(&slot_freed);
    }
    pthread_mutex_unlock(&lock);
    return allowed;
}

void mysql_quota_release(struct mysql_quota_slot *slot, bool silent)
{
    if (!slot)
        return;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&slots, slot, link);
    struct mysql_quota_slot *other;
    TAILQ_FOREACH (other, &slots, link) {
        if (other->waiting && !server_hangs(other) && same_server(other, slot))
            other->timeouts_in_a_row = silent ? other->timeouts_in_a_row + 1 : 0;
    }
    pthread_cond_broadcast(&slot_freed);
    pthread_mutex_unlock(&lock);
    free(slot);
}
