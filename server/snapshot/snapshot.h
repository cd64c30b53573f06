/* snapshot.h: merges the existing rows of tables into an instance's stream. Reader thread only.
 *
 * A source calls the first five with context->snapshot, and they do nothing if that is NULL. The
 * history's keys that start with "snapshot/" belong to this folder. */
#pragma once

#include "source/table_reader.h"

struct snapshot;

enum snapshot_status {
    SNAPSHOT_IDLE,    /* there is nothing to do */
    SNAPSHOT_WAITING, /* read the log, and call again within some milliseconds even if it is idle */
    SNAPSHOT_AGAIN,   /* a chunk was sent at the log's end: call again without waiting for more */
    SNAPSHOT_REFUSED, /* by the sink: the run must return */
};

/* Call it between transactions, after emitter_commit, as often as you like: it costs next to
 * nothing when it has nothing to do. It reads at most one chunk. scanner is the same throughout a
 * run. */
MUST_CHECK enum snapshot_status snapshot_step(struct snapshot *s, struct table_reader *scanner);
/* Call it before a scanner is closed. If that is the run's, it ends a read that is under way. */
void snapshot_forget_table_reader(struct snapshot *s, const struct table_reader *scanner);
/* Whether there is anything to do. */
bool snapshot_busy(struct snapshot *s);

/* Call these for each statement in the log that changes a table or its rows, wanted or not, before
 * its emitter_commit. A NULL table stands for all of the schema, and a NULL schema for all schemas.
 */
void snapshot_altered(struct snapshot *s, struct table_name name);
void snapshot_renamed(struct snapshot *s, struct table_name from, struct table_name to);

/* The rest is for whoever runs the source. */

struct snapshot_queue;

/* context has its filter, history and sink, and like the others outlives the snapshot. */
struct snapshot *snapshot_new(const struct source_context *context,
                              const struct table_reader_ops *ops, struct snapshot_queue *docket,
                              const char *spool_dir);
void snapshot_free(struct snapshot *s);
/* Before each run: goes back to what the history says. Fails if the sink refuses. */
MUST_CHECK bool snapshot_rewind(struct snapshot *s);
/* Before the commit of a first position, such as that of a seek: the log that the unfinished orders
 * have followed breaks off there, so each starts again from its first row. */
void snapshot_restart(struct snapshot *s);
