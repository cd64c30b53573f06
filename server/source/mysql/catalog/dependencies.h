/* dependencies.h: reads foreign keys, triggers and stored functions from the source. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* Replaces the history's with those at a place in the log, which lies between two transactions. */
MUST_CHECK bool mysql_dependencies_read(const struct mysql_conn_params *conn_params,
                                        const struct binlog_pos *at, struct history *h,
                                        struct error *err);
/* False for a history that was stored before canald kept them. */
bool mysql_dependencies_were_read(const struct history *h);

/* Adds the foreign keys that tables have now. condition is on TABLE_SCHEMA and TABLE_NAME. */
MUST_CHECK bool mysql_catalog_read_foreign_keys(struct mysql_session *s, const char *condition,
                                                struct history *h, struct error *err);

/* Learns what the catalog could not tell of each table whose CREATE TABLE is in the last gigabyte
 * of the log before `at`: its triggers, and foreign keys that have been dropped since. */
MUST_CHECK bool mysql_dependencies_search_binlog(struct mysql_session *s,
                                                 const struct binlog_pos *at, struct history *h,
                                                 struct error *err);
bool mysql_dependencies_were_searched(const struct history *h);
/* For a history that is taken further back, and may lose more. */
void mysql_dependencies_forget_search(struct history *h);
