/* admin.h: answers an operator's requests and the status queries: seek, backlog, lag and canalctl
 * schema. Each function is a member of struct source_ops, which describes it, and opens a session
 * of its own. */
#pragma once

#include "source/source.h"

bool dm8_admin_locate(const struct source_context *context, const char *cursor,
                      const struct seek *seek, struct buf *position, struct buf *effect,
                      struct error *err);
bool dm8_admin_backlog(const struct source_context *context, const char *read, const char *cursor,
                       struct backlog *backlog, struct error *err);
bool dm8_admin_next_change_time(const struct source_context *context, const char *position,
                                int64_t *time_ms, struct error *err);
bool dm8_admin_override_schema(const struct source_context *context, const char *position,
                               const struct schema_override *request, struct buf *text,
                               struct buf *changes, struct error *err);
bool dm8_preflight_first_start(const struct source_context *context, struct buf *text,
                               struct error *err);
