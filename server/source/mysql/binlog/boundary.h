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
struct group {
    bool open;
    bool transaction; /* it has begun, so that a statement does not end it */
};

struct group_step {
    bool member; /* the event belongs to a group */
    bool first, last;
    bool begins; /* it begins a transaction */
    bool torn;   /* the group before it never ended: the server crashed while writing it */
    enum query_verb verb;
    struct span argument; /* see query_verb */
};

void group_step(struct group *g, const struct log_event *event, struct group_step *step);

static inline bool group_is_gtid(unsigned type)
{
    return type == LOG_GTID || type == LOG_ANONYMOUS_GTID || type == LOG_TAGGED_GTID ||
           type == LOG_MARIADB_GTID;
}
