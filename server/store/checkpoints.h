/* checkpoints.h: a queue of the positions that wait for an acknowledgement. A zeroed one is empty.
 */
#pragma once

#include "protocol/buf.h"

struct checkpoints {
    struct buf records;
    size_t first, last; /* offsets in records */
};

/* The mark is passed once the entries before seq are acknowledged. It replaces an earlier one at
 * the same seq that carries no changes, so filtered work takes no room. */
void checkpoints_add(struct checkpoints *m, uint64_t seq, struct span position,
                     struct span changes);
/* Removes the marks up to seq, and calls moved for the last and for each that carries changes. */
void checkpoints_advance(struct checkpoints *m, uint64_t seq,
                         void (*moved)(void *arg, struct span position, struct span changes),
                         void *arg);
/* Gives back the room that a longer queue has left. */
void checkpoints_trim(struct checkpoints *m);
void checkpoints_free(struct checkpoints *m);

static inline size_t checkpoints_size(const struct checkpoints *m)
{
    return m->records.size - m->first;
}
