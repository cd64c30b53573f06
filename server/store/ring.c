/* Entries lie side by side in a queue of blocks, so a batch is a few ranges that go to the socket
 * as they are. An array of slots, used circularly, says where each entry is.
 *
 * The writer takes the lock twice for a transaction or a stretch of a long one, not for each entry:
 * once to learn how much room there is, and once to flush. In between it is `writing`, and the
 * free slots and the last block's free space are its own. The consumer reads flushed slots
 * without the lock, since nobody changes them before it acknowledges them. */
#include "store/ring.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "store/checkpoints.h"

enum {
    BLOCK_BYTES = 256 * 1024 - 64,
    BLOCK_SLACK = 4096,    /* after a large entry, for the small ones that follow */
    ALONE_BYTES = 2 << 20, /* no small entry is to keep so large a block in memory */
    FLUSH_BYTES = 128 * 1024,
};

struct ring_pin { /* a block */
    atomic_uint refs;
    atomic_bool orphaned; /* the ring has released it */
    struct ring_pin *next;
    size_t capacity;
    uint8_t data[];
};

struct ring_slot {
    struct ring_entry entry;
    struct ring_pin *block;
    uint8_t *data;
};

struct ring {
    struct ring_setup setup;
    struct ring_slot *slots; /* NULL while trimmed */
    size_t mask;

    /* The writer's, and whoever holds the lock while it is not writing. */
    struct ring_counters staged;
    uint64_t entry_limit, byte_limit;
    uint8_t *free_at, *free_end;
    size_t lacking_bytes;

    pthread_mutex_t lock;
    pthread_cond_t room;
    struct ring_counters put, acked;
    struct ring_pin *first, *last, *spare;
    size_t spare_count, fewest_spares; /* the latter since ring_trim */
    struct checkpoints checkpoints;
    struct buf last_checkpoint;
    uint64_t wake_entries, wake_bytes;
    uint64_t blocked_ms, trimmed_at;
    int64_t blocked_since;
    int64_t moved_ms; /* the last acknowledgement, or the end of being empty */
    bool writing, full, closed;
    bool cursor_deferred, starting;
};

struct ring *ring_new(const struct ring_setup *setup)
{
    struct ring *r = xcalloc(1, sizeof *r);
    r->setup = *setup;
    while (r->mask + 1 < setup->max_entries)
        r->mask = r->mask * 2 + 1;
    r->wake_entries = r->wake_bytes = UINT64_MAX;
    pthread_mutex_init(&r->lock, NULL);
    pthread_cond_init(&r->room, NULL);
    return r;
}

void ring_unpin(struct ring_pin *pin)
{
    if (atomic_fetch_sub(&pin->refs, 1) == 1)
        free(pin);
}

size_t ring_pin_orphan_bytes(const struct ring_pin *pin)
{
    return pin->orphaned ? pin->capacity : 0;
}

static void release_block(struct ring_pin *block)
{
    block->orphaned = true;
    ring_unpin(block);
}

static void release_blocks(struct ring_pin *block)
{
    for (struct ring_pin *next; block; block = next) {
        next = block->next;
        release_block(block);
    }
}

static void release_memory(struct ring *r)
{
    release_blocks(r->first);
    release_blocks(r->spare);
    r->first = r->last = r->spare = NULL;
    r->spare_count = r->fewest_spares = 0;
    r->free_at = r->free_end = NULL;
    free(r->slots);
    r->slots = NULL;
    checkpoints_free(&r->checkpoints);
}

