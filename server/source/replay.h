/* replay.h: gives a destination the records of a change log (store/record.h), in place of a run of
 * its source. Reader thread only.
 *
 * The records were made under filters as wide as the destination's, or wider. Replay applies the
 * destination's own, with the help of the notes (note.h), and makes the stops that its source would
 * make. It needs no connection. It feeds context->emitter, so a transaction may be begun from the
 * log and finished from the source, or the reverse. That emitter must have no appender. */
#pragma once

#include "source/source.h"
#include "store/record.h"

struct replay;

/* context is as for source_ops.open, and must outlive the result. */
struct replay *replay_new(const struct source_context *context);
void replay_free(struct replay *r);

/* Call it after emitter_rewind, before each stretch of records. A stretch starts just after the
 * checkpoint of the emitter's position. hides_columns says that the destination's field filters
 * differ from those that the records were made under. */
void replay_begin(struct replay *r, bool hides_columns);

enum replay_result {
    REPLAY_OK,
    /* The run was cancelled, the emitter failed, or err is a fatal error such as rows-missing. */
    REPLAY_FAILED,
    /* The records will not do for this transaction, so read it from the source. err says why, and
     * is to be reported if the source no longer has it. */
    REPLAY_NEEDS_SOURCE,
};

/* Any result but REPLAY_OK ends the stretch. */
MUST_CHECK enum replay_result replay_record(struct replay *r, const struct record *record,
                                            struct error *err);

/* The rest stands in for steps 1 to 3 of schema/column_filter.h. */

/* Whether the field filters' records need none of those steps. Changes nothing. */
bool replay_column_filter_is_current(const struct source_context *context);
/* Whether record.note has DDL. Ask it for entries as well as for RECORD_NOTE: DDL that gave an
 * entry is noted with that entry. */
bool replay_note_is_ddl(struct span note);
/* Takes the steps with the DDL of the change log. Each span has the notes for which
 * replay_note_is_ddl is true, oldest first, from buf_add_counted with the width 4. They lead to the
 * log's end: the first from where the field filters' records stand, and the second from the
 * position at which replay is to begin. */
void replay_update_column_filter(const struct source_context *context, struct span ahead_of_records,
                                 struct span ahead_of_position);
