/* start.h: decides, on each connect, where in this server's binlog the reading goes on. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* stored is the position last committed, or NULL on a first start. On success `at` is a position of
 * this server, and the history has the table definitions at that position. Returns false on an
 * error, or with err untouched if the emitter refuses. */
MUST_CHECK bool mysql_start_reading(const struct source_context *context, struct mysql_session *s,
                                    const char *stored, struct mysql_position *at,
                                    struct error *err);
