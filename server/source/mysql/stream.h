/* stream.h: reads one server's log into the sink, for as long as the connection lasts. */
#pragma once

#include "source/mysql/position.h"
#include "source/mysql/select/table_reader.h"
#include "source/mysql/xa.h"

struct mysql_stream_setup {
    const struct source_context *context;
    const struct mysql_conn_params *conn_params;
    const struct mysql_server_info *server;
    struct mysql_xa *prepared;
    uint32_t replica_id;
    /* Called between transactions, at least every few seconds. A failure ends the stream. */
    bool (*tick)(void *arg, struct error *err);
    void *arg;
    struct table_reader *scanner;         /* if NULL, the server is asked for nothing but its log */
    struct mysql_recent_commits *passage; /* the scanner's */
};

/* Moves at along. Returns true if it should be called again at once, on a new connection. */
bool mysql_stream_run(const struct mysql_stream_setup *setup, struct mysql_position *at,
                      struct error *err);
