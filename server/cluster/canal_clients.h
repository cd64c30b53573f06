/* canal_clients.h: canal's own record of a destination: for each client id a node, with the
 * children `cursor` and `filter`. canald has one cursor and one filter, and gives every id the
 * same. */
#pragma once

#include "cluster/zk.h"

struct canal_client {
    int16_t id;
    struct zk_node cursor, filter;
};

/* The nodes as they were last read or written. */
struct canal_clients {
    const struct zk_fence *fence;
    const char *path; /* the destination's */
    struct canal_client *at;
    size_t count;
};

MUST_CHECK bool canal_clients_read(struct canal_clients *c, struct error *err);
void canal_clients_clear(struct canal_clients *c);
/* Appends, as int16_t, the ids of the clients that have subscribed. */
void canal_clients_list_ids(const struct canal_clients *c, struct buf *out);
/* The filter that was written last, or NULL. */
const char *canal_clients_filter(struct canal_clients *c);

/* What the nodes should say. */
struct canal_clients_update {
    struct span ids;    /* int16_t */
    const char *cursor; /* NULL leaves the cursors alone */
    const char *filter; /* or NULL */
};

/* Adds to b the steps that make the nodes match update, commits it, and removes other clients'
 * nodes. After a failure c must be read again. */
MUST_CHECK bool canal_clients_commit(struct canal_clients *c,
                                     const struct canal_clients_update *update, struct zk_batch *b,
                                     struct error *err);
