#include "store/batches.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"

/* How long a batch may stay unanswered while its owner acknowledges later ones. */
enum {
    ACK_TIMEOUT_MS = 30 * 1000,
    BLOCKING_ACK_TIMEOUT_MS = 1000, /* from the last ack, if nothing more can be handed out */
    SLOWEST_FACTOR = 4,             /* either is at least this many times slowest_ms */
    MAX_DOUBLINGS = 16,
    KEPT_FORGOTTEN = 8,
};

struct outstanding {
    int64_t id;
    uint64_t end, end_bytes;
    const void *owner;
    int64_t taken_ms;
    bool acked;
};

/* The read pointer is the end of the last outstanding batch, or else the ring's first
 * unacknowledged entry. */
struct batches {
    struct ring *ring;
    struct batch_rules rules;
    int64_t next_id;
    struct outstanding *list; /* [first, count) in the order of their ids */
    size_t first, count, capacity;
    struct ring_counters taken;
    size_t early_acks;  /* outstanding batches that are acked */
    unsigned doublings; /* of the timeout, since the ring was last acknowledged */
    int64_t last_ack_ms;
    int64_t slowest_ms; /* the longest that an overtaken batch has taken to be acknowledged */
    /* The latest batches that counted as forgotten. An ack of one shows that it was only slow. */
    struct outstanding forgotten[KEPT_FORGOTTEN];
    size_t forgotten_count;
};

struct batches *batches_new(struct ring *ring, const struct batch_rules *rules, int64_t first_id)
{
    struct batches *b = xcalloc(1, sizeof *b);
    *b = (struct batches){ .ring = ring, .rules = *rules, .next_id = first_id };
    return b;
}

void batches_free(struct batches *b)
{
    if (b)
        free(b->list);
    free(b);
}

size_t batches_outstanding(const struct batches *b)
{
    return b->count - b->first;
}

static struct outstanding read_pointer(const struct batches *b, const struct ring_bounds *bounds)
{
    if (batches_outstanding(b) > 0)
        return b->list[b->count - 1];
    return (struct outstanding){ .end = bounds->acked, .end_bytes = bounds->acked_bytes };
}

bool batches_any_unread(struct batches *b)
{
    struct ring_bounds bounds = ring_bounds(b->ring);
    return read_pointer(b, &bounds).end < bounds.written;
}

int64_t batches_unread_ms(struct batches *b)
{
    struct ring_bounds bounds = ring_bounds(b->ring);
    uint64_t next = read_pointer(b, &bounds).end;
    return next < bounds.written ? ring_entry(b->ring, next)->time_ms : 0;
}

bool batches_await(struct batches *b, uint32_t size)
{
    struct ring_bounds bounds = ring_bounds(b->ring);
    struct outstanding read = read_pointer(b, &bounds);
    if (size > 0 && b->rules.unit > 0)
        return ring_await(b->ring, UINT64_MAX, read.end_bytes + size * b->rules.unit);
    return ring_await(b->ring, read.end + (size > 0 ? size : 1), UINT64_MAX);
}

static void append(struct batches *b, struct outstanding batch)
{
    if (b->count == b->capacity && b->first > b->count / 2) {
        b->count -= b->first;
        memmove(b->list, b->list + b->first, b->count * sizeof *b->list);
        b->first = 0;
    } else if (b->count == b->capacity) {
        b->capacity = b->capacity * 2 + 4;
        b->list = xrealloc(b->list, b->capacity, sizeof *b->list);
    }
    b->list[b->count++] = batch;
}

