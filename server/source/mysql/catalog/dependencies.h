/* dependencies.h: reads the source's foreign keys, triggers, stored functions and views into a
 * schema history. Through them a change to one table can change another; see missing/effects.h. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"

/* Replaces h's dependencies with those at the position `at`, which lies between two
 * transactions. */
MUST_CHECK bool mysql_dependencies_read(const struct mysql_conn_params *conn_params,
                                        const struct binlog_pos *at, struct history *h,
                                        struct error *err);
/* Whether mysql_dependencies_read has filled h. Older releases stored histories without that. */
bool mysql_dependencies_were_read(const struct history *h);

/* Adds to h the foreign keys that tables have now. condition is SQL on the columns of
 * information_schema.KEY_COLUMN_USAGE. */
MUST_CHECK bool mysql_catalog_read_foreign_keys(struct mysql_session *s, const char *condition,
                                                struct history *h, struct error *err);

/* Adds to h what the catalog could not show of each table whose CREATE TABLE is in the last
 * gigabyte of the binlog before `at`: its triggers, and foreign keys that have been dropped
 * since. */
MUST_CHECK bool mysql_dependencies_search_binlog(struct mysql_session *s,
                                                 const struct binlog_pos *at, struct history *h,
                                                 struct error *err);
/* Whether mysql_dependencies_search_binlog has succeeded for h. */
bool mysql_dependencies_were_searched(const struct history *h);
/* Makes h count as not searched. Call it before more DDL is undone, which may lose more. */
void mysql_dependencies_reset_search(struct history *h);
