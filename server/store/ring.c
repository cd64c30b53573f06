/* Entries lie side by side in a queue of blocks, so a batch is a few ranges that go to the socket
 * as they are. An array of slots, used circularly, says where each entry is. A block is either the
 * ring's own, or one of the change log's that the ring shares.
 *
 * The writer takes the lock twice for a transaction or a stretch of a long one, not for each entry:
 * once to learn how much room there is, and once to flush. In between it is `writing`, and the
 * free slots and the last block's free space are its own. The consumer reads flushed slots
 * without the lock, since nobody changes them before it acknowledges them. */
#include "store/ring.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "store/checkpoints.h"

enum {
    FLUSH_BYTES = 128 * 1024,
};

struct ring_slot {
    struct ring_entry entry;
    struct block *block;
    const uint8_t *data;
};

/* The ring's hold on a block. */
struct ring_hold {
    struct block *block;
    uint64_t end; /* the block has no entry from this one on; UINT64_MAX for the last block */
    struct ring_hold *next;
};

struct ring {
    struct ring_setup setup;
    struct ring_slot *slots; /* NULL while trimmed */
    size_t mask;

    /* The writer's, and whoever holds the lock while it is not writing. */
    struct ring_counters staged;
    uint64_t entry_limit, byte_limit;
    uint8_t *free_at, *free_end; /* in the last block, if that is the ring's own */
    struct block *shared;        /* the last block, if it is not */
    size_t lacking_bytes;

    pthread_mutex_t lock;
    pthread_cond_t room;
    struct ring_counters put, acked;
    struct ring_hold *first, *last;
    uint64_t block_bytes; /* the capacity of the blocks that are held */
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

/* Releases the blocks that have no entry from seq on. */
static void release_blocks(struct ring *r, uint64_t seq)
{
    for (struct ring_hold *hold; (hold = r->first) && hold->end <= seq;) {
        r->first = hold->next;
        r->block_bytes -= hold->block->capacity;
        block_release(hold->block);
        free(hold);
    }
    if (r->first || !r->last)
        return;
    r->last = NULL;
    r->shared = NULL;
    r->free_at = r->free_end = NULL;
}

static void release_memory(struct ring *r)
{
    release_blocks(r, UINT64_MAX);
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

/* Takes over a hold on block, in which the next entries will lie. */
static void append_block(struct ring *r, struct block *block)
{
    if (r->last)
        r->last->end = r->put.entries;
    release_blocks(r, r->acked.entries);
    struct ring_hold *hold = xmalloc(sizeof *hold);
    *hold = (struct ring_hold){ block, UINT64_MAX, NULL };
    *(r->last ? &r->last->next : &r->first) = hold;
    r->last = hold;
    r->block_bytes += block->capacity;
    r->shared = NULL;
    r->free_at = r->free_end = NULL;
}

static bool add_own_block(struct ring *r, size_t size)
{
    if (r->acked.entries == r->put.entries)
        release_blocks(r, UINT64_MAX);
    struct block *block = block_new(block_capacity_for(size));
    if (!block) {
        r->lacking_bytes = size;
        return false;
    }
    append_block(r, block);
    r->free_at = block->data;
    r->free_end = block->data + block->capacity;
    return true;
}

/* A consumer that takes little of each shared block would keep far more memory than its entries
 * have. Its entries are copied once that excess is as large as the ring. */
static bool may_share(const struct ring *r)
{
    uint64_t used = r->put.bytes - r->acked.bytes;
    return r->block_bytes <= used + r->setup.max_bytes / 2 + 2 * (uint64_t)BLOCK_BYTES;
}

static bool provide_memory(struct ring *r, size_t size, struct block *shared)
{
    size_t slot_bytes = (r->mask + 1) * sizeof *r->slots;
    if (!r->slots && !(r->slots = try_realloc(NULL, slot_bytes))) {
        r->lacking_bytes = slot_bytes;
        return false;
    }
    if (shared && shared != r->shared && may_share(r)) {
        append_block(r, block_hold(shared));
        r->shared = shared;
    }
    if (shared && shared == r->shared)
        return true;
    return size <= (size_t)(r->free_end - r->free_at) || add_own_block(r, size);
}

/* Flushes what is staged, waits until the entry fits, and starts the next stretch of writing.
 * shared is the block that has the entry, or NULL if the caller is to write it. */
static bool make_room(struct ring *r, size_t size, struct block *shared, struct cancel *cancel)
{
    pthread_mutex_lock(&r->lock);
    flush_staged(r);
    r->lacking_bytes = 0;
    r->writing = await_room(r, size, cancel) && provide_memory(r, size, shared);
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

static inline bool within_limits(const struct ring *r, const struct ring_entry *entry)
{
    return r->staged.entries < r->entry_limit && r->staged.bytes < r->byte_limit &&
           entry->size <= r->setup.max_bytes;
}

static inline void stage(struct ring *r, const struct ring_entry *entry, const uint8_t *data)
{
    r->slots[r->staged.entries & r->mask] = (struct ring_slot){ *entry, r->last->block, data };
    ring_counters_add(&r->staged, entry);
}

uint8_t *ring_put(struct ring *r, const struct ring_entry *entry, struct cancel *cancel)
{
    bool fits = within_limits(r, entry) && entry->size <= (size_t)(r->free_end - r->free_at);
    if (!fits && !make_room(r, entry->size, NULL, cancel))
        return NULL;
    uint8_t *data = r->free_at;
    r->free_at += entry->size;
    stage(r, entry, data);
    return data;
}

bool ring_share(struct ring *r, const struct ring_entry *entry, struct block *block,
                const uint8_t *data, struct cancel *cancel)
{
    bool fits = within_limits(r, entry) && block == r->shared;
    if (!fits && !make_room(r, entry->size, block, cancel))
        return false;
    if (block != r->shared) {
        data = memcpy(r->free_at, data, entry->size);
        r->free_at += entry->size;
    }
    stage(r, entry, data);
    return true;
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

struct span ring_borrow(struct ring *r, uint64_t *seq, uint64_t end, struct block **pin)
{
    const struct ring_slot *first = slot_at(r, *seq);
    size_t size = first->entry.size;
    while (++*seq < end && slot_at(r, *seq)->data == first->data + size)
        size += slot_at(r, *seq)->entry.size;
    *pin = block_pin(first->block);
    return (struct span){ first->data, size };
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
    release_blocks(r, seq);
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
    checkpoints_trim(&r->checkpoints);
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
