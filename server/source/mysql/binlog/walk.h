/* walk.h: looks through a part of the log on a connection of its own. */
#pragma once

#include "source/mysql/binlog/dump.h"
#include "source/mysql/binlog/boundary.h"

enum scan_verdict {
    SCAN_ON,
    SCAN_DONE,
    SCAN_FAILED,
};

struct scan_event {
    struct log_event event;
    struct group_step step;
    const struct dump_state *dump;
};

typedef enum scan_verdict scan_fn(void *arg, const struct scan_event *seen, struct error *err);
/* Calls visit for each event from start, which lies between two groups, up to the log's end. */
MUST_CHECK bool scan_events(const struct route *route, const struct dump_start *start,
                            scan_fn *visit, void *arg, struct error *err);

/* at is where the event starts. */
typedef bool scan_query_fn(void *arg, const struct log_place *at, const struct query *query,
                           struct error *err);
/* Calls visit, in order, for each Query event that starts in [from, to), those in compressed
 * events and transactions included, but for BEGIN and COMMIT. */
MUST_CHECK bool scan_queries(const struct route *route, const struct log_place *from,
                             const struct log_place *to, scan_query_fn *visit, void *arg,
                             struct error *err);
