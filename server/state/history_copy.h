/* history_copy.h: copies of an instance's stored schema history, for tail, check and verify, which
 * read the source beside the instance's reader. */
#pragma once

#include "state/state.h"

/* Replaces *row with the instance's, and returns the history at its cursor, which the caller
 * frees. Returns NULL if the disk cannot be read. */
struct history *history_copy_at_cursor(struct instance_state *in, struct state_row *row);

/* Appends the records of schema/column_filter.h as changes (base/write_batch.h), with a record of
 * the cursor that they belong to. Waits for the disk. */
MUST_CHECK bool history_copy_export_filters(struct instance_state *in, struct buf *records,
                                            struct error *err);
/* The same into a history. */
MUST_CHECK bool history_copy_load_filters(struct instance_state *in, struct history *h,
                                          struct error *err);
