/* reread_check.h: keeps `canalctl schema --reread` from giving a table's present definition to rows
 * that were written before DDL which was not logged. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/mysql/ddl/table.h"

/* `known` is the history's table at `at`, and `reread` is what is to replace it there. Fails if the
 * next row fits `known` as well, and the source shows signs of a change after that row. */
MUST_CHECK bool mysql_reread_check(struct mysql_session *s, const struct binlog_pos *at,
                                   struct table_name name, const struct mysql_table *known,
                                   const struct mysql_table *reread, struct error *err);
