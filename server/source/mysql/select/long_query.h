/* long_query.h: lets a session's queries take any time, and ends them on the server on request.
 *
 * A server does not notice a closed connection until it has a row to send, so a query that yields
 * nothing would go on, and keep its metadata lock. Any account may KILL its own connections. */
#pragma once

#include "db/mysql_session.h"

/* A zeroed struct is ready for use. It belongs to one session. */
struct mysql_long_query {
    struct mysql_session *session;
    struct cancel *cancel;
    struct cancel_hook hook;
    uint64_t id;    /* of the session on the server, or 0 until it is known */
    char host[128]; /* its HOST in PROCESSLIST, since a restarted server reuses ids */
};

/* Until mysql_long_query_end, cancel cuts the connection of s, and a query on s does not time out
 * while the server lists it as running. */
MUST_CHECK bool mysql_long_query_begin(struct mysql_long_query *q, struct mysql_session *s,
                                       struct cancel *cancel, struct error *err);
void mysql_long_query_end(struct mysql_long_query *q);
/* Call it after q's connection was cut or lost. Kills the query on the server, if the server can be
 * reached. */
void mysql_long_query_kill(const struct mysql_long_query *q);
