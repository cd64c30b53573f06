/* undo_log.h: the earlier states of a schema history, for a seek backwards.
 *
 * Each commit that changes records adds a step to the log: the positions before and after it, and
 * the values that it replaced. So does a seek. The steps from one seek to the next make a segment,
 * which covers the part of the binlog or redo archive that was read in that time.
 *
 * Steps are lasting records. They are stored with the cursor like all others, but a reader's
 * history holds only their numbers, so that its memory does not grow with them. */
#pragma once

#include "base/error.h"
#include "schema/history.h"

/* The keys of steps, and no others, sort from the first of these to before the second. */
#define UNDO_LOG_STEPS "undo/step/"
#define UNDO_LOG_STEPS_END "undo/step0"

struct undo_log_store {
    /* Adds to a history the stored records whose keys sort from first to before end. May be NULL.
     */
    bool (*load)(void *arg, struct span first, struct span end, struct history *h,
                 struct error *err);
    void *arg;
};

bool undo_log_has_steps(const struct history *h);
/* Whether h holds the records that undo_log_leave has saved. It does from that call until the next
 * commit. */
bool undo_log_has_saved_state(const struct history *h);
/* Adds those saved records to another history. */
void undo_log_copy_saved_state(const struct history *h, struct history *to);

/* Begins the log for a history at position that was stored without one. The changes are pending. */
void undo_log_begin(struct history *h, const char *position);
/* Before a source reads its catalog anew: drops every record but the lasting ones, and keeps them
 * as the end of a segment. position is where they stand, or NULL if there are none. */
void undo_log_leave(struct history *h, const char *position);
/* Appends to changes (base/write_batch.h) the step for h's pending changes, which lead from one
 * position to another, and the removal of pruned steps. Call it before history_changes. */
void undo_log_commit(struct history *h, struct span from, struct span to, struct buf *changes);

/* What the source knows about positions. */
struct undo_log_search {
    const char *target;
    /* Whether the binlog or redo archive that is now being read has position, and so all that led
     * up to it. */
    bool (*in_log)(void *arg, const char *position);
    /* Whether `at` lies at or after `to`. from is the position just before `to`, or NULL. */
    bool (*reached)(void *arg, const char *at, const char *from, const char *to);
    /* Gets, at least once, each value that a record had after target in any segment of this log,
     * and returns true. It may miss foreign keys. */
    bool (*visit)(void *arg, struct span key, struct span value);
    void *arg;
};

/* The kept state that is of most use for a target. */
struct undo_log_match {
    enum {
        UNDO_MATCH_NONE,
        UNDO_MATCH_LATER,   /* it is that of position, which lies after the target */
        UNDO_MATCH_EARLIER, /* position lies before the target, or is the target */
        UNDO_MATCH_EXACT,   /* a segment covers the target; there is no position */
    } kind;
    struct history *history; /* without lasting records */
    char *position;
};

/* Call it after undo_log_leave. Clear the result, also after a failure. */
MUST_CHECK bool undo_log_find(const struct history *h, struct undo_log_store store,
                              const struct undo_log_search *search, struct undo_log_match *out,
                              struct error *err);
void undo_log_match_clear(struct undo_log_match *m);

/* After undo_log_leave: drops all earlier states. */
void undo_log_forget(struct history *h);
/* Drops the oldest steps, as far as no position that the source still has can need them. */
MUST_CHECK bool undo_log_prune(struct history *h, struct undo_log_store store,
                               bool (*purged)(void *arg, const char *position), void *arg,
                               struct error *err);
