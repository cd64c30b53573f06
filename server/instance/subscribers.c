#include "instance/subscribers.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    ACTIVE_MS = 60 * 1000
};

struct subscriber *subscribers_get(struct subscribers *all, struct subscriber **own,
                                   const struct instance *i, const char *peer)
{
    while (*own && (*own)->instance_state != instance_stored_state(i))
        own = &(*own)->next;
    if (!*own) {
        *own = xcalloc(1, sizeof **own);
        **own = (struct subscriber){ .peer = peer, .instance_state = instance_stored_state(i) };
        LIST_INSERT_HEAD(all, *own, link);
    }
    return *own;
}

void subscribers_free(struct subscriber *own)
{
    for (struct subscriber *next; own; own = next) {
        next = own->next;
        LIST_REMOVE(own, link);
        free(own);
    }
}

static bool takes_beside(const struct subscriber *other, const struct subscriber *s)
{
    return other != s && other->instance_state == s->instance_state &&
           other->state == SUBSCRIBER_TAKING;
}

/* A client may work on a batch for long. If its host has gone, TCP's probes end the connection. */
static bool is_active(const struct subscriber *s)
{
    return s->waiting || s->batch_id > 0 || clock_ms() - s->seen_ms < ACTIVE_MS;
}

const struct subscriber *subscribers_find_active(const struct subscribers *all,
                                                 const struct subscriber *s,
                                                 enum subscriber_match match)
{
    for (const struct subscriber *other = LIST_FIRST(all); other; other = LIST_NEXT(other, link)) {
        if (!takes_beside(other, s) || !is_active(other))
            continue;
        if (match == SUBSCRIBER_MATCH_ANY ||
            (other->client == s->client && (match == SUBSCRIBER_MATCH_SAME_ID || other->replaced)))
            return other;
    }
    return NULL;
}

void subscribers_shut_out_others(struct subscribers *all, const struct subscriber *s)
{
    for (struct subscriber *other = LIST_FIRST(all); other; other = LIST_NEXT(other, link)) {
        if (takes_beside(other, s))
            other->state = SUBSCRIBER_SHUT_OUT;
    }
}
