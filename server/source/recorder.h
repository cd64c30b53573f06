/* recorder.h: the emitter's part in filling the change log. Reader thread only.
 *
 * Notes wait for the next entry and go into its record, so that the log has both or neither. Those
 * that no entry follows get a record of their own, ahead of the checkpoint.
 *
 * A commit takes effect once the ring has its checkpoint. If the appender then fails, the recorder
 * keeps the checkpoint, and recorder_flush must succeed before anything else is logged. */
#pragma once

#include "store/appender.h"

/* A zeroed one has no appender. */
struct recorder {
    struct appender *appender;
    struct buf notes; /* since the last entry or commit */

    /* Committed, and not yet logged. */
    struct buf committed_notes;
    struct buf changes; /* which wait for the next checkpoint that is logged */
    bool checkpoint_due;
};

/* Frees what r has, and zeroes it. */
void recorder_clear(struct recorder *r);

/* Makes the waiting notes part of what has been committed. */
void recorder_commit_notes(struct recorder *r);
/* Keeps those of changes (base/write_batch.h) that are to table definitions. */
void recorder_commit_changes(struct recorder *r, struct span changes);
/* Logs what has been committed. position is that of the last commit. */
MUST_CHECK bool recorder_flush(struct recorder *r, struct span position);

static inline bool recorder_is_flushed(const struct recorder *r)
{
    return !r->checkpoint_due && r->committed_notes.size == 0;
}
