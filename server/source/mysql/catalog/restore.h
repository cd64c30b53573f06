/* restore.h: what the instance knew of its tables earlier, for reading a part of the log again. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* context->history has been left (undo_log_leave), and then filled by mysql_catalog_read for
 * at->place. Improves it with the earlier states that belong to this server's log. end is where
 * that ended just before the reading. */
MUST_CHECK bool mysql_history_restore(const struct source_context *context, struct mysql_session *s,
                                      const struct mysql_position *at, const struct binlog_pos *end,
                                      struct error *err);
/* Drops the earlier states whose log has been purged. It connects only if there are any. oldest is
 * the first file as of the last call, or zeroed. A failure puts the work off to the next call. */
void mysql_history_prune(const struct source_context *context,
                         const struct mysql_conn_params *conn_params, struct binlog_pos *oldest);
