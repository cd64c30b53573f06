/* backlog.h: where an instance stands in its source's log. That takes a connection to the source,
 * so it is found out only for someone who asks, and kept in the instance's notes. Event loop only.
 */
#pragma once

#include "admin/command.h"

/* Starts a survey or queues one, unless one runs or the last began at since_ms (by clock_ms) or
 * later. Returns whether one is worth waiting for: a queued one is while the queue moves. */
bool backlog_refresh(struct admin_context *context, struct instance *i, int64_t since_ms);
/* The same for someone who asks whether the instance is healthy, however often they ask. */
bool backlog_refresh_health(struct admin_context *context, struct instance *i);
/* The last result, or all unknown if there is none that is recent. */
struct backlog backlog_recent(struct instance *i);
/* Whether it found that the log does not have the cursor's place. */
bool backlog_misses_cursor(struct instance *i);
/* Why the source did not give one, or NULL. */
const char *backlog_failure(struct instance *i);
