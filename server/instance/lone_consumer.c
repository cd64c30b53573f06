#include "instance/lone_consumer.h"

#include <stdlib.h>

#include "base/clock.h"

enum {
    /* A consumer does not keep up if its ring is full for FULL_MS out of WINDOW_MS, or if it has
     * been replaying for WINDOW_MS. */
    WINDOW_MS = 300,
    FULL_MS = 250,
    STALLED_MS = 1000,
    LARGE_BYTES_PER_MS = 32 * 1024,
    KEEP_SHARED_MS = 10 * 1000, /* after the last sign that it does not keep up */
};

void lone_consumer_clear(struct lone_consumer *l)
{
    buf_free(&l->read);
    *l = (struct lone_consumer){ 0 };
}

/* Whether a change that was read before the window is neither acknowledged nor in the change log.
 * That happens after a burst, or a transaction too large for the change log's memory. */
static bool ring_is_unprotected(struct lone_consumer *l, struct instance *i)
{
    const struct source_ops *source = source_ops_of(instance_settings(i));
    char *cursor = instance_state_cursor(instance_stored_state(i));
    char *reach =
        cursor ? changelog_reach(instance_changelog(i), NULL, cursor, CHANGELOG_ALL) : NULL;
    bool lacks = cursor && l->read.size > 0 &&
                 source->compare(reach ? reach : cursor, buf_text(&l->read)) == POSITION_BEFORE;
    free(reach);
    free(cursor);
    return lacks;
}

/* An entry that is larger than the ring takes a while to send, and as much memory to read again. */
static bool is_taking_large_entry(const struct instance *i, const struct ring_stats *ring)
{
    const struct instance_settings *s = instance_settings(i);
    return ring->held_bytes / 2 > (uint64_t)s->ring_entries * (uint64_t)s->ring_unit &&
           (uint64_t)ring->still_ms < ring->held_bytes / LARGE_BYTES_PER_MS;
}

static bool falls_behind(struct lone_consumer *l, struct instance *i, int64_t now_ms)
{
    struct reader *reader = instance_reader(i);
    struct ring_stats ring = ring_stats(instance_ring(i));
    int64_t behind_ms = reader_feed_stats(reader)->behind_since_ms;
    if (behind_ms > 0 && now_ms - behind_ms >= WINDOW_MS)
        return true;
    if (l->window_ms > 0 && now_ms - l->window_ms < WINDOW_MS)
        return false;
    bool running = now_ms < l->needed_until_ms,
         in_time = !running && is_taking_large_entry(i, &ring);
    bool full = l->window_ms > 0 && (int64_t)(ring.blocked_ms - l->blocked_ms) * WINDOW_MS >=
                                        (now_ms - l->window_ms) * FULL_MS;
    bool waits = ring.held_entries > 0 &&
                 (running ? ring.still_ms >= STALLED_MS : ring_is_unprotected(l, i));
    l->window_ms = now_ms;
    l->blocked_ms = ring.blocked_ms;
    l->read.size = 0;
    ring_last_checkpoint(instance_ring(i), &l->read);
    struct reader_status status;
    reader_status(reader, &status);
    return ((full || waits) && !in_time) || (running && status.state == READER_STOPPED);
}

bool lone_consumer_needs_shared_reader(struct lone_consumer *l, struct instance *i)
{
    int64_t now_ms = clock_ms();
    if (instance_settings(i)->changelog_bytes > 0 && falls_behind(l, i, now_ms))
        l->needed_until_ms = now_ms + KEEP_SHARED_MS;
    return now_ms < l->needed_until_ms;
}