void ring_free(struct ring *r)
{
    if (!r)
        return;
    release_memory(r);
    buf_free(&r->last_checkpoint);
    pthread_cond_destroy(&r->room);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static bool should_wake(const struct ring *r)
{
    return !r->closed &&
           (r->full || r->put.entries >= r->wake_entries || r->put.bytes >= r->wake_bytes);
}

static void wake_consumer(struct ring *r)
{
    if ((r->wake_entries != UINT64_MAX || r->wake_bytes != UINT64_MAX) && should_wake(r)) {
        r->wake_entries = r->wake_bytes = UINT64_MAX;
        r->setup.ready(r->setup.arg);
    }
}

static void flush_staged(struct ring *r)
{
    r->writing = false;
    r->entry_limit = 0;
    if (r->put.entries == r->acked.entries && r->staged.entries > r->put.entries)
        r->moved_ms = clock_ms();
    r->put = r->staged;
    if (r->closed)
        release_memory(r);
    wake_consumer(r);
}

static bool is_empty(const struct ring *r)
{
    return r->put.entries == r->acked.entries && checkpoints_size(&r->checkpoints) == 0;
}

static bool has_room(const struct ring *r, uint64_t size)
{
    uint64_t entries = r->put.entries - r->acked.entries, limit = r->setup.max_bytes;
    if (checkpoints_size(&r->checkpoints) >= limit)
        return false;
    if (entries == 0)
        return true;
    return size == 0 || (entries < r->setup.max_entries && r->put.bytes - r->acked.bytes < limit &&
                         size <= limit);
}

static void wake_writer(void *arg)
{
    struct ring *r = arg;
    pthread_mutex_lock(&r->lock);
    pthread_cond_signal(&r->room);
    pthread_mutex_unlock(&r->lock);
}

/* size is that of an entry, or 0 for a checkpoint. Returns false if cancelled or closed. The lock
 * of cancel comes before the ring's. */
static bool await_room(struct ring *r, uint64_t size, struct cancel *cancel)
{
    if (r->closed || has_room(r, size))
        return !r->closed;
    struct cancel_hook hook = { .wake = wake_writer, .arg = r };
    pthread_mutex_unlock(&r->lock);
    cancel_add_hook(cancel, &hook);
    pthread_mutex_lock(&r->lock);
    r->blocked_since = clock_ms();
    while (!r->closed && !has_room(r, size) && !cancel_requested(cancel)) {
        r->full = true;
        wake_consumer(r);
        pthread_cond_wait(&r->room, &r->lock);
    }
    r->full = false;
    r->blocked_ms += (uint64_t)(clock_ms() - r->blocked_since);
    r->blocked_since = 0;
    pthread_mutex_unlock(&r->lock);
    cancel_remove_hook(cancel, &hook);
    pthread_mutex_lock(&r->lock);
    return !r->closed && has_room(r, size);
}

/* Retires the blocks before keep. One that a socket still sends from is left to that socket. */
static void retire_blocks(struct ring *r, const struct ring_pin *keep)
{
    while (r->first != keep) {
        struct ring_pin *block = r->first;
        r->first = block->next;
        if (block->capacity == BLOCK_BYTES && atomic_load(&block->refs) == 1) {
            block->next = r->spare;
            r->spare = block;
            r->spare_count++;
        } else {
            release_block(block);
        }
    }
}

static struct ring_pin *take_spare(struct ring *r)
{
    struct ring_pin *block = r->spare;
    r->spare = block->next;
    if (--r->spare_count < r->fewest_spares)
        r->fewest_spares = r->spare_count;
    return block;
}

static void drop_spares(struct ring *r, size_t count)
{
    for (; r->spare && count > 0; count--)
        release_block(take_spare(r));
}

static void *allocate(struct ring *r, size_t size)
{
    void *memory = try_realloc(NULL, size);
    r->lacking_bytes = memory ? 0 : size;
    return memory;
}

static bool add_block(struct ring *r, size_t size)
{
    size_t capacity = size <= BLOCK_BYTES  ? BLOCK_BYTES
                      : size < ALONE_BYTES ? size + BLOCK_SLACK
                                           : size;
    if (r->acked.entries == r->put.entries) {
        retire_blocks(r, NULL);
        r->last = NULL;
    }
    struct ring_pin *block;
    if (r->spare && capacity == BLOCK_BYTES) {
        block = take_spare(r);
    } else {
        drop_spares(r, capacity / BLOCK_BYTES); /* so that the two kinds do not add up */
        if (!(block = allocate(r, sizeof *block + capacity)))
            return false;
        block->capacity = capacity;
        atomic_init(&block->refs, 1);
        atomic_init(&block->orphaned, false);
    }
    block->next = NULL;
    *(r->last ? &r->last->next : &r->first) = block;
    r->last = block;
    r->free_at = block->data;
    r->free_end = block->data + capacity;
    return true;
}

static bool provide_memory(struct ring *r, size_t size)
{
    if (!r->slots && !(r->slots = allocate(r, (r->mask + 1) * sizeof *r->slots)))
        return false;
    return (r->last && size <= (size_t)(r->free_end - r->free_at)) || add_block(r, size);
}

/* Flushes what is staged, waits until the entry fits, and starts the next stretch of writing. */
static bool make_room(struct ring *r, size_t size, struct cancel *cancel)
{
    pthread_mutex_lock(&r->lock);
    flush_staged(r);
    r->lacking_bytes = 0;
    r->writing = await_room(r, size, cancel) && provide_memory(r, size);
    if (r->writing) {
        r->entry_limit = r->acked.entries + r->setup.max_entries;
        r->byte_limit = r->acked.bytes + r->setup.max_bytes;
        if (r->byte_limit > r->put.bytes + FLUSH_BYTES)
            r->byte_limit = r->put.bytes + FLUSH_BYTES;
    }
    bool made = r->writing;
    pthread_mutex_unlock(&r->lock);
    return made;
}

uint8_t *ring_put(struct ring *r, const struct ring_entry *entry, struct cancel *cancel)
{
    bool fits = r->staged.entries < r->entry_limit && r->staged.bytes < r->byte_limit &&
                entry->size <= (size_t)(r->free_end - r->free_at) &&
                entry->size <= r->setup.max_bytes;
    if (!fits && !make_room(r, entry->size, cancel))
        return NULL;
    uint8_t *data = r->free_at;
    r->slots[r->staged.entries & r->mask] = (struct ring_slot){ *entry, r->last, data };
    r->free_at += entry->size;
    ring_counters_add(&r->staged, entry);
    return data;
}

size_t ring_lacking_bytes(const struct ring *r)
{
    return r->lacking_bytes;
}

void ring_flush(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    flush_staged(r);
    pthread_mutex_unlock(&r->lock);
}

bool ring_checkpoint(struct ring *r, struct span position, struct span changes,
                     struct cancel *cancel)
{
    pthread_mutex_lock(&r->lock);
    /* The entries and their checkpoint appear together, so that acknowledging one moves the cursor.
     */
    flush_staged(r);
    bool added = await_room(r, 0, cancel);
    if (added) {
        r->last_checkpoint.size = 0;
        buf_add_span(&r->last_checkpoint, position);
        if (is_empty(r) && (!r->cursor_deferred || r->starting))
            r->setup.moved(r->setup.arg, position, changes);
        else
            checkpoints_add(&r->checkpoints, r->put.entries, position, changes);
    }
    r->starting = false;
    pthread_mutex_unlock(&r->lock);
    return added;
}

void ring_expect_start(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    r->starting = true;
    pthread_mutex_unlock(&r->lock);
}

void ring_reopen(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    if (r->closed) {
        r->acked.entries = r->staged.entries;
        r->acked.bytes = r->staged.bytes;
        flush_staged(r);
        r->last_checkpoint.size = 0;
        r->closed = false;
    }
    pthread_mutex_unlock(&r->lock);
}

struct ring_bounds ring_bounds(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    uint64_t written = r->closed ? r->acked.entries : r->put.entries;
    struct ring_bounds bounds = { written, r->acked.entries, r->acked.bytes, r->full };
    pthread_mutex_unlock(&r->lock);
    return bounds;
}

bool ring_await(struct ring *r, uint64_t entries, uint64_t bytes)
{
    pthread_mutex_lock(&r->lock);
    bool now = !r->closed && (r->full || r->put.entries >= entries || r->put.bytes >= bytes);
    if (!now) {
        r->wake_entries = MIN(entries, r->wake_entries);
        r->wake_bytes = MIN(bytes, r->wake_bytes);
    }
    pthread_mutex_unlock(&r->lock);
    return now;
}

static const struct ring_slot *slot_at(const struct ring *r, uint64_t seq)
{
    return &r->slots[seq & r->mask];
}

const struct ring_entry *ring_entry(const struct ring *r, uint64_t seq)
{
    return &slot_at(r, seq)->entry;
}

struct span ring_borrow(struct ring *r, uint64_t *seq, uint64_t end, struct ring_pin **pin)
{
    const struct ring_slot *first = slot_at(r, *seq), *last = first;
    while (++*seq < end && slot_at(r, *seq)->block == first->block)
        last = slot_at(r, *seq);
    *pin = first->block;
    atomic_fetch_add(&first->block->refs, 1);
    return (struct span){ first->data, (size_t)(last->data - first->data) + last->entry.size };
}

void ring_ack(struct ring *r, uint64_t seq)
{
    struct ring_counters acked = r->acked; /* only this thread changes it in an open ring */
    while (acked.entries < seq)
        ring_counters_add(&acked, ring_entry(r, acked.entries));

    pthread_mutex_lock(&r->lock);
    assert(!r->closed && seq <= r->put.entries);
    if (seq > r->acked.entries)
        r->moved_ms = clock_ms();
    r->acked = acked;
    retire_blocks(r, seq < r->put.entries ? slot_at(r, seq)->block : r->last);
    checkpoints_advance(&r->checkpoints, seq, r->setup.moved, r->setup.arg);
    r->full = false; /* the writer says so again if this was not enough */
    pthread_mutex_unlock(&r->lock);
    pthread_cond_signal(&r->room);
}

void ring_defer_cursor(struct ring *r, bool deferred)
{
    pthread_mutex_lock(&r->lock);
    r->cursor_deferred = deferred;
    if (!deferred && !r->closed)
        checkpoints_advance(&r->checkpoints, r->acked.entries, r->setup.moved, r->setup.arg);
    if (is_empty(r))
        r->full = false;
    pthread_mutex_unlock(&r->lock);
    pthread_cond_signal(&r->room);
}

void ring_close(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    r->closed = true;
    r->full = false;
    r->wake_entries = r->wake_bytes = UINT64_MAX;
    if (!r->writing) /* or else when the writer flushes */
        release_memory(r);
    pthread_cond_signal(&r->room);
    pthread_mutex_unlock(&r->lock);
}

void ring_trim(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    if (!r->writing && is_empty(r) && r->trimmed_at == r->put.entries)
        release_memory(r);
    drop_spares(r, r->fewest_spares);
    checkpoints_trim(&r->checkpoints);
    r->fewest_spares = r->spare_count;
    r->trimmed_at = r->put.entries;
    pthread_mutex_unlock(&r->lock);
}

struct ring_stats ring_stats(struct ring *r)
{
    pthread_mutex_lock(&r->lock);
    struct ring_stats stats = { .put = r->put, .acked = r->acked, .full = r->full };
    stats.blocked_ms =
        r->blocked_ms + (r->blocked_since ? (uint64_t)(clock_ms() - r->blocked_since) : 0);
    stats.still_ms = clock_ms() - r->moved_ms;
    if (!r->closed && r->put.entries > r->acked.entries) {
        stats.held_entries = r->put.entries - r->acked.entries;
        stats.held_bytes = r->put.bytes - r->acked.bytes;
        stats.oldest_ms = ring_entry(r, r->acked.entries)->time_ms;
    }
    pthread_mutex_unlock(&r->lock);
    return stats;
}

void ring_last_checkpoint(struct ring *r, struct buf *position)
{
    pthread_mutex_lock(&r->lock);
    if (!r->closed)
        buf_add_span(position, buf_span(&r->last_checkpoint));
    pthread_mutex_unlock(&r->lock);
}
