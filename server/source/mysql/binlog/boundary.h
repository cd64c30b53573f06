/* boundary.h: tells where in the log each transaction, or statement outside one, starts and ends.
 *
 *     MySQL     [GTID]  BEGIN ... XID, COMMIT or ROLLBACK
 *               [GTID]  XA START ... XA END, XA_PREPARE
 *               [GTID]  [variables] statement               (DDL, XA COMMIT, XA ROLLBACK)
 *     MariaDB   the same, but its GTID event stands for BEGIN and XA START */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/binlog/query.h"

/* A zeroed one stands between two groups. */
struct binlog_boundary {
    bool open;
    bool transaction; /* it has begun, so that a statement does not end it */
};

struct binlog_boundary_step {
    bool in_txn; /* the event belongs to a group */
    bool first, last;
    bool begins;     /* it begins a transaction */
    bool incomplete; /* the group before it never ended: the server crashed while writing it */
    enum binlog_txn_verb verb;
    struct span argument; /* see binlog_query_verb */
};

void binlog_boundary_step(struct binlog_boundary *g, const struct binlog_event *event,
                          struct binlog_boundary_step *step);

static inline bool binlog_is_gtid(unsigned type)
{
    return type == BINLOG_GTID || type == BINLOG_ANONYMOUS_GTID || type == BINLOG_TAGGED_GTID ||
           type == BINLOG_MARIADB_GTID;
}
