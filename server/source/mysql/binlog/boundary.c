#include "source/mysql/binlog/boundary.h"

enum {
    MARIADB_FLAGS_OFFSET = 12,
    MARIADB_STANDALONE = 1,
};

static bool is_outside_txn(unsigned type)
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

void binlog_boundary_step(struct binlog_boundary *boundary, const struct binlog_event *event,
                          struct binlog_boundary_step *step)
{
    *step = (struct binlog_boundary_step){ 0 };
    unsigned type = event->header.type;
    if (boundary->open && (binlog_is_gtid(type) || type == BINLOG_ROTATE)) {
        step->incomplete = true;
        *boundary = (struct binlog_boundary){ 0 };
    }
    if (is_outside_txn(type) ||
        (!boundary->open && event->header.flags & BINLOG_FLAG_IGNORABLE && !binlog_is_gtid(type)))
        return;
    step->in_txn = true;
    step->first = !boundary->open;
    if (type == BINLOG_QUERY) {
        step->verb = binlog_query_verb(event->body, &step->argument);
        step->begins = step->verb == BINLOG_TXN_BEGIN || step->verb == BINLOG_TXN_XA_START;
        step->last = step->verb == BINLOG_TXN_COMMIT || step->verb == BINLOG_TXN_ROLLBACK ||
                     (!boundary->begun && !step->begins);
    } else if (type == BINLOG_MARIADB_GTID) {
        step->begins = event->body.size > MARIADB_FLAGS_OFFSET &&
                       !(event->body.data[MARIADB_FLAGS_OFFSET] & MARIADB_STANDALONE);
    } else {
        step->last = type == BINLOG_XID || type == BINLOG_XA_PREPARE ||
                     (type == BINLOG_INCIDENT && !boundary->begun);
    }
    *boundary =
        (struct binlog_boundary){ !step->last, !step->last && (boundary->begun || step->begins) };
}
