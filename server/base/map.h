/* map.h: a hash table from byte strings to pointers. A zeroed map is empty. One thread at a time.
 */
#pragma once

#include "protocol/buf.h"

struct map {
    struct map_node **buckets;
    size_t bucket_count, count;
};

void *map_get(const struct map *m, struct span key);
/* Copies key. value is not NULL. Returns the value that it replaced, or NULL. */
void *map_put(struct map *m, struct span key, void *value);
/* Returns the value that it removed, or NULL. */
void *map_remove(struct map *m, struct span key);
/* Leaves m empty. free_value may be NULL. */
void map_clear(struct map *m, void (*free_value)(void *));

struct map_walk {
    struct span key; /* followed by a zero byte */
    void *value;
    size_t bucket;
    struct map_node *next;
};

/* for (struct map_walk w = { 0 }; map_next(m, &w);) visits each pair once, in no useful order.
 * Meanwhile the current pair may be replaced or removed, and no other may change. */
bool map_next(const struct map *m, struct map_walk *w);

uint64_t map_hash(struct span bytes);

/* The key for a number. It lasts as long as *number does. */
static inline struct span map_number_key(const uint64_t *number)
{
    return (struct span){ (const uint8_t *)number, sizeof *number };
}
