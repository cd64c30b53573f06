/* restore.h: restores the schema history from the undo log (schema/undo_log.h) after a seek, so
 * that a part of the binlog is read again with the table definitions of its time. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* Improves context->history with its earlier states that belong to this server's binlog. Call it
 * after undo_log_leave and then mysql_catalog_read for at->pos. end is where the binlog ended just
 * before the catalog was read. */
MUST_CHECK bool mysql_history_restore(const struct source_context *context, struct mysql_session *s,
                                      const struct mysql_position *at, const struct binlog_pos *end,
                                      struct error *err);
/* Drops the earlier states whose binlog has been purged, and connects only if the undo log has
 * steps. *oldest is the source's first binlog file as of the last call, or zeroed. After a failure
 * the next call tries again. */
void mysql_history_prune(const struct source_context *context,
                         const struct mysql_conn_params *conn_params, struct binlog_pos *oldest);
