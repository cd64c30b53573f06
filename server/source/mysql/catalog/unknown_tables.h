/* unknown_tables.h: the tables at which a reader would stop after a seek, for want of their
 * structure. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* source_ops.list_unknown, for a position that has been parsed. It reads the catalog, and the log
 * from there to its end. */
MUST_CHECK bool mysql_list_unknown_tables(const struct source_context *context,
                                          struct mysql_session *s, const struct mysql_position *at,
                                          struct map *tables, struct error *err);
