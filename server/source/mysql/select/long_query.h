/* long_query.h: lets a session's queries take any time, and ends them on the server on request.
 *
 * A server does not notice a closed connection until it has a row to send, so a query that yields
 * nothing would go on, and keep its metadata lock. Any account may KILL its own connections. */
#pragma once

#include "db/mysql_session.h"

/* A zeroed one is ready for use. It belongs to one session. */
struct mysql_long_query {
    struct mysql_session *session;
    struct cancel *cancel;
    struct cancel_hook hook;
    uint64_t id;    /* of the session on the server, or 0 until it is known */
    char peer[128]; /* its HOST there, which tells it from one with that id after a restart */
};

/* Until mysql_long_query_end, a request on cancel cuts the connection, and silence is no failure
 * while the server says that it is at work. */
MUST_CHECK bool mysql_long_query_begin(struct mysql_long_query *q, struct mysql_session *s,
                                       struct cancel *cancel, struct error *err);
void mysql_long_query_end(struct mysql_long_query *q);
/* For a connection that was cut or lost: ends it on the server too, if that can be reached. */
void mysql_long_query_kill(const struct mysql_long_query *q);
