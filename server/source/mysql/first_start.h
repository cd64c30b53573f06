/* first_start.h: where an instance begins that has no cursor of its own: at canal's cursor, else at
 * the configured position, else at the end of the binlog. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* Appends to text a phrase such as "the configured GTID set". canal_cursor may be NULL. Returns
 * false if the start is at the end of the binlog. */
bool mysql_first_start_describe(const struct instance_settings *settings, const struct endpoint *e,
                                const struct canal_cursor *canal_cursor, struct buf *text);
MUST_CHECK bool mysql_first_start_locate(struct mysql_session *s,
                                         const struct canal_cursor *canal_cursor,
                                         struct mysql_position *out, struct error *err);
/* For source_ops.preflight_first_start. */
MUST_CHECK bool mysql_preflight_first_start(const struct source_context *context, struct buf *text,
                                            struct error *err);
