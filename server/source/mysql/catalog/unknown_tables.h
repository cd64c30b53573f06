/* unknown_tables.h: predicts the tables at which the reader would stop after a seek, because their
 * definitions would be unknown. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* source_ops.list_unknown, for a position that has been parsed. It reads the catalog, and the
 * binlog from `at` to its end. */
MUST_CHECK bool mysql_list_unknown_tables(const struct source_context *context,
                                          struct mysql_session *s, const struct mysql_position *at,
                                          struct map *tables, struct error *err);
