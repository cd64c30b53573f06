/* catalog.h: the initial schema load, which fills a schema history for a position in the binlog,
 * and moving a history over the DDL between two positions. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/source.h"

/* Fills an empty history with the definition that every table had at start, which lies between two
 * transactions and not after the binlog's end. The load locks nothing that a SELECT would not, and
 * DDL may run meanwhile. A table whose definition at start cannot be worked out is stored as
 * unknown. */
MUST_CHECK bool mysql_catalog_read(struct mysql_session *s, const struct binlog_pos *start,
                                   struct history *h, struct error *err);
/* As mysql_catalog_read, for a start that is merely a recent end of the binlog. If DDL since then
 * has left some row without a known definition, *start moves on to a later end, at which all are
 * known. */
MUST_CHECK bool mysql_catalog_read_at_end(struct mysql_session *s, struct binlog_pos *start,
                                          struct history *h, struct error *err);

/* These move h over the statements in [from, to): backwards from `to`, and forwards from `from`. */
MUST_CHECK bool mysql_catalog_undo(struct mysql_session *s, const struct binlog_pos *from,
                                   const struct binlog_pos *to, struct history *h,
                                   struct error *err);
MUST_CHECK bool mysql_catalog_redo(struct mysql_session *s, const struct binlog_pos *from,
                                   const struct binlog_pos *to, struct history *h,
                                   struct error *err);
struct binlog_query;
/* Applies one logged statement to h. scratch receives its text if that has to be converted. */
void mysql_catalog_apply_query(const struct binlog_query *query,
                               const struct mysql_server_info *server, struct buf *scratch,
                               struct history *h);
