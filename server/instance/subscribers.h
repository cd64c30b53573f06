/* subscribers.h: the connections that take an instance's changes. Event loop only.
 *
 * A subscription belongs to a client id, and nearly every client has the id 1001. So only the
 * connections can tell two clients apart. An instance has one filter, and its cursor passes what
 * that filter drops: a second client's filter would lose the first one's changes for good. */
#pragma once

#include <sys/queue.h>

#include "instance/instance.h"

/* One connection's use of one instance. */
struct subscriber {
    const char *peer;
    const struct instance_state
        *instance_state; /* stands for the instance, and outlasts its reloads */
    int16_t client;
    enum {
        SUBSCRIBER_IDLE,    /* it has neither subscribed nor fetched, or has unsubscribed */
        SUBSCRIBER_TAKING,  /* under the filter in force */
        SUBSCRIBER_SHUT_OUT /* its filter was refused or replaced, so it has to subscribe again */
    } state;
    bool rollback_due; /* it asked for one while idle, beside an active subscriber */
    bool replaced;     /* its filter took the place of another client's with the same id */
    int64_t seen_ms;   /* by clock_ms: its last request, or the end of its last GET */
    bool waiting;      /* in a GET */
    int64_t batch_id;  /* the last that it was sent, until it acknowledges that or rolls back */

    LIST_ENTRY(subscriber) link;
    struct subscriber *next; /* of the same connection */
};

/* Those of all connections. A zeroed one is empty. */
LIST_HEAD(subscribers, subscriber);

/* own is a connection's list, which starts as NULL. Adds a subscriber if it has none for i. */
struct subscriber *subscribers_get(struct subscribers *all, struct subscriber **own,
                                   const struct instance *i, const char *peer);
void subscribers_free(struct subscriber *own);

enum subscriber_match {
    SUBSCRIBER_MATCH_ANY,
    SUBSCRIBER_MATCH_SAME_ID,
    SUBSCRIBER_MATCH_REPLACER, /* with the same id, and with `replaced` set */
};

/* Another subscriber of s's instance that is active, or NULL. */
const struct subscriber *subscribers_find_active(const struct subscribers *all,
                                                 const struct subscriber *s,
                                                 enum subscriber_match match);
/* For when s has replaced the filter: shuts out the instance's other subscribers. */
void subscribers_shut_out_others(struct subscribers *all, const struct subscriber *s);
