#include "source/mysql/binlog/boundary.h"

enum {
    MARIADB_FLAGS_OFFSET = 12,
    MARIADB_STANDALONE = 1,
};

static bool stands_between(unsigned type)
{
    switch (type) {
    case LOG_STOP:
    case LOG_ROTATE:
    case LOG_FORMAT:
    case LOG_HEARTBEAT:
    case LOG_HEARTBEAT_V2:
    case LOG_PREVIOUS_GTIDS:
    case LOG_CHECKPOINT:
    case LOG_GTID_LIST:
    case LOG_START_ENCRYPTION:
        return true;
    default:
        return false;
    }
}

void group_step(struct group *g, const struct log_event *event, struct group_step *step)
{
    *step = (struct group_step){ 0 };
    unsigned type = event->header.type;
    if (g->open && (group_is_gtid(type) || type == LOG_ROTATE)) {
        step->torn = true;
        *g = (struct group){ 0 };
    }
    if (stands_between(type) ||
        (!g->open && event->header.flags & LOG_FLAG_IGNORABLE && !group_is_gtid(type)))
        return;
    step->member = true;
    step->first = !g->open;
    if (type == LOG_QUERY) {
        step->verb = query_verb(event->body, &step->argument);
        step->begins = step->verb == VERB_BEGIN || step->verb == VERB_XA_START;
        step->last = step->verb == VERB_COMMIT || step->verb == VERB_ROLLBACK ||
                     (!g->transaction && !step->begins);
    } else if (type == LOG_MARIADB_GTID) {
        step->begins = event->body.size > MARIADB_FLAGS_OFFSET &&
                       !(event->body.data[MARIADB_FLAGS_OFFSET] & MARIADB_STANDALONE);
    } else {
        step->last =
            type == LOG_XID || type == LOG_XA_PREPARE || (type == LOG_INCIDENT && !g->transaction);
    }
    *g = (struct group){ !step->last, !step->last && (g->transaction || step->begins) };
}
