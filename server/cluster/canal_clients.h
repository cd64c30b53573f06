/* canal_clients.h: canal's own record of a destination: for each client id a node, with the children
 * `cursor` and `filter`. canald has one cursor and one filter, and gives every id the same. */
#pragma once

#include "cluster/zk.h"

struct client_nodes {
    int16_t id;
    struct zk_node cursor, filter;
};

/* The nodes as they were last read or written. */
struct clients {
    const struct zk_fence *fence;
    const char *path; /* the destination's */
    struct client_nodes *at;
    size_t count;
};

MUST_CHECK bool clients_read(struct clients *c, struct error *err);
void clients_clear(struct clients *c);
/* Appends, as int16_t, the ids of the clients that have subscribed. */
void clients_list_ids(const struct clients *c, struct buf *out);
/* The filter that was written last, or NULL. */
const char *clients_filter(struct clients *c);

/* What the nodes should say. */
struct clients_wish {
    struct span ids;    /* int16_t */
    const char *cursor; /* NULL leaves the cursors alone */
    const char *filter; /* or NULL */
};

/* Adds to b the steps that bring the nodes there, commits it, and removes other clients' nodes.
 * After a failure c must be read again. */
MUST_CHECK bool clients_commit(struct clients *c, const struct clients_wish *wish,
                               struct zk_batch *b, struct error *err);
