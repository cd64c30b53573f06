#include "cluster/preflight.h"

#include <stdlib.h>

#include "base/clock.h"
#include "cluster/acl.h"
#include "cluster/canal_clients.h"
#include "cluster/canal_nodes.h"
#include "cluster/settings.h"
#include "protocol/alloc.h"

enum {
    SESSION_WAIT_MS = 5000,
    POLL_MS = 20,
};

static void ignore_change(void *arg, const char *path)
{
    (void)arg;
    (void)path;
}

static struct zk *new_client(const struct server_settings *settings, _Atomic int64_t *lease_ms)
{
    return zk_new(&(struct zk_setup){ .settings = settings,
                                      .access = acl_access,
                                      .lease_ms = lease_ms,
                                      .on_watch = ignore_change });
}

static bool await_session(struct zk *z, struct cancel *cancel, struct error *err)
{
    int64_t deadline_ms = clock_ms() + SESSION_WAIT_MS;
    enum zk_session_state session;
    while ((session = zk_poll(z, err)) != ZK_UP && err->transient && clock_ms() < deadline_ms &&
           cancel_sleep(cancel, POLL_MS))
        continue;
    return session == ZK_UP;
}

/* Lists, in a session of its own, the instance's node or, with above, those above it too. Sets
 * *used if the instance's has children. An error that is not transient is a refusal. */
static bool list_nodes(const struct server_settings *settings, const char *instance, bool above,
                       struct cancel *cancel, bool *used, struct error *err)
{
    _Atomic int64_t lease_ms;
    struct zk *z = new_client(settings, &lease_ms);
    struct buf children = { 0 };
    char *path = xasprintf(CANAL_NODES_DESTINATIONS "/%s", instance);
    bool good = await_session(z, cancel, err) &&
                (!above || zk_list(z, CANAL_NODES_DESTINATIONS, &children, err));
    children.size = 0;
    good = good && zk_list(z, path, &children, err);
    *used = children.size > 0;
    free(path);
    buf_free(&children);
    zk_free(z);
    return good;
}

/* The ACLs alone prove nothing, since a ZooKeeper with skipACL ignores them. */
static void report_privacy(const struct server_settings *settings, const char *instance,
                           struct cancel *cancel, const struct check_report *report)
{
    struct cluster_settings cluster = *settings->cluster;
    struct server_settings anonymous = { .zk_servers = settings->zk_servers, .cluster = &cluster };
    struct error err;
    bool used;
    cluster.zookeeper.user = NULL;
    if (list_nodes(&anonymous, instance, false, cancel, &used, &err))
        report->add(report->arg, CHECK_LEVEL_WARNING, "ACLs",
                    "the instance's nodes can still be read without the login",
                    "They are closed when a server with the login is elected, unless ZooKeeper "
                    "runs with skipACL.");
    else if (err.transient)
        report->add(report->arg, CHECK_LEVEL_WARNING, "ACLs", err.cause, err.remedy);
    else
        report->add(report->arg, CHECK_LEVEL_GOOD, "ACLs",
                    "a session without the login is refused the instance's nodes", "");
}

void cluster_preflight(const struct server_settings *settings, const char *instance,
                       struct cancel *cancel, const struct check_report *report)
{
    const struct zookeeper_settings *s = &settings->cluster->zookeeper;
    struct error err;
    bool used;
    if (!list_nodes(settings, instance, true, cancel, &used, &err)) {
        report->add(report->arg, CHECK_LEVEL_FAILED, "ZooKeeper", err.cause, err.remedy);
        return;
    }
    report->add(report->arg, CHECK_LEVEL_GOOD, "ZooKeeper",
                s->tls ? "answers by TLS; its certificate and name are verified"
                       : "answers, without TLS",
                "");
    if (!s->user)
        report->add(report->arg, CHECK_LEVEL_WARNING, "ACLs",
                    "whoever reaches ZooKeeper can read table definitions and move the cursor",
                    "Set canald.zookeeper.user and a password: see canald-cluster(7).");
    else if (used)
        report_privacy(settings, instance, cancel, report);
}

bool cluster_read_cursor(const struct server_settings *settings, const char *instance,
                         struct cancel *cancel, struct canal_cursor **out, struct error *err)
{
    _Atomic int64_t lease_ms;
    struct zk_fence fence = { .zk = new_client(settings, &lease_ms) };
    char *path = xasprintf(CANAL_NODES_DESTINATIONS "/%s", instance);
    struct canal_clients clients = { .fence = &fence, .path = path };
    bool good = await_session(fence.zk, cancel, err) && canal_clients_read(&clients, err);
    *out = NULL;
    for (size_t i = 0; good && i < clients.count; i++) {
        struct span cursor = buf_span(&clients.at[i].cursor.data);
        good = cursor.size == 0 || canal_cursor_add(out, cursor, "ZooKeeper", err);
    }
    canal_clients_clear(&clients);
    zk_free(fence.zk);
    free(path);
    return good;
}
