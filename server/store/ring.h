/* ring.h: the entries between the reader and the cursor, already in wire form.
 *
 * One thread writes and one consumes. Entries are numbered from 0, and acked <= written.
 * The writer also adds checkpoints: "everything before this entry lies before that position". When
 * the entries before a checkpoint are acknowledged, its position becomes the cursor. So the cursor
 * only ever falls between two transactions, and passes filtered work when nothing unacknowledged
 * precedes it.
 */
#pragma once

#include "base/cancel.h"
#include "store/block.h"

struct ring_setup {
    size_t max_entries;
    uint64_t max_bytes;
    /* Both are called with the ring locked, on either thread, and must not block. */
    void (*moved)(void *arg, struct span position, struct span changes); /* the cursor */
    void (*ready)(void *arg); /* see ring_await; may be NULL */
    void *arg;
};

struct ring;
struct ring *ring_new(const struct ring_setup *setup);
void ring_free(struct ring *r);

struct ring_entry {
    int64_t time_ms;
    uint32_t size; /* as a member of a batch: with its tag and length */
    uint32_t rows;
    bool ddl;
    bool end; /* of a transaction */
};

/* Writer. */

/* Waits for room, and returns where to write the entry before the next call. The consumer may not
 * see it until ring_flush. Returns NULL if cancelled, if the ring is closed, or if memory runs out.
 */
uint8_t *ring_put(struct ring *r, const struct ring_entry *entry, struct cancel *cancel);
/* As ring_put, for an entry that lies complete at data in block. The ring holds the block, and as a
 * rule copies nothing. */
MUST_CHECK bool ring_share(struct ring *r, const struct ring_entry *entry, struct block *block,
                           const uint8_t *data, struct cancel *cancel);
/* After ring_put has failed: the bytes that it could not allocate, or 0. */
size_t ring_lacking_bytes(const struct ring *r);
void ring_flush(struct ring *r);
/* Flushes, and adds a checkpoint. changes (base/write_batch.h) go to the cursor with it.
 * Fails as ring_put does. */
MUST_CHECK bool ring_checkpoint(struct ring *r, struct span position, struct span changes,
                                struct cancel *cancel);
/* Says that the next checkpoint is a first position, which ring_defer_cursor does not keep back. */
void ring_expect_start(struct ring *r);
/* Makes a closed ring empty and open. */
void ring_reopen(struct ring *r);

/* Consumer. */

/* What has passed a point of the ring since it was made. */
struct ring_counters {
    uint64_t entries, bytes, rows, transactions;
    int64_t time_ms; /* of the last entry */
};

struct ring_bounds {
    uint64_t written, acked; /* equal in a closed ring */
    uint64_t acked_bytes;
    bool full; /* the writer waits for an acknowledgement */
};

struct ring_bounds ring_bounds(struct ring *r);
/* Returns true if `entries` entries or `bytes` bytes have been written, or the ring is full.
 * If not, ready is called once when that comes true. */
bool ring_await(struct ring *r, uint64_t entries, uint64_t bytes);
/* These two take acked <= seq < written. */
const struct ring_entry *ring_entry(const struct ring *r, uint64_t seq);
/* The entries from *seq on, up to end, that lie side by side. Moves *seq past them. They stay
 * valid, also past an acknowledgement and past the ring itself, until block_unpin(*pin). */
struct span ring_borrow(struct ring *r, uint64_t *seq, uint64_t end, struct block **pin);
/* Acknowledges the entries before seq. */
void ring_ack(struct ring *r, uint64_t seq);
/* While deferred, the cursor passes filtered work only with an acknowledgement. */
void ring_defer_cursor(struct ring *r, bool deferred);
/* Discards the entries, freezes the cursor and refuses the writer, until ring_reopen. */
void ring_close(struct ring *r);
/* Gives back the memory that has not been needed since the last call. */
void ring_trim(struct ring *r);

/* The size that canal counts: the Entry without its tag and length. */
static inline uint32_t ring_entry_bytes(const struct ring_entry *entry)
{
    uint32_t size = entry->size - 2;
    for (uint32_t limit = 128; size > limit && limit != 0; limit <<= 7)
        size--;
    return size;
}

static inline void ring_counters_add(struct ring_counters *counters, const struct ring_entry *entry)
{
    counters->entries++;
    counters->bytes += ring_entry_bytes(entry);
    counters->rows += entry->rows;
    counters->transactions += entry->end;
    counters->time_ms = entry->time_ms;
}

/* Any thread. */

struct ring_stats {
    struct ring_counters put, acked;
    uint64_t held_entries, held_bytes;
    int64_t oldest_ms;   /* the time of the first unacknowledged entry, or 0 */
    int64_t still_ms;    /* since the last acknowledgement, or since it ceased to be empty */
    uint64_t blocked_ms; /* that the writer has spent waiting for room */
    bool full;
};

struct ring_stats ring_stats(struct ring *r);
/* Appends the position of the last checkpoint, if there has been one since the ring was opened. */
void ring_last_checkpoint(struct ring *r, struct buf *position);
