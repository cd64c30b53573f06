#include "source/mysql/binlog/boundary.h"

enum {
    MARIADB_FLAGS_OFFSET = 12,
    MARIADB_STANDALONE = 1,
};

static bool stands_between(unsigned type)
{
    switch (type) {
    case BINLOG_STOP:
    case BINLOG_ROTATE:
    case BINLOG_FORMAT:
    case BINLOG_HEARTBEAT:
    case BINLOG_HEARTBEAT_V2:
    case BINLOG_PREVIOUS_GTIDS:
    case BINLOG_CHECKPOINT:
    case BINLOG_GTID_LIST:
    case BINLOG_START_ENCRYPTION:
        return true;
    default:
        return false;
    }
}

void binlog_boundary_step(struct binlog_boundary *g, const struct binlog_event *event,
                          struct binlog_boundary_step *step)
{
    *step = (struct binlog_boundary_step){ 0 };
    unsigned type = event->header.type;
    if (g->open && (binlog_is_gtid(type) || type == BINLOG_ROTATE)) {
        step->incomplete = true;
        *g = (struct binlog_boundary){ 0 };
    }
    if (stands_between(type) ||
        (!g->open && event->header.flags & BINLOG_FLAG_IGNORABLE && !binlog_is_gtid(type)))
        return;
    step->in_txn = true;
    step->first = !g->open;
    if (type == BINLOG_QUERY) {
        step->verb = binlog_query_verb(event->body, &step->argument);
        step->begins = step->verb == BINLOG_TXN_BEGIN || step->verb == BINLOG_TXN_XA_START;
        step->last = step->verb == BINLOG_TXN_COMMIT || step->verb == BINLOG_TXN_ROLLBACK ||
                     (!g->transaction && !step->begins);
    } else if (type == BINLOG_MARIADB_GTID) {
        step->begins = event->body.size > MARIADB_FLAGS_OFFSET &&
                       !(event->body.data[MARIADB_FLAGS_OFFSET] & MARIADB_STANDALONE);
    } else {
        step->last = type == BINLOG_XID || type == BINLOG_XA_PREPARE ||
                     (type == BINLOG_INCIDENT && !g->transaction);
    }
    *g = (struct binlog_boundary){ !step->last, !step->last && (g->transaction || step->begins) };
}
