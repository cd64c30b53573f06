/* consumer.h: the receiving side of an instance. A consumer cuts the instance's ring into batches,
 * receives their acknowledgements, and stores the cursor and the subscription.
 *
 * Its batches go either to canal clients, through output/canal/session.c, or to an output that
 * runs inside the daemon, through struct consumer_output_ops. Event loop only, unless a function
 * says otherwise. Nothing here waits, except for the output's drain and free. */
#pragma once

#include <sys/queue.h>

#include "instance/leadership.h"
#include "instance/reader.h"
#include "instance/stats.h"
#include "store/batches.h"

struct event_base;
struct consumer;

struct output_status {
    uint64_t waiting_messages, waiting_bytes; /* sent or to be sent, and not confirmed */
    int64_t waiting_ms;                       /* for which the oldest of them has waited */
    uint64_t confirmed_messages, confirmed_bytes, errors;
    bool blocked;         /* messages wait because of `failure` */
    struct error failure; /* its cause is empty if a message has been confirmed since */
};

/* An output inside the daemon, which a consumer serves instead of clients. */
struct consumer_output_ops {
    /* Returns the `output` that the other functions get. */
    void *(*open)(struct consumer *c);
    /* Once the event loop has ended: waits for confirmations until deadline_ms, by clock_ms. */
    void (*drain)(void *output, int64_t deadline_ms);
    /* Acknowledges what has been confirmed, discards the rest, and asks its threads to end. */
    void (*close)(void *output);
    /* Whether the output's threads have ended, so that `free` will not wait. */
    bool (*ended)(void *output);
    void (*free)(void *output);
    void (*status)(void *output, struct output_status *out);
};

/* All that the members point to must outlive the consumer. */
struct consumer_setup {
    struct event_base *loop;
    const struct instance_settings *settings;
    const struct consumer_output_ops *output; /* NULL: clients fetch the batches */
    struct state *state;
    struct instance_state *stored;           /* where the cursor and the subscription are kept */
    const char *source;                      /* the kind of source that the cursor belongs to */
    const struct canal_cursor *canal_cursor; /* or NULL */
    struct leadership *leadership;           /* NULL outside a cluster */
    bool passive; /* another server is the leader, so nothing is served or stored */
    struct ring *ring;
    struct snapshot_queue *snapshots;
    /* Starts the reader, unless it runs, and passes it to consumer_set_reader. */
    void (*start_reader)(void *arg);
    void *arg;
};

/* For the instance. */

struct consumer *consumer_new(const struct consumer_setup *setup);
/* Opens the setup's output, if there is one. That may call start_reader. */
void consumer_open_output(struct consumer *c);
void consumer_set_reader(struct consumer *c, struct reader *reader);
/* Stores a position that has been acknowledged, with its changes to the history. Any thread. */
void consumer_move_cursor(struct consumer *c, struct span position, struct span changes);
/* Closes the output, rolls back every batch, and wakes the waiters. */
void consumer_retire(struct consumer *c);
/* Whether a retired consumer's output has ended. */
bool consumer_ended(struct consumer *c);
void consumer_free(struct consumer *c);

/* Waiting. */

/* Waits for any change in a consumer or its reader. Zero it, and set `wake`. */
struct consumer_waiter {
    void (*wake)(struct consumer_waiter *w); /* called once; the consumer may be retired by then */
    LIST_ENTRY(consumer_waiter) link;
    bool listed;
    bool rolled_back; /* set if all batches are rolled back while it waits */
};

void consumer_wait(struct consumer *c, struct consumer_waiter *w);
void consumer_unwait(struct consumer_waiter *w);
/* Has the event loop wake the waiters. Any thread. */
void consumer_wake(struct consumer *c);

/* Subscribing. */

/* Whether subscribing with `filter` would replace another filter that is in force. A stored filter
 * that the reader could not compile is not in force. */
bool consumer_filter_differs(const struct consumer *c, const char *filter);
/* Whether `filter` is the one in force, and has been compiled since the consumer was made. */
bool consumer_filter_known_valid(const struct consumer *c, const char *filter);
/* filter must be valid. An empty one restores the configured filter. If the filter in force
 * changes, every outstanding batch and every other subscription is discarded, and reading starts
 * again at the cursor. */
MUST_CHECK bool consumer_subscribe(struct consumer *c, int16_t client, const char *filter,
                                   struct error *err);
void consumer_unsubscribe(struct consumer *c, int16_t client);
bool consumer_subscribed(struct consumer *c, int16_t client);
/* The subscribers' white list, or else that of the settings. */
const char *consumer_filter(const struct consumer *c);
/* Starts the reader of a lazy instance. */
void consumer_start_reader(struct consumer *c);
/* Whether the start position and the subscription are stored, or cannot be for now. */
bool consumer_ready(struct consumer *c);

/* Batches. */

/* Whether batches are handed out and acknowledged. In a cluster that needs the leader's lease. */
bool consumer_serving(const struct consumer *c);
/* As batches_await and batches_take, but a batch id is used only once its reservation is stored. */
bool consumer_await(struct consumer *c, uint32_t size);
bool consumer_take(struct consumer *c, uint32_t size, const void *owner, struct batch *out);
/* As batches_ack, batches_rollback and batches_abandon. The last two wake the waiters. */
void consumer_ack(struct consumer *c, int64_t id);
void consumer_rollback(struct consumer *c, int64_t id);
void consumer_abandon(struct consumer *c, const void *owner);
/* Moves the cursor to a position from the source's `locate`, and resumes a stopped consumer. */
void consumer_seek(struct consumer *c, const char *cursor);
/* Once the event loop has ended: calls the output's `drain`. */
void consumer_drain(struct consumer *c, int64_t deadline_ms);

/* Stopping. An output that fails for good stops its consumer, and nothing else. The reader goes on
 * until the ring is full, and the cursor stays before the first unacknowledged entry. */

/* Logs `why`, and reports it until consumer_resume, a seek or another filter resumes the consumer.
 * It does nothing while the reader has yet to store its first position, so call it again when
 * woken: a reload at that point would miss the changes since the first start. */
void consumer_stop(struct consumer *c, const struct error *why);
bool consumer_stopped(const struct consumer *c);
void consumer_resume(struct consumer *c);
/* The reader's status with the consumer's own failures added. A stopped consumer's state and error
 * replace the reader's. Returns false, and leaves *out alone, if the reader has not started. */
bool consumer_status(const struct consumer *c, struct reader_status *out);
/* Returns false, and leaves *out alone, if no output is open. */
bool consumer_output_status(const struct consumer *c, struct output_status *out);

/* These may be called on any thread. */
const struct instance_settings *consumer_settings(const struct consumer *c);
/* NULL outside a cluster. */
const struct leadership *consumer_leadership(const struct consumer *c);

/* The address of the server that leads instead of this one, or "" if none is known. */
const char *consumer_leader_address(const struct consumer *c);
struct state *consumer_daemon_state(const struct consumer *c);
/* The same before and after a reload. */
struct instance_state *consumer_stored_state(const struct consumer *c);
struct ring *consumer_ring(const struct consumer *c);
struct batches *consumer_batches(const struct consumer *c);
struct consumer_stats *consumer_stats(struct consumer *c);
