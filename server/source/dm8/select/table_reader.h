/* table_reader.h: DM8's part in a snapshot. */
#pragma once

#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/poll.h"
#include "source/table_reader.h"

extern const struct table_reader_ops dm8_table_reader_ops;

/* The table reader of a running reader. Borrows everything; dm8_table_reader_ops.close frees it. */
struct table_reader *dm8_table_reader_new(const struct source_context *context,
                                          const struct dm8_poll *poller,
                                          const struct dm8_schema *tables);
/* Call these after each commit and each poll of LogMiner, and before snapshot_step. */
void dm8_table_reader_committed(struct table_reader *s, const struct dm8_commit *commit);
/* all_archived: the archives have all that the server had flushed before that poll. */
void dm8_table_reader_polled(struct table_reader *s, enum dm8_poll_result result,
                             bool all_archived);
