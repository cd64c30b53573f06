/* table_reader.h: reads the tables of a DM8 server for snapshots. */
#pragma once

#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/poll.h"
#include "source/table_reader.h"

extern const struct table_reader_ops dm8_table_reader_ops;

/* Returns the table reader of a running stream. The arguments must outlive it.
 * dm8_table_reader_ops.close frees it. */
struct table_reader *dm8_table_reader_new(const struct source_context *context,
                                          const struct dm8_poll *poller,
                                          const struct dm8_schema *schema);
/* Call it after each commit is delivered, and before snapshot_step. */
void dm8_table_reader_committed(struct table_reader *reader, const struct dm8_commit *commit);
/* Call it after each poll of LogMiner, and before snapshot_step. all_archived says that the
 * archives have all that the server had flushed before that poll. */
void dm8_table_reader_polled(struct table_reader *reader, enum dm8_poll_result result,
                             bool all_archived);