bool batches_take(struct batches *b, uint32_t size, const void *owner, struct batch *out)
{
    struct ring_bounds bounds = ring_bounds(b->ring);
    struct outstanding read = read_pointer(b, &bounds);
    if (read.end == bounds.written || batches_outstanding(b) >= b->rules.max_outstanding)
        return false;
    *out = (struct batch){ .id = b->next_id++, .first = read.end, .end = read.end };
    uint64_t bytes = 0;
    for (bool more = true; more && out->end < bounds.written;) {
        const struct ring_entry *entry = ring_entry(b->ring, out->end);
        bool alone = entry->ddl && b->rules.ddl_alone;
        /* A frame's length is a signed 32-bit number. */
        if (out->end > out->first && (alone || out->wire_size + entry->size > INT32_MAX - 64))
            break;
        out->end++;
        out->wire_size += entry->size;
        bytes += ring_entry_bytes(entry);
        ring_counters_add(&b->taken, entry);
        more = !alone &&
               (b->rules.unit > 0 ? bytes <= size * b->rules.unit : out->end - out->first < size);
    }
    append(b, (struct outstanding){ out->id, out->end, read.end_bytes + bytes, owner, clock_ms(),
                                    false });
    return true;
}

/* Returns count if the id is not outstanding. */
static size_t find(const struct batches *b, int64_t id)
{
    size_t low = b->first, high = b->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (b->list[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < b->count && b->list[low].id == id ? low : b->count;
}

static void note_overtaken_ack(struct batches *b, struct outstanding *batch)
{
    int64_t took_ms = clock_ms() - batch->taken_ms;
    if (!batch->acked && took_ms > b->slowest_ms)
        b->slowest_ms = took_ms;
    batch->acked = true;
}

void batches_ack(struct batches *b, int64_t id)
{
    for (size_t n = 0; n < KEPT_FORGOTTEN && n < b->forgotten_count; n++) {
        if (b->forgotten[n].id == id)
            note_overtaken_ack(b, &b->forgotten[n]);
    }
    size_t at = find(b, id);
    if (at == b->count || b->list[at].acked)
        return;
    if (at == b->first && b->early_acks > 0)
        note_overtaken_ack(b, &b->list[at]);
    b->list[at].acked = true;
    b->early_acks++;
    b->last_ack_ms = clock_ms();
    if (at > b->first)
        return;
    for (; b->first < b->count && b->list[b->first].acked; b->first++)
        b->early_acks--;
    b->doublings = 0;
    ring_ack(b->ring, b->list[b->first - 1].end);
}

static void rollback_from(struct batches *b, size_t at)
{
    while (b->count > at)
        b->early_acks -= b->list[--b->count].acked;
}

void batches_rollback(struct batches *b, int64_t id)
{
    rollback_from(b, id == 0 ? b->first : find(b, id));
    if (id == 0) /* as each new client does */
        b->slowest_ms = 0;
}

void batches_abandon(struct batches *b, const void *owner)
{
    for (size_t i = b->first; i < b->count; i++) {
        if (b->list[i].owner == owner && !b->list[i].acked)
            rollback_from(b, i);
    }
}

int64_t batches_find_forgotten(struct batches *b, const void *owner, int64_t now_ms)
{
    if (b->early_acks == 0 || b->list[b->first].owner != owner)
        return 0;
    const struct outstanding *oldest = &b->list[b->first];
    struct ring_bounds bounds = ring_bounds(b->ring);
    bool blocking = (bounds.full && read_pointer(b, &bounds).end == bounds.written) ||
                    batches_outstanding(b) >= b->rules.max_outstanding;
    int64_t timeout_ms = blocking ? BLOCKING_ACK_TIMEOUT_MS : ACK_TIMEOUT_MS;
    if (timeout_ms < SLOWEST_FACTOR * b->slowest_ms)
        timeout_ms = SLOWEST_FACTOR * b->slowest_ms;
    if (now_ms - (blocking ? b->last_ack_ms : oldest->taken_ms) < timeout_ms << b->doublings)
        return 0;
    for (size_t i = b->first + 1; i < b->count; i++) {
        if (b->list[i].acked && b->list[i].owner == owner) {
            b->doublings += b->doublings < MAX_DOUBLINGS;
            b->forgotten[b->forgotten_count++ % KEPT_FORGOTTEN] = *oldest;
            return oldest->id;
        }
    }
    return 0;
}

int64_t batches_next_id(const struct batches *b)
{
    return b->next_id;
}

const struct ring_counters *batches_counters(const struct batches *b)
{
    return &b->taken;
}
