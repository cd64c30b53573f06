/* rewind.h: recovers earlier table definitions from the undo log, for a seek backwards. */
#pragma once

#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/archives.h"
#include "source/source.h"

/* As dm8_catalog_at(), but definitions that later DDL has destroyed come from the undo log. Call
 * undo_log_leave() on context->history first. */
MUST_CHECK bool dm8_rewind_schema(const struct source_context *context, struct dm8_session *s,
                                  const struct dm8_position *at, struct dm8_schema *tables,
                                  struct error *err);
/* The catalog numbers columns by position. This gives the columns of `tables`, just read from
 * it, the ids that they had at undo_log_leave(), if that has been called. dm8_rewind_schema()
 * calls it. */
void dm8_rewind_inherit_ids(const struct history *history, struct dm8_schema *tables);
/* Drops the undo log's states whose archives are gone. *oldest is the archives' first LSN as of
 * the last call, or 0. After a failure, the next call tries again. */
void dm8_rewind_prune(const struct source_context *context, const struct dm8_session *s,
                      const struct dm8_archives *archives, uint64_t *oldest);
/* source_ops.list_unknown */
bool dm8_list_unknown(const struct source_context *context, const char *position, struct map *names,
                      struct error *err);
