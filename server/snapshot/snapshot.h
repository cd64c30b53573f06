/* snapshot.h: merges the existing rows of tables into an instance's stream. Reader thread only.
 *
 * A source calls the functions of the first part with context->snapshot. They do nothing if that is
 * NULL. The history's keys that start with "snapshot/" belong to this folder. */
#pragma once

#include "source/table_reader.h"

struct snapshot;

enum snapshot_status {
    SNAPSHOT_IDLE,    /* there is nothing to do */
    SNAPSHOT_WAITING, /* read changes, and call again within milliseconds even if none come */
    SNAPSHOT_AGAIN,   /* a chunk was sent: call again without waiting for changes */
    SNAPSHOT_REFUSED, /* the emitter failed: the source's run must return */
};

/* Advances the snapshots by at most one chunk. Call it between transactions, after emitter_commit.
 * It costs next to nothing when no snapshot is running. table_reader must be the same throughout a
 * run. */
MUST_CHECK enum snapshot_status snapshot_step(struct snapshot *s,
                                              struct table_reader *table_reader);
/* Call it before any table reader is closed. If table_reader is the one that snapshot_step got, a
 * read that is under way is ended. */
void snapshot_detach_table_reader(struct snapshot *s, const struct table_reader *table_reader);
/* Whether snapshot_step has anything to do. */
bool snapshot_busy(struct snapshot *s);

/* As emitter_note_altered, for this destination alone. */
void snapshot_altered(struct snapshot *s, struct table_name name);

/* The second part is for the instance's reader, which runs the source. */

struct snapshot_queue;

/* context must have its filter, history and emitter. All arguments must outlive the snapshot. */
struct snapshot *snapshot_new(const struct source_context *context,
                              const struct table_reader_ops *ops, struct snapshot_queue *queue,
                              const char *spool_dir);
void snapshot_free(struct snapshot *s);
/* Call it before each run: takes the tasks back to the progress that the history has. Returns false
 * if the emitter fails. */
MUST_CHECK bool snapshot_rewind(struct snapshot *s);
/* Call it before a first position is committed, as after a seek. Changes may have been skipped, so
 * each unfinished request starts again from its first row. */
void snapshot_restart(struct snapshot *s);
