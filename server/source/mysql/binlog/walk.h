/* walk.h: visits the events of a part of the binlog, on a connection of its own. */
#pragma once

#include "source/mysql/binlog/boundary.h"
#include "source/mysql/binlog/dump.h"

enum binlog_walk_result {
    BINLOG_WALK_CONTINUE,
    BINLOG_WALK_DONE,
    BINLOG_WALK_FAILED,
};

/* An event, its role in its transaction, and the state of the dump just after it. */
struct binlog_walk_event {
    struct binlog_event event;
    struct binlog_boundary_step step;
    const struct binlog_dump_state *dump;
};

typedef enum binlog_walk_result binlog_walk_fn(void *arg, const struct binlog_walk_event *current,
                                               struct error *err);
/* Calls visit for each event from start, which lies between two transactions, until visit ends the
 * walk or the binlog ends. */
MUST_CHECK bool binlog_walk_events(const struct mysql_conn_params *conn_params,
                                   const struct binlog_dump_start *start, binlog_walk_fn *visit,
                                   void *arg, struct error *err);

/* at is where the event starts. */
typedef bool binlog_walk_query_fn(void *arg, const struct binlog_pos *at,
                                  const struct binlog_query *query, struct error *err);
/* Calls visit, in order, for each Query event that starts in [from, to), those in compressed
 * events and transactions included, but for BEGIN and COMMIT. */
MUST_CHECK bool binlog_walk_queries(const struct mysql_conn_params *conn_params,
                                    const struct binlog_pos *from, const struct binlog_pos *to,
                                    binlog_walk_query_fn *visit, void *arg, struct error *err);
