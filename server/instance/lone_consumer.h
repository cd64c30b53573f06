/* lone_consumer.h: decides whether an instance without followers needs the shared reader. Event
 * loop only. */
#pragma once

#include "instance/instance.h"

/* Zeroed, it has observed nothing. */
struct lone_consumer {
    int64_t needed_until_ms;
    int64_t window_ms;   /* when the next two were sampled, or 0 */
    uint64_t blocked_ms; /* of the ring */
    struct buf read;     /* the reader's position */
};

void lone_consumer_clear(struct lone_consumer *l);
/* Call it several times a second, while i has a reader. */
bool lone_consumer_needs_shared_reader(struct lone_consumer *l, struct instance *i);
