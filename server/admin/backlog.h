/* backlog.h: how much of the source's binlog or redo archive lies before and after an instance's
 * cursor. A backlog query needs a connection to the source, so one is made only when the status,
 * the metrics or /healthz are asked for. Its result is kept in struct instance_stats. Event loop
 * only. */
#pragma once

#include "admin/command.h"

/* Starts or queues a query for i, unless one is running or the last began at since_ms (by clock_ms)
 * or later. Returns whether the caller should wait: true while the query is not overdue, or while
 * it is queued and the queue moves. */
bool backlog_refresh(struct admin_context *context, struct instance *i, int64_t since_ms);
/* As backlog_refresh, at an interval that suits the health of i, however often it is called. */
bool backlog_refresh_health(struct admin_context *context, struct instance *i);
/* The last query's result, or backlog_unknown() if that query failed or is too old. */
struct backlog backlog_recent(struct instance *i);
/* Whether a recent query found that the source has, or does not have, the position from which it
 * would be read after a restart. */
bool backlog_finds_cursor(struct instance *i);
bool backlog_misses_cursor(struct instance *i);
/* Why the last query failed or the running one is overdue, or NULL. */
const char *backlog_failure(struct instance *i);
