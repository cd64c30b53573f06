/* feed.h: chooses where a reader gets its changes, and replays the change log for it. Reader thread
 * only.
 *
 * The change log comes first. A reader runs the source by itself only
 *
 *   - if the instance has no shared reader. Its own reader then also fills the change log;
 *   - for changes that the change log lacks, as after a seek or a damaged segment;
 *   - for what needs the source: a snapshot, an override, new names in a field filter, or rows that
 *     the shared reader could not decode.
 *
 * It returns to the change log as soon as that has its position. Both ways go through the reader's
 * emitter and history, so the change can be made anywhere, even inside a transaction. */
#pragma once

#include "instance/shared_reader.h"

/* The word by which a seek's position says that it was found in the change log. */
#define FEED_SEEK_WORD "changelog"

/* What the event loop may read. It outlives the feeds of its reader. */
struct feed_stats {
    atomic_bool replaying; /* or waiting for the shared reader */
    atomic_bool on_source;
    /* These two are by clock_ms. */
    atomic_int_fast64_t behind_since_ms; /* of a reader that is not at the newest record; or 0 */
    atomic_int_fast64_t may_return_ms;   /* from when a reader that is on the source may leave it */
};

/* All that the members point to must outlive the feed. */
struct feed_setup {
    const struct source_context *context;
    struct shared_reader *shared;
    struct ring *ring;                /* of context->emitter */
    struct instance_state *member;    /* NULL for an observer */
    struct snapshot_queue *snapshots; /* may be NULL */
    struct feed_stats *stats;
    /* The position is about to move without the source, so what that has kept is of no more use. */
    void (*left_source)(void *arg);
    void *arg;
};

struct feed;
/* client_filter is the one in context->filter. */
struct feed *feed_new(const struct feed_setup *setup, const char *client_filter);
/* f may be NULL. */
void feed_free(struct feed *f);

/* Replays for as long as it can. *position is from emitter_rewind, and is so again afterwards.
 * Returns true if the source's run is to be called, and then feed_end_source. Otherwise it has been
 * cancelled, or err says why it ended. */
bool feed_replay(struct feed *f, const char **position, struct error *err);
/* After the source's run and emitter_rewind. Returns true if feed_replay is to be called again at
 * once. Otherwise err, which it may have improved, stands. */
bool feed_end_source(struct feed *f, const char *position, struct error *err);

/* For emitter_setup.starting and emitter_setup.committed. */
void feed_on_start(struct feed *f);
bool feed_on_commit(struct feed *f, struct span position);
