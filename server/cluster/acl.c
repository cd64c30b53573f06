#include "cluster/acl.h"

#include <stdlib.h>

#include "base/text.h"
#include "cluster/canal_nodes.h"
#include "protocol/alloc.h"

/* Under a destination. Every published client has the id 1001. */
#define CLIENT "/1001"
#define CURSOR CLIENT "/cursor"
#define FILTER CLIENT "/filter"
#define KEEP "/keep"

/* The rest of a path after its destination's, or "". */
static const char *below_destination(const char *path)
{
    static const char prefix[] = CANAL_NODES_DESTINATIONS "/";
    return text_starts_with(path, prefix) ? strchrnul(path + strlen(prefix), '/') : "";
}

enum zk_access acl_access(const char *path)
{
    const char *rest = below_destination(path);
    if (strcmp(rest, "/running") == 0 || strcmp(rest, "/cluster") == 0)
        return ZK_ANYONE_READS;
    return strcmp(rest, CLIENT) == 0 ? ZK_ANYONE_ADDS : ZK_PRIVATE;
}

static bool read_below(struct zk *z, const char *parent, const char *rest, struct zk_node *out,
                       struct error *err)
{
    char *path = xasprintf("%s%s", parent, rest);
    bool good = zk_read(z, path, out, err);
    free(path);
    return good;
}

static bool make_below(struct zk *z, const char *parent, const char *rest, struct error *err)
{
    char *path = xasprintf("%s%s", parent, rest);
    bool good = zk_make(z, path, err);
    free(path);
    return good;
}

/* In one transaction, or somebody else could be the first to create the cursor. */
static bool make_client_node(struct zk *z, const char *destination, struct error *err)
{
    static const char *const nodes[] = { CLIENT, CURSOR, CURSOR KEEP, FILTER, FILTER KEEP };
    struct zk_node client = { 0 };
    struct zk_batch b = { 0 };
    bool good = read_below(z, destination, CLIENT, &client, err);
    buf_free(&client.data);
    if (!good || client.exists)
        return good;
    if (!zk_make(z, destination, err))
        return false;
    for (size_t n = 0; n < sizeof nodes / sizeof *nodes; n++)
        zk_add(&b, ZK_CREATE, ZK_ANY, span_of(""), "%s%s", destination, nodes[n]);
    return zk_commit(z, &b, err);
}

bool acl_make_destination(struct zk *z, const char *destination, struct error *err)
{
    struct zk_node node = { 0 };
    if (!zk_has_login(z))
        return true;
    bool good = zk_read(z, destination, &node, err) &&
                (node.exists || make_client_node(z, destination, err));
    buf_free(&node.data);
    return good;
}

/* The children of D/cluster are empty, and are other sessions'. D/1001's are the clients'. */
static bool list_own_children(struct zk *z, const char *path, struct buf *paths, struct error *err)
{
    const char *rest = below_destination(path);
    if (strcmp(rest, CLIENT) == 0)
        buf_printf(paths, "%s/cursor%c%s/filter%c", path, '\0', path, '\0');
    else if (strcmp(rest, "/cluster") != 0)
        return zk_list(z, path, paths, err);
    return true;
}

/* A node is closed before its children are listed, so that none can be added unseen. */
static bool close_tree(struct zk *z, const char *destination, bool *changed, struct error *err)
{
    struct buf paths = { 0 };
    buf_printf(&paths, "%s%c", destination, '\0');
    bool good = make_client_node(z, destination, err) &&
                make_below(z, destination, CURSOR KEEP, err) &&
                make_below(z, destination, FILTER KEEP, err);
    for (size_t at = 0; good && at < paths.size;) {
        char *path = xstrdup((const char *)paths.data + at);
        at += strlen(path) + 1;
        good = zk_set_acl(z, path, changed, err) && list_own_children(z, path, &paths, err);
        free(path);
    }
    buf_free(&paths);
    return good;
}

/* A new ACL fires no watch. Writing `running` has each passive server find out now if it is denied
 * access. */
static bool wake_passive_servers(struct zk *z, const char *running, struct error *err)
{
    struct zk_node node = { 0 };
    struct zk_batch b = { 0 };
    bool good = zk_read(z, running, &node, err);
    if (good && node.mine) {
        zk_add(&b, ZK_SET, node.version, buf_span(&node.data), "%s", running);
        good = zk_commit(z, &b, err);
    }
    buf_free(&node.data);
    return good;
}

bool acl_close_destination(struct zk *z, const char *destination, struct error *err)
{
    if (!zk_has_login(z))
        return true;
    char *running = xasprintf("%s/running", destination);
    bool changed = false;
    bool good = zk_learn_ids(z, running, err) && close_tree(z, destination, &changed, err) &&
                (!changed || wake_passive_servers(z, running, err));
    free(running);
    return good;
}

/* A destination that refuses this login is closed already. */
static bool close_if_unused(struct zk *z, const char *destination, struct error *err)
{
    struct zk_node members = { 0 }, running = { 0 };
    bool changed = false;
    bool good =
        read_below(z, destination, "/cluster", &members, err) &&
        read_below(z, destination, "/running", &running, err) &&
        (members.children > 0 || running.exists || close_tree(z, destination, &changed, err));
    buf_free(&members.data);
    buf_free(&running.data);
    return good || !err->transient;
}

/* Alibaba's otter keeps its own nodes beside /otter/canal. */
bool acl_close_rest(struct zk *z, struct error *err)
{
    struct zk_node top = { 0 };
    struct buf paths = { 0 };
    bool changed = false;
    if (!zk_has_login(z))
        return true;
    bool good = zk_set_acl(z, CANAL_NODES_ROOT, &changed, err) &&
                zk_set_acl(z, CANAL_NODES_SERVERS, &changed, err) &&
                zk_set_acl(z, CANAL_NODES_DESTINATIONS, &changed, err) &&
                zk_list(z, CANAL_NODES_DESTINATIONS, &paths, err);
    for (size_t at = 0; good && at < paths.size; at += strlen((char *)paths.data + at) + 1)
        good = close_if_unused(z, (char *)paths.data + at, err);
    good = good && zk_read(z, CANAL_NODES_TOP, &top, err) &&
           (top.children > 1 || zk_set_acl(z, CANAL_NODES_TOP, &changed, err));
    buf_free(&top.data);
    buf_free(&paths);
    return good;
}
