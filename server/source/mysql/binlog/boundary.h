/* boundary.h: tells where in the binlog each transaction starts and ends. A statement outside any
 * transaction counts as a transaction of its own, here and in the files that use this one.
 *
 *     MySQL     [GTID]  BEGIN ... XID, COMMIT or ROLLBACK
 *               [GTID]  XA START ... XA END, XA_PREPARE
 *               [GTID]  [variables] statement               (DDL, XA COMMIT, XA ROLLBACK)
 *     MariaDB   the same, but its GTID event stands for BEGIN and XA START */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/binlog/query.h"

/* The state between two events. A zeroed struct stands between two transactions. */
struct binlog_boundary {
    bool open;  /* a transaction's first event has come, and its last has not */
    bool begun; /* BEGIN or XA START has come, so a statement does not end the transaction */
};

/* What one event means for the transaction. */
struct binlog_boundary_step {
    bool in_txn;      /* the event belongs to a transaction */
    bool first, last; /* it is that transaction's first, or last */
    bool begins;      /* it is BEGIN or XA START, or stands for one */
    bool incomplete;  /* the transaction before never ended: the server crashed while writing it */
    enum binlog_txn_verb verb;
    struct span argument; /* see binlog_query_verb */
};

/* Call it for each event in order. Fills step. */
void binlog_boundary_step(struct binlog_boundary *boundary, const struct binlog_event *event,
                          struct binlog_boundary_step *step);

static inline bool binlog_is_gtid(unsigned type)
{
    return type == BINLOG_GTID || type == BINLOG_ANONYMOUS_GTID || type == BINLOG_TAGGED_GTID ||
           type == BINLOG_MARIADB_GTID;
}
