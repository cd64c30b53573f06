/* load.h: the structure of every table at one place in the log, while DDL runs. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* A session for queries of the whole catalog, which may take minutes. */
struct session *snapshot_open_session(const struct route *route, struct error *err);

/* Fills an empty history on a connection of its own. *place is what the log's end was at some
 * moment during the call. */
MUST_CHECK bool snapshot_take(const struct route *route, struct history *h, struct log_place *place,
                              struct error *err);

/* Copies the records whose keys start with prefix, for trying something out on them. */
void snapshot_copy(struct history *from, const char *prefix, struct history *to);
