/* rewind.h: what the instance knew of its tables earlier, for mining a part of the log again. */
#pragma once

#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/archives.h"
#include "source/source.h"

/* As dm8_catalog_at, but what later DDL has destroyed is taken from the undo log. context->history
 * has been left: see undo_log_leave. */
MUST_CHECK bool dm8_rewind_schema(const struct source_context *context, struct dm8_session *s,
                                  const struct dm8_position *at, struct dm8_schema *ts,
                                  struct error *err);
/* For tables that have just been read from the catalog, which numbers columns by position: gives
 * them the ids that they had when history was left, if it has been. dm8_rewind_schema() calls it.
 */
void dm8_rewind_inherit_ids(const struct history *history, struct dm8_schema *ts);
/* Drops the earlier states whose archives are gone. *oldest is their first LSN as of the last call,
 * or 0. A failure puts the work off to the next call. */
void dm8_rewind_prune(const struct source_context *context, const struct dm8_session *s,
                      const struct dm8_archives *archives, uint64_t *oldest);
/* See struct source_ops. */
bool dm8_list_unknown(const struct source_context *context, const char *position,
                      struct map *tables, struct error *err);
