/* instance.h: one destination: an instance, or a follower of one. It owns a reader, the ring that
 * the reader fills, and the consumer that empties it. What an instance shares with its followers is
 * in group.h. Event loop only. Nothing here waits, but instance_free before instance_ended. */
#pragma once

#include "instance/consumer.h"

/* What all instances share. */
struct instance_env {
    struct event_base *loop;
    struct state *state;
    const char *state_dir;
    bool state_sync; /* canald.state.sync=full */
    /* What sends an instance's batches, or NULL if canald does not send them. */
    const struct consumer_output_ops *(*output_of)(void *arg, const struct instance_settings *s);
    void *output_arg;
    struct election_ops *election_ops; /* NULL outside a cluster */
};

/* What the configuration directory says of an instance. */
struct instance_config {
    struct instance_settings *settings;
    struct canal_cursor *canal_cursor; /* or NULL */
};

struct instance;
/* Takes over what config holds. Unless it is lazy, the instance starts reading. shared is that of
 * its group, and must outlive it. */
struct instance *instance_new(const struct instance_env *env, struct instance_config config,
                              struct shared_reader *shared);
/* A new instance with the configuration of one that is retired. */
struct instance *instance_successor(struct instance *retired);
/* Freezes the cursor, and asks the reader and the consumer to end. A successor may then start
 * without waiting for them. */
void instance_retire(struct instance *i);
/* Whether a retired instance's threads have ended and it has no references, so it can be freed. */
bool instance_ended(struct instance *i);
void instance_free(struct instance *i);
/* A reference keeps the instance and its settings in memory, even if it is retired meanwhile. */
void instance_ref(struct instance *i);
void instance_unref(struct instance *i);

/* Starts the reader of a lazy instance. */
void instance_start(struct instance *i);
/* Pauses the reader, which stays paused across restarts. */
void instance_pause(struct instance *i);
/* Ends a pause, and makes a reader or a consumer that has failed try again. */
void instance_resume(struct instance *i);

/* NULL outside a cluster. */
const struct leadership *instance_leadership(const struct instance *i);
/* Whether the instance was made while this server was not its leader. A passive instance never
 * reads, and leaves its stored state alone. Winning the election replaces it with a successor. */
bool instance_is_passive(const struct instance *i);

const struct instance_settings *instance_settings(const struct instance *i);
struct instance_state *instance_stored_state(const struct instance *i);
bool instance_is_paused(const struct instance *i);
struct shared_reader *instance_shared_reader(const struct instance *i);
struct changelog *instance_changelog(const struct instance *i);
/* The scope (scope.h) that the consumer wants. The caller frees it. */
char *instance_scope(const struct instance *i);
/* Appends the position of the reader's last checkpoint, or else the cursor, if there is one. */
void instance_read_position(const struct instance *i, struct buf *position);
/* The same, but while the reader replays, the position up to which the source has been read. */
void instance_source_position(const struct instance *i, struct buf *position);
/* Whether the reader takes its changes from the change log. */
bool instance_is_replaying(const struct instance *i);
/* The statistics of whichever reader runs the source for i, with i's own counts of skips. */
void instance_source_stats(const struct instance *i, struct source_stats *out);
struct ring *instance_ring(const struct instance *i);
/* NULL while a lazy instance has not started. */
struct reader *instance_reader(const struct instance *i);
struct consumer *instance_consumer(const struct instance *i);
struct instance_stats *instance_stats(struct instance *i);
