/* cache.h: caches table definitions from the source's catalog, so that drift.h queries it seldom.
 *
 * A definition that was read when the binlog ended at some position serves every row before that
 * position, so a backlog costs one read of each table. When many tables are requested in a short
 * time, as happens if the server's table cache is too small, all tables that the filter includes
 * are read in bulk, with pauses between the bulk reads. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/mysql/ddl/table.h"
#include "source/source.h"

struct mysql_catalog_cache;
/* The arguments must outlive the cache, which connects when it first needs to. */
struct mysql_catalog_cache *mysql_catalog_cache_new(const struct source_context *context,
                                                    const struct mysql_conn_params *conn_params,
                                                    const struct mysql_server_info *server);
void mysql_catalog_cache_free(struct mysql_catalog_cache *c);
/* Drops all cached definitions. */
void mysql_catalog_cache_clear(struct mysql_catalog_cache *c);

/* The binlog's end just before and just after a read of the catalog. */
struct mysql_catalog_read_span {
    struct binlog_pos before, after;
};

/* Gets a table from a read that began when the binlog had reached `since`, and sets *span to that
 * read's. The caller frees *table, which is NULL if the source does not describe the table: it is
 * gone, or DDL keeps it locked, or the account may not see it. */
MUST_CHECK bool mysql_catalog_cache_get(struct mysql_catalog_cache *c, struct table_name name,
                                        const struct binlog_pos *since, struct mysql_table **table,
                                        struct mysql_catalog_read_span *span, struct error *err);
/* Whether tables are being requested so often that the cache reads them in bulk. */
bool mysql_catalog_cache_is_busy(const struct mysql_catalog_cache *c);
/* Returns the cache's connection, opened if need be, or NULL. The caller must not close it. */
struct mysql_session *mysql_catalog_cache_session(struct mysql_catalog_cache *c, struct error *err);
/* Calls mysql_session_idle for the cache's connection. */
void mysql_catalog_cache_idle(struct mysql_catalog_cache *c);
/* Closes the connection if it has long been idle, and drops the cached definitions if a reader at
 * `at` is past them all. */
void mysql_catalog_cache_trim(struct mysql_catalog_cache *c, const struct binlog_pos *at);
