/* stream.h: reads one server's binlog and hands its transactions to the emitter, for as long as the
 * connection lasts. */
#pragma once

#include "source/mysql/position.h"
#include "source/mysql/select/table_reader.h"
#include "source/mysql/xa.h"

struct mysql_stream_setup {
    const struct source_context *context;
    const struct mysql_conn_params *conn_params;
    const struct mysql_server_info *server;
    struct mysql_xa *xa; /* the prepared XA transactions; they outlast the connection */
    uint32_t replica_id; /* the server id under which canald replicates */
    /* Called between transactions, at least every few seconds. Returning false ends the stream. */
    bool (*tick)(void *arg, struct error *err);
    void *arg;
    /* For snapshots. If it is NULL, the server is asked for nothing but its binlog. */
    struct table_reader *table_reader;
    struct mysql_recent_commits *recent_commits; /* shared with table_reader */
};

/* Reads from position, and advances it after each transaction. Returns true if the caller should
 * call again at once, to go on with a new connection. Returns false on an error, on cancellation,
 * or if the emitter refused; only an error is described by err. */
bool mysql_stream_run(const struct mysql_stream_setup *setup, struct mysql_position *position,
                      struct error *err);
