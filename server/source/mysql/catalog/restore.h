/* restore.h: what the instance knew of its tables earlier, for reading a part of the log again. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* context->history has been left (undo_log_leave), and then filled by catalog_read for at->place.
 * Improves it with the earlier states that belong to this server's log. end is where that ended
 * just before the reading. */
MUST_CHECK bool replay_restore(const struct source_context *context, struct session *s,
                               const struct position *at, const struct log_place *end,
                               struct error *err);
/* Drops the earlier states whose log has been purged. It connects only if there are any. oldest is
 * the first file as of the last call, or zeroed. A failure puts the work off to the next call. */
void replay_prune(const struct source_context *context, const struct route *route,
                  struct log_place *oldest);
