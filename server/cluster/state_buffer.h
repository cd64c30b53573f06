/* state_buffer.h: a ledger on its way to ZooKeeper or from it, in memory of its own. */
#pragma once

#include "state/file.h"

/* A zeroed one is empty. */
struct parcel {
    bool filled; /* it has something that is yet to be delivered */
    char *source, *cursor, *filter;
    int64_t batch_limit;
    bool paused;
    struct buf clients; /* int16_t */
    bool forget;        /* changes are the whole history */
    struct buf changes;
};

/* Makes p what it is after that write. */
void parcel_add(struct parcel *p, const struct stored_instance *write);
/* Valid until p changes. */
struct stored_instance parcel_view(const struct parcel *p);
/* Drops the changes, and keeps the rest. */
void parcel_delivered(struct parcel *p);
void parcel_free(struct parcel *p);
