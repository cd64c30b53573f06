/* Blocks of the usual size are reused, since malloc would return them to the system and then fault
 * their pages in again. */
#include "store/block.h"

#include <pthread.h>
#include <stdlib.h>

#include "protocol/alloc.h"

enum {
    SLACK_BYTES = 4096,    /* after a large item, for the small ones that follow */
    ALONE_BYTES = 2 << 20, /* no small item is to keep so large a block in memory */
};

static struct {
    pthread_mutex_t lock;
    struct block *first;
    size_t count, fewest; /* the latter since block_trim_spares */
} spares = { .lock = PTHREAD_MUTEX_INITIALIZER };

size_t block_capacity_for(size_t size)
{
    if (size <= BLOCK_BYTES)
        return BLOCK_BYTES;
    return size < ALONE_BYTES ? size + SLACK_BYTES : size;
}

static struct block *take_spare(void)
{
    pthread_mutex_lock(&spares.lock);
    struct block *b = spares.first;
    if (b) {
        spares.first = b->next;
        spares.count--;
        spares.fewest = MIN(spares.fewest, spares.count);
    }
    pthread_mutex_unlock(&spares.lock);
    return b;
}

static void free_spares(size_t count)
{
    for (struct block *b; count > 0 && (b = take_spare()); count--)
        free(b);
}

struct block *block_new(size_t capacity)
{
    struct block *b = NULL;
    if (capacity == BLOCK_BYTES)
        b = take_spare();
    else
        free_spares(capacity / BLOCK_BYTES); /* so that the two kinds do not add up */
    if (!b && !(b = try_realloc(NULL, sizeof *b + capacity)))
        return NULL;
    b->capacity = capacity;
    atomic_init(&b->refs, 1);
    atomic_init(&b->holds, 1);
    return b;
}

struct block *block_hold(struct block *b)
{
    b->holds++;
    return block_pin(b);
}

void block_release(struct block *b)
{
    if (!b)
        return;
    b->holds--;
    block_unpin(b);
}

struct block *block_pin(struct block *b)
{
    b->refs++;
    return b;
}

void block_unpin(struct block *b)
{
    if (--b->refs > 0)
        return;
    if (b->capacity != BLOCK_BYTES) {
        free(b);
        return;
    }
    pthread_mutex_lock(&spares.lock);
    b->next = spares.first;
    spares.first = b;
    spares.count++;
    pthread_mutex_unlock(&spares.lock);
}

size_t block_orphan_bytes(const struct block *b)
{
    return b->holds == 0 ? b->capacity : 0;
}

void block_trim_spares(void)
{
    pthread_mutex_lock(&spares.lock);
    size_t unused = spares.fewest;
    pthread_mutex_unlock(&spares.lock);
    free_spares(unused);
    pthread_mutex_lock(&spares.lock);
    spares.fewest = spares.count;
    pthread_mutex_unlock(&spares.lock);
}
