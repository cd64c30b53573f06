/* The ring and its batches: a writer thread against a consumer that misbehaves at random. */
#include <pthread.h>
#include <stdlib.h>

#include "base/number.h"
#include "store/batches.h"
#include "t/unit/tap.h"

enum {
    ENTRIES = 30000,
    GROUP = 3, /* entries between checkpoints */
};

static struct cancel *cancel;
static uint64_t cursor, changes_seen;
static bool cursor_went_back;

static void moved(void *arg, struct span position, struct span changes)
{
    uint64_t at = 0;
    (void)arg;
    cursor_went_back |= !number_parse(position, &at) || at < cursor;
    cursor = at;
    changes_seen += changes.size;
}

static void ready(void *arg)
{
    (void)arg;
}

static struct ring *new_ring(size_t entries, uint64_t bytes)
{
    cursor = changes_seen = 0;
    return ring_new(&(struct ring_setup){ entries, bytes, moved, ready, NULL });
}

static bool put(struct ring *r, uint32_t size, uint8_t fill)
{
    uint8_t *to = ring_put(r, &(struct ring_entry){ .size = size }, cancel);
    return to && memset(to, fill, size);
}

static bool checkpoint(struct ring *r, uint64_t at, const char *changes)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    struct span position = { digits, (size_t)(number_write(digits, at) - digits) };
    return ring_checkpoint(r, position, span_of(changes), cancel);
}

/* Mostly small; some fill a block, and a few are larger than the ring. */
static uint32_t size_of(uint64_t seq)
{
    return seq % 5003 == 0 ? 700000 : seq % 211 == 0 ? 200000 : (uint32_t)(2 + seq * 37 % 300);
}

static void *write_all(void *r)
{
    for (uint64_t seq = 0; seq < ENTRIES && put(r, size_of(seq), (uint8_t)seq); seq++) {
        if ((seq + 1) % GROUP == 0 && !checkpoint(r, seq + 1, seq % 2 ? "x" : ""))
            break;
    }
    return NULL;
}

static bool matches_what_was_written(struct ring *r, const struct batch *batch)
{
    bool right = true;
    size_t total = 0;
    for (uint64_t seq = batch->first; seq < batch->end;) {
        struct block *pin;
        uint64_t at = seq;
        struct span bytes = ring_borrow(r, &seq, batch->end, &pin);
        const uint8_t *entry = bytes.data;
        for (; at < seq; entry += size_of(at++))
            right &= entry[0] == (uint8_t)at && entry[size_of(at) - 1] == (uint8_t)at;
        right &= entry == bytes.data + bytes.size;
        total += bytes.size;
        block_unpin(pin);
    }
    return right && total == batch->wire_size;
}

static void test_against_writer(void)
{
    struct ring *r = new_ring(100, 500000);
    struct batches *b = batches_new(r, &(struct batch_rules){ .max_outstanding = 100 }, 1);
    pthread_t writer;
    pthread_create(&writer, NULL, write_all, r);
    unsigned seed = 1;
    bool whole = true, in_order = true, bounded = true;
    for (uint64_t acked = 0; acked < ENTRIES;) {
        struct batch first, second;
        if (!batches_take(b, 1 + (unsigned)rand_r(&seed) % 40, NULL, &first)) {
            ring_trim(r);
            sched_yield();
            continue;
        }
        bool two = batches_take(b, 7, NULL, &second);
        in_order &= first.first == acked && (!two || second.first == first.end);
        whole &=
            matches_what_was_written(r, &first) && (!two || matches_what_was_written(r, &second));
        bounded &= ring_stats(r).held_entries <= 100 && ring_stats(r).held_bytes <= 700000;
        if (two)
            batches_ack(b, second.id);
        if (rand_r(&seed) % 4 == 0) {
            batches_rollback(b, first.id);
        } else {
            batches_ack(b, first.id);
            acked = two ? second.end : first.end;
        }
    }
    pthread_join(writer, NULL);
    ok(whole, "every batch holds the bytes that were written");
    ok(in_order, "each starts where the acknowledged entries end");
    ok(bounded, "the ring keeps to its limits");
    ok(cursor == ENTRIES && !cursor_went_back, "the cursor moves forward to the last checkpoint");
    is_number((long long)changes_seen, ENTRIES / GROUP / 2, "every change reaches it once");
    batches_free(b);
    ring_free(r);
}

