/* leadership.h: whether this server is an instance's leader, the one server of a cluster that runs
 * it. cluster/election.c keeps this up to date, and calls registry_renew when `active` changes.
 * Event loop only, but for lease_ms. */
#pragma once

#include <stdatomic.h>

#include "config/settings.h"
#include "source/canal_cursor.h"

enum {
    LEADERSHIP_ADDRESS_SIZE = 272,
    LEADERSHIP_FILTER_BYTES = 512 * 1024, /* the longest subscriber's filter that can be shared */
};

struct leadership {
    bool active;                     /* this server is the leader */
    const _Atomic int64_t *lease_ms; /* by clock_ms: until then no other server can have won */
    bool lapsed; /* set by whoever finds the lease run out; it ends the term, even if renewed */
    struct canal_cursor *canal_cursor; /* canal's cursor as the cluster had it, or NULL */
    /* While active: when the instance's ZooKeeper node was created. It identifies the cluster. */
    int64_t created_ms;
    char leader_address[LEADERSHIP_ADDRESS_SIZE]; /* empty if no leader is known */
    struct error error;                           /* its cause is empty if there is none */
};

struct election_ops {
    /* Makes this server a candidate for the instance. The result lives as long as the registry. */
    struct leadership *(*enter)(struct election_ops *ops, const struct instance_settings *settings);
    /* The instance has been retired for good. */
    void (*leave)(struct election_ops *ops, const char *name);
};
