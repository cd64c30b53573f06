/* column_filter_records.h: the column filters' stored records, for tail, check and verify, which
 * read the source beside the instance's reader. */
#pragma once

#include "state/state.h"

/* Appends the records of schema/column_filter.h as changes (base/write_batch.h), with a record of
 * the cursor that they belong to. Waits for the disk. */
MUST_CHECK bool column_filter_records_export(struct instance_state *in, struct buf *records,
                                             struct error *err);
/* The same into a history. */
MUST_CHECK bool column_filter_records_load(struct instance_state *in, struct history *h,
                                           struct error *err);
