/* preflight.h: what a MySQL or MariaDB server must offer before its binlog can be read. */
#pragma once

#include "db/mysql_session.h"
#include "source/source.h"

/* Runs the essential checks, for each connect. The error is transient, and names the statement or
 * setting that fixes it. */
MUST_CHECK bool mysql_preflight_source(struct mysql_session *s,
                                       const struct source_context *context, struct error *err);
/* Logs a warning if the filter matches no table of context->history. */
void mysql_preflight_filter(const struct source_context *context);
/* For source_ops.preflight. */
void mysql_preflight(const struct source_context *context, const char *cursor,
                     struct check_report *report);
