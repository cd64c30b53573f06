/* column_filter.h: reports DM8's DDL to the field filters (schema/column_filter.h), so that
 * their records follow renamed tables and columns. */
#pragma once

#include "schema/column_filter.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/session.h"
#include "source/source.h"

/* Call it for each statement that the reader applies to `tables`. It also notes s for the change
 * log. */
void dm8_column_filter_apply_ddl(const struct source_context *context,
                                 const struct dm8_ddl_event *s, const struct dm8_schema *tables);
/* Fails with a fatal error if a field filter has a name that does not fit t. */
MUST_CHECK bool dm8_column_filter_validate(struct history *h, const struct dm8_table *t,
                                           struct error *err);
/* Has replay do the same. notes may be NULL. */
void dm8_column_filter_note(struct buf *notes, const struct dm8_table *t);

/* Whether an unparsed statement, which could have renamed a column, has made t unknown. */
bool dm8_column_filter_may_be_renamed(const struct dm8_table *t);
/* Whether the definition of the unknown table t may be read from the catalog without an
 * override. It may not if an unparsed statement could have renamed a hidden column. */
bool dm8_column_filter_trusts_catalog(struct history *h, const struct dm8_table *t);

/* Moves the filter's records to `at`, for which `tables` has just been read from the catalog. */
MUST_CHECK bool dm8_column_filter_move(const struct source_context *context, struct dm8_session *s,
                                       const struct dm8_schema *tables,
                                       const struct dm8_position *at, struct error *err);
/* Call it before each run reads from `at`. It applies changed settings, and validates the names
 * in them. */
MUST_CHECK bool dm8_column_filter_start(const struct source_context *context, struct dm8_session *s,
                                        const struct dm8_schema *tables,
                                        const struct dm8_position *at, struct error *err);

/* source_ops.update_column_filter */
MUST_CHECK bool dm8_column_filter_update(const struct source_context *context, struct error *err);
/* source_ops.each_table */
void dm8_column_filter_each_table(struct history *h, source_table_fn *visit, void *arg);
