/* load.h: the structure of every table at one place in the log, while DDL runs. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* A session for queries of the whole catalog, which may take minutes. */
struct mysql_session *mysql_catalog_connect(const struct mysql_conn_params *conn_params,
                                            struct error *err);

/* Fills an empty history on a connection of its own. *place is what the log's end was at some
 * moment during the call. */
MUST_CHECK bool mysql_catalog_load(const struct mysql_conn_params *conn_params, struct history *h,
                                   struct binlog_pos *pos, struct error *err);

/* Copies the records whose keys start with prefix, for trying something out on them. */
void mysql_catalog_copy_records(struct history *from, const char *prefix, struct history *to);
