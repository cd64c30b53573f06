/* batches.h: cuts a ring into numbered batches, and turns their acknowledgements into the ring's.
 * The ring's consumer thread only. It knows nothing of who takes the batches: an owner is a token.
 */
#pragma once

#include "store/ring.h"

struct batch_rules {
    uint64_t unit; /* bytes for each unit of a size asked for; 0: the size counts entries */
    bool ddl_alone;
    size_t max_outstanding;
};

struct batch {
    int64_t id;
    uint64_t first, end; /* in the ring */
    size_t wire_size;
};

struct batches;
struct batches *batches_new(struct ring *ring, const struct batch_rules *rules, int64_t first_id);
void batches_free(struct batches *b);

bool batches_any_unread(struct batches *b);
/* The time of the first unread entry, or 0. */
int64_t batches_unread_ms(struct batches *b);
/* Whether a batch of that size is ready, or the ring is full. If not, the ring's `ready` is called
 * when it is. A size of 0 asks for any entry. */
bool batches_await(struct batches *b, uint32_t size);
/* Returns false if nothing is unread, or too many batches are outstanding. */
bool batches_take(struct batches *b, uint32_t size, const void *owner, struct batch *out);

/* An early ack takes effect when those before it come. An id that is not outstanding is ignored. */
void batches_ack(struct batches *b, int64_t id);
/* Rolls back that batch and every later one; 0 rolls back all. */
void batches_rollback(struct batches *b, int64_t id);
/* Rolls back the owner's first unacknowledged batch and every later one. */
void batches_abandon(struct batches *b, const void *owner);
/* The id of the oldest batch if it is the owner's, who has long been acknowledging later ones
 * instead; else 0. The caller is to roll it back. The owner may only be slow, so each such result
 * doubles the timeout, until the ring is acknowledged again. An owner that has answered overtaken
 * batches gets several times as long as they took. now_ms is by clock_ms. */
int64_t batches_find_forgotten(struct batches *b, const void *owner, int64_t now_ms);

int64_t batches_next_id(const struct batches *b);
size_t batches_outstanding(const struct batches *b);
/* What has been handed out, repeats included. */
const struct ring_counters *batches_counters(const struct batches *b);
