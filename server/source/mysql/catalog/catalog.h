/* catalog.h: the schema history's first contents, and an operator's corrections to it. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/source.h"

/* Fills an empty history with the structure that every table had at start, which lies between two
 * transactions and not after the log's end. It locks nothing that a SELECT would not, and DDL may
 * run meanwhile. A table whose structure at start cannot be worked out is stored as unknown. */
MUST_CHECK bool catalog_read(struct session *s, const struct log_place *start, struct history *h,
                             struct error *err);
/* The same for a start that is merely the log's end of a moment ago. If DDL since then has left
 * some row without a known structure, *start moves on to a later end, at which all are known. */
MUST_CHECK bool catalog_read_at_end(struct session *s, struct log_place *start, struct history *h,
                                    struct error *err);

/* These take a history through the statements in [from, to): backwards, and forwards. */
MUST_CHECK bool catalog_undo(struct session *s, const struct log_place *from,
                             const struct log_place *to, struct history *h, struct error *err);
MUST_CHECK bool catalog_redo(struct session *s, const struct log_place *from,
                             const struct log_place *to, struct history *h, struct error *err);
struct query;
void catalog_apply_query(const struct query *query, const struct server *server,
                         struct buf *scratch, struct history *h);

/* source_ops.schema, for a reader that stands at `at` on the server with the given identity. */
MUST_CHECK bool catalog_order(const struct source_context *context, struct session *s,
                              const char *identity, const struct log_place *at,
                              const struct schema_request *request, struct buf *text,
                              struct buf *changes, struct error *err);

/* The stored orders that wait for the reader. Make one for each run, once the history is filled.
 * Both arguments must outlive it. Orders given on another server are dropped from the history. */
struct agenda *agenda_new(const struct source_context *context, const struct server *server);
void agenda_free(struct agenda *a);
/* Carries out the orders that hold from `at` on or earlier, and drops those that it is past. Call
 * it before the first event, after each transaction, and after DDL inside one, with the place of
 * the next event. It costs next to nothing when nothing is due. */
void agenda_obey(struct agenda *a, const struct log_place *at);
