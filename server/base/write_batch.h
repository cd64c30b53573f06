/* write_batch.h: a list of changes to named records, as it is passed between threads in memory.
 *
 *     key size (4) | key | present (1) | value size (4) | value     ...repeated */
#pragma once

#include "base/input.h"

/* A value whose data is NULL drops the record. */
static inline void write_batch_add(struct buf *changes, struct span key, struct span value)
{
    buf_add_counted(changes, 4, key);
    buf_add_byte(changes, value.data != NULL);
    size_t size = value.data ? value.size : 0;
    buf_add_le(changes, 4, size);
    buf_add(changes, value.data, size);
}

/* Takes the next change. Returns false at the end. */
static inline bool write_batch_next(struct input *changes, struct span *key, struct span *value)
{
    uint64_t present;
    if (!input_counted(changes, 4, key) || !input_le(changes, 1, &present) ||
        !input_counted(changes, 4, value))
        return false;
    if (!present)
        *value = (struct span){ 0 };
    return true;
}
