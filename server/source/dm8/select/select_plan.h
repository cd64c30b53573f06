/* select_plan.h: how a snapshot reads one table: its key, its columns and its condition. See
 * source/table_reader.h for the terms. */
#pragma once

#include "schema/history.h"
#include "source/dm8/session.h"
#include "source/table_reader.h"

struct dm8_select_plan;

/* Takes ownership of t, whose definition must be known, and sets info. history has the field
 * filters. where may be NULL. Returns NULL on failure. */
struct dm8_select_plan *dm8_select_plan_new(struct dm8_session *s, struct dm8_table *t,
                                            struct history *history, const char *where,
                                            struct table_reader_info *info, struct error *err);
void dm8_select_plan_free(struct dm8_select_plan *plan);
const struct dm8_table *dm8_select_plan_table(const struct dm8_select_plan *plan);

/* Implements table_reader_ops.read. as_of is an SCN, or 0 for the present. */
MUST_CHECK bool dm8_select_plan_read(struct dm8_select_plan *plan, struct dm8_session *s,
                                     uint64_t as_of, const struct table_reader_request *request,
                                     struct chunk *chunk, struct table_reader_result *result,
                                     struct error *err);
/* Implements table_reader_ops.parse_key. */
MUST_CHECK bool dm8_select_plan_parse_key(const struct dm8_select_plan *plan, size_t column,
                                          struct span given, struct buf *text, struct error *err);
