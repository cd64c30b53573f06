/* state_buffer.h: a ledger on its way to ZooKeeper or from it, in memory of its own. */
#pragma once

#include "state/file.h"

/* A zeroed one is empty. */
struct state_buffer {
    bool filled; /* it has something that is yet to be delivered */
    char *source, *cursor, *filter;
    int64_t batch_limit;
    bool paused;
    struct buf clients; /* int16_t */
    bool forget;        /* changes are the whole history */
    struct buf changes;
};

/* Makes p what it is after that write. */
void state_buffer_add(struct state_buffer *p, const struct state_row *write);
/* Valid until p changes. */
struct state_row state_buffer_view(const struct state_buffer *p);
/* Drops the changes, and keeps the rest. */
void state_buffer_clear_changes(struct state_buffer *p);
void state_buffer_free(struct state_buffer *p);
