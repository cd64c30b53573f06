/* stream.h: reads one server's log into the sink, for as long as the connection lasts. */
#pragma once

#include "source/mysql/position.h"
#include "source/mysql/xa.h"
#include "source/mysql/select/table_reader.h"

struct stream_setup {
    const struct source_context *context;
    const struct route *route;
    const struct server *server;
    struct prepared *prepared;
    uint32_t replica_id;
    /* Called between transactions, at least every few seconds. A failure ends the stream. */
    bool (*tick)(void *arg, struct error *err);
    void *arg;
    struct scanner *scanner; /* if NULL, the server is asked for nothing but its log */
    struct passage *passage; /* the scanner's */
};

/* Moves at along. Returns true if it should be called again at once, on a new connection. */
bool stream_run(const struct stream_setup *setup, struct position *at, struct error *err);
