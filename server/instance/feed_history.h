/* feed_history.h: what a source does for its schema history, done for a reader that replays. Reader
 * thread only. The changes are pending afterwards. */
#pragma once

#include "source/source.h"
#include "store/changelog_reader.h"

/* For a first start or a seek: takes the table definitions of the position at which r was opened.
 * position is the reader's, or NULL. with_columns also replaces the field filters' records.
 * Returns false if they cannot be read. */
MUST_CHECK bool feed_history_adopt(const struct source_context *context,
                                   const struct changelog_reader *r, const char *position,
                                   bool with_columns);
/* Does steps 1 to 3 of schema/column_filter.h, with the DDL that the change log has. */
void feed_history_update_columns(const struct source_context *context,
                                 const struct changelog_query *query, const char *position);
/* Drops the undo log's steps from before the source's oldest position, for which it connects. */
void feed_history_prune(const struct source_context *context);
