/* mysql_quota.h: limits the connections that this process has open to one server at a time, so that many
 * instances that start, or ask the same question, together leave room for the application. The one
 * connection on which an instance streams does not count. Any thread. */
#pragma once

#include "base/error.h"
#include "db/mysql_conn_params.h"

/* What a connection is open for. Each use has a limit of its own. */
enum quota_use {
    QUOTA_BRIEF,     /* a few queries, while others may be waiting for their turn */
    QUOTA_IDLE,      /* later queries */
    QUOTA_LONG_READ, /* a query that reads a whole table */
};

struct quota_share;

/* Waits, in order of arrival, until a brief connection may be made. An instance that has one does
 * not wait, since it may need the second to finish with the first; nor does a route without a stop.
 * Fails on a stop request, and when as many connections in a row as may be open have timed out. */
struct quota_share *quota_take(const struct route *route, struct error *err);
/* Says that the server has accepted the connection. */
void quota_connected(struct quota_share *share);
/* Fails, without waiting, if that use has reached its limit. */
bool quota_change_use(struct quota_share *share, enum quota_use use);
/* share may be NULL. silent says that the last query timed out. */
void quota_give_back(struct quota_share *share, bool silent);
