/* load.h: reads the definition of every table as of one position in the binlog, while DDL runs. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* Opens a session for queries of the whole catalog, which may take minutes. */
struct mysql_session *mysql_catalog_connect(const struct mysql_conn_params *conn_params,
                                            struct error *err);

/* Fills an empty history, on a connection of its own. *pos is set to the history's position, which
 * was the binlog's end at some time during the call. */
MUST_CHECK bool mysql_catalog_load(const struct mysql_conn_params *conn_params, struct history *h,
                                   struct binlog_pos *pos, struct error *err);
