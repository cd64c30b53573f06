/* column_filter.h: keeps the field filters' records (schema/column_filter.h) in step with the log.
 */
#pragma once

#include "schema/column_filter.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/position.h"
#include "source/source.h"

/* Call it before the reader applies a statement to the history. */
void mysql_column_filter_follow(const struct mysql_statement_input *in, struct history *h);
/* For a table that an operator's order adds to the history: see column_filter_inherit. */
MUST_CHECK bool mysql_column_filter_inherit(const struct source_context *context,
                                            struct mysql_session *s, struct table_name name,
                                            const struct mysql_table *t, struct buf *changes,
                                            struct error *err);

/* Brings the records to `at`, for which the catalog has just been read. stored is the position that
 * the run was given, or NULL. */
MUST_CHECK bool mysql_column_filter_move(const struct source_context *context,
                                         struct mysql_session *s, const char *stored,
                                         const struct mysql_position *at, struct error *err);
/* Call it before each run reads from `at`. It takes up changed settings, and checks their names. */
MUST_CHECK bool mysql_column_filter_start(const struct source_context *context,
                                          struct mysql_session *s, const struct mysql_position *at,
                                          struct error *err);

/* source_ops.update_column_filter */
MUST_CHECK bool mysql_column_filter_update(const struct source_context *context, struct error *err);
