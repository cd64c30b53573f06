/* cache.h: the catalog's present definitions of tables, for a reader that must not ask too often.
 *
 * A definition that was read when the log ended at some place serves every row before that place,
 * so a backlog costs one reading of each table. When many are asked for in a short time, as with a
 * table cache that is too small, all wanted tables are read at once, and with pauses between. */
#pragma once

#include "source/mysql/ddl/table.h"
#include "source/mysql/binlog/files.h"
#include "source/source.h"

struct catalog_cache;
/* The arguments must outlive it. It connects when it has to. */
struct catalog_cache *catalog_cache_new(const struct source_context *context,
                                        const struct route *route, const struct server *server);
void catalog_cache_free(struct catalog_cache *c);
/* Drops all readings. */
void catalog_cache_forget(struct catalog_cache *c);

/* The log's end just before and just after a reading. */
struct reading_time {
    struct log_place before, after;
};

/* Gives the table from a reading that began when the log had reached `since`. *table is the
 * caller's, and is NULL if the source does not describe it: it is gone, or DDL keeps it locked, or
 * the account may not see it. */
MUST_CHECK bool catalog_cache_get(struct catalog_cache *c, struct table_name name,
                                  const struct log_place *since, struct table **table,
                                  struct reading_time *time, struct error *err);
/* Whether tables are being asked for at the rate at which they are all read at once. */
bool catalog_cache_is_busy(const struct catalog_cache *c);
/* The connection, which stays the cache's. */
struct session *catalog_cache_session(struct catalog_cache *c, struct error *err);
/* As session_idle, for that connection. */
void catalog_cache_idle(struct catalog_cache *c);
/* Gives back the connection if it is idle, and the readings that a reader at `at` has passed. */
void catalog_cache_trim(struct catalog_cache *c, const struct log_place *at);
