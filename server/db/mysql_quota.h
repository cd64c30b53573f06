/* mysql_quota.h: limits the connections that this process has open to one server at a time, so that
 * many instances that start, or ask the same question, together leave room for the application. The
 * one connection on which an instance streams does not count. Any thread. */
#pragma once

#include "base/error.h"
#include "db/mysql_conn_params.h"

/* What a connection is open for. Each use has a limit of its own. */
enum mysql_quota_use {
    MYSQL_QUOTA_BRIEF,     /* a few queries, while others may be waiting for a slot */
    MYSQL_QUOTA_IDLE,      /* nothing now, but it is kept for later queries */
    MYSQL_QUOTA_LONG_READ, /* a query that reads a whole table */
};

struct mysql_quota_slot;

/* Waits, in order of arrival, for a slot of MYSQL_QUOTA_BRIEF. An instance that has one already
 * does not wait, since it may need the second to finish with the first. Nor is there a wait if
 * conn_params->cancel is NULL. Fails on a cancellation, and when as many connections in a row as
 * may be open have timed out. */
struct mysql_quota_slot *mysql_quota_acquire(const struct mysql_conn_params *conn_params,
                                             struct error *err);
/* Says that the server has accepted the connection. */
void mysql_quota_connected(struct mysql_quota_slot *slot);
/* Returns false, without waiting or changing the slot, if that use has reached its limit. */
bool mysql_quota_change_use(struct mysql_quota_slot *slot, enum mysql_quota_use use);
/* slot may be NULL. silent says that the last query on the connection timed out. */
void mysql_quota_release(struct mysql_quota_slot *slot, bool silent);
