/* instance.h: one destination: its reader, its ring, its batches and its subscription.
 * Event loop only. Nothing here waits. */
#pragma once

#include <sys/queue.h>

#include "instance/leadership.h"
#include "instance/reader.h"
#include "instance/stats.h"
#include "output/output.h"
#include "store/batches.h"

struct event_base;

/* What all instances share. */
struct instance_env {
    struct event_base *loop;
    struct state *state;
    const char *state_dir;
    const struct output_ops *output;   /* NULL: clients take the batches */
    struct election_ops *election_ops; /* NULL outside a cluster */
};

/* What the configuration directory says of an instance. */
struct instance_config {
    struct instance_settings *settings;
    struct canal_cursor *canal_cursor; /* or NULL */
};

struct instance;
/* Takes over what plan holds. Unless it is lazy, the instance starts reading. */
struct instance *instance_new(const struct instance_env *env, struct instance_config plan);
/* Another with the same plan, for one that is retired. */
struct instance *instance_successor(struct instance *retired);
/* See the outlet's drain. */
void instance_drain(struct instance *i, int64_t deadline_ms);
/* Freezes the cursor and wakes the waiters. A successor may start at once. */
void instance_retire(struct instance *i);
/* Whether a retired instance's reader has ended and nobody holds it, so that it can be freed. */
bool instance_ended(struct instance *i);
void instance_free(struct instance *i);
/* Keeps it and its settings in memory, even if it is retired meanwhile. */
void instance_ref(struct instance *i);
void instance_unref(struct instance *i);

/* Someone who waits for a change in an instance. A zeroed one with wake set is ready for use. */
struct instance_waiter {
    void (*wake)(struct instance_waiter *w); /* once; the instance may be retired by then */
    LIST_ENTRY(instance_waiter) link;
    bool listed;
    bool displaced; /* set when all batches are rolled back while it waits */
};

void instance_wait(struct instance *i, struct instance_waiter *w);
void instance_unwait(struct instance_waiter *w);
/* Has the waiters woken soon. Any thread. */
void instance_wake(struct instance *i);

/* NULL outside a cluster. */
const struct leadership *instance_leadership(const struct instance *i);
/* In a cluster, an instance is made either as a standby, which never reads and leaves its ledger
 * alone, or to be active. It hands out batches and takes acknowledgements only while it serves. */
bool instance_is_follower(const struct instance *i);
bool instance_serving(const struct instance *i);

/* Starts a lazy instance. */
void instance_start(struct instance *i);
/* Whether the start position and the subscription are stored, or cannot be for now. */
bool instance_ready(struct instance *i);

/* Whether subscribing with filter would put another in the place of one that works. */
bool instance_filter_differs(const struct instance *i, const char *filter);
/* An empty filter returns to the file's. If the filter in force changes, every outstanding batch
 * and every other subscription is void, and reading starts again at the cursor. */
MUST_CHECK bool instance_subscribe(struct instance *i, int16_t client, const char *filter,
                                   struct error *err);
void instance_unsubscribe(struct instance *i, int16_t client);
bool instance_subscribed(struct instance *i, int16_t client);

/* As batches_await and batches_take, but no id is used before it is certain to be new. */
bool instance_await(struct instance *i, uint32_t size);
bool instance_take(struct instance *i, uint32_t size, const void *owner, struct batch *out);
void instance_ack(struct instance *i, int64_t id);
void instance_rollback(struct instance *i, int64_t id);
void instance_abandon(struct instance *i, const void *owner);

/* cursor comes from the source's `locate`. */
void instance_seek(struct instance *i, const char *cursor);
/* It stays so across restarts. */
void instance_pause(struct instance *i, bool paused);

const struct instance_settings *instance_settings(const struct instance *i);
/* The white list in force. */
const char *instance_filter(const struct instance *i);
struct state *instance_daemon_state(const struct instance *i);
struct instance_state *instance_stored_state(const struct instance *i);
struct ring *instance_ring(const struct instance *i);
struct batches *instance_batches(const struct instance *i);
struct instance_stats *instance_stats(struct instance *i);
/* False if it has no outlet. */
bool instance_output_status(const struct instance *i, struct output_status *out);
/* NULL while a lazy instance has not started. */
struct reader *instance_reader(const struct instance *i);
