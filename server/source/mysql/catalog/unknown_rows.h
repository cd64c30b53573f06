/* unknown_rows.h: finds out whether the reader would meet a row that undoing DDL has left nameless.
 */
#pragma once

#include "source/mysql/catalog/ddl_range.h"

/* j holds the statements from `from` on, and h is the history at that place. Changes h. */
MUST_CHECK bool mysql_has_unknown_rows(const struct mysql_session *s,
                                       const struct mysql_ddl_range *j,
                                       const struct binlog_pos *from, struct history *h,
                                       bool *stops, struct error *err);
