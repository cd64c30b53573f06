/* cache.h: the catalog's present definitions of tables, for a reader that must not ask too often.
 *
 * A definition that was read when the log ended at some place serves every row before that place,
 * so a backlog costs one reading of each table. When many are asked for in a short time, as with a
 * table cache that is too small, all wanted tables are read at once, and with pauses between. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/mysql/ddl/table.h"
#include "source/source.h"

struct mysql_catalog_cache;
/* The arguments must outlive it. It connects when it has to. */
struct mysql_catalog_cache *mysql_catalog_cache_new(const struct source_context *context,
                                                    const struct mysql_conn_params *conn_params,
                                                    const struct mysql_server_info *server);
void mysql_catalog_cache_free(struct mysql_catalog_cache *c);
/* Drops all readings. */
void mysql_catalog_cache_forget(struct mysql_catalog_cache *c);

/* The log's end just before and just after a reading. */
struct mysql_catalog_read_span {
    struct binlog_pos before, after;
};

/* Gives the table from a reading that began when the log had reached `since`. *table is the
 * caller's, and is NULL if the source does not describe it: it is gone, or DDL keeps it locked, or
 * the account may not see it. */
MUST_CHECK bool mysql_catalog_cache_get(struct mysql_catalog_cache *c, struct table_name name,
                                        const struct binlog_pos *since, struct mysql_table **table,
                                        struct mysql_catalog_read_span *time, struct error *err);
/* Whether tables are being asked for at the rate at which they are all read at once. */
bool mysql_catalog_cache_is_busy(const struct mysql_catalog_cache *c);
/* The connection, which stays the cache's. */
struct mysql_session *mysql_catalog_cache_session(struct mysql_catalog_cache *c, struct error *err);
/* As mysql_session_idle, for that connection. */
void mysql_catalog_cache_idle(struct mysql_catalog_cache *c);
/* Gives back the connection if it is idle, and the readings that a reader at `at` has passed. */
void mysql_catalog_cache_trim(struct mysql_catalog_cache *c, const struct binlog_pos *at);
