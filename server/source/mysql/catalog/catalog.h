/* catalog.h: the schema history's first contents, and an operator's corrections to it. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/source.h"

/* Fills an empty history with the structure that every table had at start, which lies between two
 * transactions and not after the log's end. It locks nothing that a SELECT would not, and DDL may
 * run meanwhile. A table whose structure at start cannot be worked out is stored as unknown. */
MUST_CHECK bool mysql_catalog_read(struct mysql_session *s, const struct binlog_pos *start,
                                   struct history *h, struct error *err);
/* The same for a start that is merely the log's end of a moment ago. If DDL since then has left
 * some row without a known structure, *start moves on to a later end, at which all are known. */
MUST_CHECK bool mysql_catalog_read_at_end(struct mysql_session *s, struct binlog_pos *start,
                                          struct history *h, struct error *err);

/* These take a history through the statements in [from, to): backwards, and forwards. */
MUST_CHECK bool mysql_catalog_undo(struct mysql_session *s, const struct binlog_pos *from,
                                   const struct binlog_pos *to, struct history *h,
                                   struct error *err);
MUST_CHECK bool mysql_catalog_redo(struct mysql_session *s, const struct binlog_pos *from,
                                   const struct binlog_pos *to, struct history *h,
                                   struct error *err);
struct binlog_query;
void mysql_catalog_apply_query(const struct binlog_query *query,
                               const struct mysql_server_info *server, struct buf *scratch,
                               struct history *h);

/* source_ops.schema, for a reader that stands at `at` on the server with the given identity. */
MUST_CHECK bool mysql_override_schema(const struct source_context *context, struct mysql_session *s,
                                      const char *identity, const struct binlog_pos *at,
                                      const struct schema_override *request, struct buf *text,
                                      struct buf *changes, struct error *err);

/* The stored orders that wait for the reader. Make one for each run, once the history is filled.
 * Both arguments must outlive it. Orders given on another server are dropped from the history. */
struct mysql_overrides *mysql_overrides_new(const struct source_context *context,
                                            const struct mysql_server_info *server);
void mysql_overrides_free(struct mysql_overrides *a);
/* Carries out the orders that hold from `at` on or earlier, and drops those that it is past. Call
 * it before the first event, after each transaction, and after DDL inside one, with the place of
 * the next event. It costs next to nothing when nothing is due. */
void mysql_overrides_apply_due(struct mysql_overrides *a, const struct binlog_pos *at);