static void test_cursor(void)
{
    struct ring *r = new_ring(8, 1000);
    ok(checkpoint(r, 1, "") && cursor == 1,
       "with nothing outstanding, a checkpoint is the cursor at once");
    ok(put(r, 10, 0) && put(r, 10, 1) && checkpoint(r, 2, "") && checkpoint(r, 3, "") &&
           cursor == 1,
       "filtered work waits behind an unacknowledged entry");
    ring_ack(r, 1);
    is_number((long long)cursor, 1, "half a transaction does not move the cursor");
    ring_ack(r, 2);
    is_number((long long)cursor, 3, "the rest moves it past the filtered work too");

    struct block *pin = NULL;
    struct span lent = { 0 };
    if (put(r, 10, 7) && checkpoint(r, 4, ""))
        lent = ring_borrow(r, &(uint64_t){ 2 }, 3, &pin);
    ring_close(r);
    ok(!checkpoint(r, 5, "") && ring_bounds(r).written == ring_bounds(r).acked,
       "a closed ring discards its entries");
    ring_reopen(r);
    ok(cursor == 3 && put(r, 10, 8) && checkpoint(r, 6, ""),
       "it reopens with the cursor where it was");
    ring_free(r);
    ok(lent.size == 10 && lent.data[9] == 7, "borrowed bytes outlive the ring");
    if (pin)
        block_unpin(pin);
}

static void test_held_cursor(void)
{
    struct ring *r = new_ring(8, 1000);
    ring_defer_cursor(r, true);
    ring_expect_start(r);
    ok(checkpoint(r, 1, "") && checkpoint(r, 2, "x") && cursor == 1,
       "a held cursor takes only the start");
    ring_trim(r);
    uint64_t last = 2;
    cancel_request(cancel);
    while (last < 1000 && checkpoint(r, last + 1, "x"))
        last++;
    cancel_clear(cancel);
    ok(last < 1000, "the checkpoints that wait are bounded");
    ring_defer_cursor(r, false);
    ok(cursor == last && changes_seen == last - 1, "and all pass once it is let go");
    ring_free(r);
}

static void test_huge_entry(void)
{
    struct ring *r = new_ring(8, 1000);
    struct block *pin;
    if (!put(r, 3 << 20, 0) || !checkpoint(r, 1, ""))
        abort();
    ring_borrow(r, &(uint64_t){ 0 }, 1, &pin);
    ok(block_orphan_bytes(pin) == 0, "the ring keeps a huge entry until it is acknowledged");
    ring_ack(r, 1);
    ok(put(r, 10, 0) && block_orphan_bytes(pin) >= 3 << 20,
       "and then lets it go, though a small one follows");
    block_unpin(pin);
    ring_free(r);
}

static void test_cancel(void)
{
    struct ring *r = new_ring(1, 1000);
    cancel_request(cancel);
    ok(put(r, 10, 0) && !put(r, 10, 0), "cancellation ends the wait for room");
    cancel_clear(cancel);
    ring_free(r);
}

int main(void)
{
    cancel = cancel_new();
    static const uint32_t sizes[][2] = { { 2, 0 },         { 129, 127 },     { 131, 128 },
                                         { 16386, 16383 }, { 16388, 16384 }, { 2097157, 2097152 } };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        is_number(ring_entry_bytes(&(struct ring_entry){ .size = sizes[i][0] }), sizes[i][1],
                  "an entry counts without its tag and length");
    test_cursor();
    test_held_cursor();
    test_huge_entry();
    test_cancel();
    test_against_writer();
    cancel_free(cancel);
    return done_testing();
}
