/* table_reader.h: DM8's part in a snapshot. */
#pragma once

#include "source/table_reader.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/ddl/schema.h"

extern const struct scan_ops dm8_scan;

/* The scanner of a running reader. Borrows everything; dm8_scan.close frees it. */
struct scanner *dm8_scanner_new(const struct source_context *context, const struct dm8_miner *miner,
                                const struct dm8_tables *tables);
/* Call these after each commit and each poll of the miner, and before snapshot_step. */
void dm8_scanner_committed(struct scanner *s, const struct dm8_commit *commit);
/* all_archived: the archives have all that the server had flushed before that poll. */
void dm8_scanner_polled(struct scanner *s, enum dm8_poll result, bool all_archived);
