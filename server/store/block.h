/* block.h: the memory in which encoded entries lie. Rings, the change log and sockets share a block
 * by counting references, so an entry is never copied on its way. Any thread. */
#pragma once

#include <stdatomic.h>

#include "protocol/buf.h"

enum {
    BLOCK_BYTES = 256 * 1024 - 64,
};

struct block {
    atomic_uint refs;   /* holds and pins */
    atomic_uint holds;  /* of rings and of the change log, whose memory is bounded by settings */
    struct block *next; /* while it is spare */
    size_t capacity;
    uint8_t data[];
};

/* The capacity of a block whose first item has that size. */
size_t block_capacity_for(size_t size);
/* Returns a block with one hold, or NULL if memory runs out. */
struct block *block_new(size_t capacity);
struct block *block_hold(struct block *b);
/* b may be NULL. */
void block_release(struct block *b);

/* A pin keeps a block for a socket that still sends from it. */
struct block *block_pin(struct block *b);
void block_unpin(struct block *b);
/* The memory that only pins keep: all of the block's, or 0. */
size_t block_orphan_bytes(const struct block *b);

/* Frees the spare blocks that have not been needed since the last call. */
void block_trim_spares(void);
