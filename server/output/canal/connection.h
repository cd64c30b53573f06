/* connection.h: a client's socket: frames in, replies out, and the timers. Event loop only. */
#pragma once

#include "output/canal/session.h"

struct connection;

/* The connections of one listener. */
struct connections {
    struct event_base *loop;
    const struct server_settings *settings;
    struct registry *registry;
    struct subscribers subscribers;
    bool draining; /* only acknowledgements are taken */
    LIST_HEAD(, connection) list;
    int64_t count;
};

/* Takes fd over. The connection frees itself when it ends. With a refusal, which is a literal, it
 * ends at its first request, and the peer gets that text as an error. */
void connection_open(struct connections *all, int fd, const char *peer, const char *refusal);
/* Logs reason, and sends it to the peer as an error, which fits any socket's buffer. */
void connection_refuse(int fd, const char *peer, const char *reason);
/* Takes the acknowledgements that have arrived, and closes every connection. */
void connections_close(struct connections *all);
