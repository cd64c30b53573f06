/* unlogged.h: changes that a server makes and leaves out of its binary log altogether: those that
 * it receives as a replica without log_replica_updates, and those to schemas that binlog-do-db or
 * binlog-ignore-db leaves out. The binlog shows no trace of them, so the server is asked. */
#pragma once

#include "source/mysql/position.h"
#include "source/source.h"

/* Call it for each connect, with `at` the cursor or an empty position. Fails with a fatal error if
 * changes to included tables bypass the binlog, or have done so since `at`, unless
 * canald.missing.rows.ignore allows that. *applied is for mysql_position.applied, and the caller
 * frees it. */
MUST_CHECK bool mysql_unlogged_check(struct mysql_session *s, const struct source_context *context,
                                     struct mysql_position *at, char **applied, struct error *err);
/* The part of mysql_unlogged_check() that concerns replicas. It neither logs nor changes
 * anything. */
MUST_CHECK bool mysql_unlogged_check_replica(struct mysql_session *s,
                                             const struct source_context *context,
                                             const struct mysql_position *at, struct error *err);
/* Sets *ignored to whether canald.missing.rows.ignore is set, and names every included table that
 * the server has. */
MUST_CHECK bool mysql_unlogged_all_ignored(struct mysql_session *s,
                                           const struct source_context *context, bool *ignored,
                                           struct error *err);

/* A server can become a replica, or get a new schema, while its binlog is being read. */
struct mysql_unlogged_watch {
    const struct source_context *context;
    const struct mysql_conn_params *conn_params;
    const struct mysql_position *at;
    bool filters_schemas;
    int64_t due_ms;
};

/* conn_params and `at` are those of the stream, and outlive w. */
MUST_CHECK bool mysql_unlogged_watch_init(struct mysql_unlogged_watch *w,
                                          const struct source_context *context,
                                          struct mysql_session *s,
                                          const struct mysql_conn_params *conn_params,
                                          const struct mysql_position *at, struct error *err);
/* Checks again, on a new connection, if that is due. Returns false only for a fatal error. */
MUST_CHECK bool mysql_unlogged_watch_poll(struct mysql_unlogged_watch *w, struct error *err);
