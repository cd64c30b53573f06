/* column_filter.h: carries the field filters' records (schema/column_filter.h) over MySQL's DDL, so
 * that a hidden column stays hidden when it or its table is renamed. */
#pragma once

#include "source/mysql/ddl/statement.h"
#include "source/mysql/position.h"
#include "source/source.h"

/* Applies a statement to the records, and notes it for the change log. Call it before the statement
 * is applied to the history's tables. */
void mysql_column_filter_apply_ddl(const struct source_context *context,
                                   const struct mysql_statement_input *in);
/* For a table t that an override or the catalog adds to the history: appends to changes the records
 * by which t inherits a field filter. See column_filter_inherit. */
MUST_CHECK bool mysql_column_filter_inherit(const struct source_context *context,
                                            struct mysql_session *s, struct table_name name,
                                            const struct mysql_table *t, struct buf *changes,
                                            struct error *err);

/* Moves the records to `at`, for which the catalog has just been read. stored is the position that
 * the run was given, or NULL. */
MUST_CHECK bool mysql_column_filter_move(const struct source_context *context,
                                         struct mysql_session *s, const char *stored,
                                         const struct mysql_position *at, struct error *err);
/* Applies changed settings to the records, and validates their names against the history. Call it
 * before each run reads from `at`. */
MUST_CHECK bool mysql_column_filter_start(const struct source_context *context,
                                          struct mysql_session *s, const struct mysql_position *at,
                                          struct error *err);

/* source_ops.update_column_filter */
MUST_CHECK bool mysql_column_filter_update(const struct source_context *context, struct error *err);
/* source_ops.each_table */
void mysql_column_filter_each_table(struct history *h, source_table_fn *visit, void *arg);
