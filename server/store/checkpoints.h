/* checkpoints.h: a queue of the positions that wait for an acknowledgement. A zeroed one is empty.
 */
#pragma once

#include "protocol/buf.h"

struct checkpoints {
    struct buf records;
    size_t first, last; /* offsets in records */
};

/* The checkpoint is passed once the entries before seq are acknowledged. It replaces an earlier one
 * at the same seq that carries no changes, so filtered work takes no room. */
void checkpoints_add(struct checkpoints *c, uint64_t seq, struct span position,
                     struct span changes);
/* Removes the checkpoints up to seq, and calls moved for the last and for each that carries
 * changes. */
void checkpoints_advance(struct checkpoints *c, uint64_t seq,
                         void (*moved)(void *arg, struct span position, struct span changes),
                         void *arg);
/* Gives back the room that a longer queue has left. */
void checkpoints_trim(struct checkpoints *c);
void checkpoints_free(struct checkpoints *c);

static inline size_t checkpoints_size(const struct checkpoints *c)
{
    return c->records.size - c->first;
}
