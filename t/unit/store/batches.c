/* When a batch that stays unanswered counts as forgotten. */
#include "store/batches.h"

#include <stdlib.h>

#include "base/clock.h"
#include "t/unit/tap.h"

static void ignore_move(void *arg, struct span position, struct span changes)
{
    (void)arg;
    (void)position;
    (void)changes;
}

static void hand_out(struct ring *r, struct batches *b, const void *owner)
{
    struct batch batch;
    struct cancel *cancel = cancel_new();
    if (!ring_put(r, &(struct ring_entry){ .size = 10 }, cancel))
        abort();
    ring_flush(r);
    if (!batches_take(b, 1, owner, &batch))
        abort();
    cancel_free(cancel);
}

int main(void)
{
    struct ring *r = ring_new(
        &(struct ring_setup){ .max_entries = 100, .max_bytes = 10000, .moved = ignore_move });
    struct batches *b = batches_new(r, &(struct batch_rules){ .max_outstanding = 100 }, 1);
    char owner, other;
    hand_out(r, b, &owner);
    hand_out(r, b, &other);
    int64_t soon_ms = clock_ms() + 2000, late_ms = clock_ms() + 30000;
    hand_out(r, b, &owner);
    is_number(batches_find_forgotten(b, &owner, late_ms), 0, "a batch may be worked on for long");
    batches_ack(b, 2);
    is_number(batches_find_forgotten(b, &owner, late_ms), 0, "also while another client goes on");
    is_number(batches_find_forgotten(b, &other, late_ms), 0, "which cannot take it away");
    batches_ack(b, 3);
    is_number(batches_find_forgotten(b, &owner, soon_ms), 0, "an early ack is not forgetting");
    is_number(batches_find_forgotten(b, &owner, late_ms), 1, "but is in the end, even with room");
    is_number(batches_find_forgotten(b, &owner, late_ms), 0, "then a slow client gets more time");
    is_number(batches_find_forgotten(b, &owner, late_ms + 30000), 1, "twice as much");
    batches_free(b);
    ring_free(r);
    return done_testing();
}
