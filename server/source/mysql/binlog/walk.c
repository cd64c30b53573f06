#include "source/mysql/binlog/walk.h"

#include <inttypes.h>

#include "config/oversize.h"

enum {
    END_TRIES = 50,
    END_WAIT_MS = 20,
};

struct binlog_walk {
    struct binlog_dump *dump;
    binlog_walk_fn *visit;
    void *arg;
    bool ended; /* by the server */
};

static bool visit_events(void *arg, struct error *err)
{
    struct binlog_walk *scan = arg;
    struct binlog_boundary group = { 0 };
    struct binlog_walk_event seen = { .dump = binlog_dump_state(scan->dump) };
    enum binlog_dump_result result;
    while ((result = binlog_dump_next(scan->dump, &seen.event, err)) == BINLOG_DUMP_EVENT) {
        binlog_boundary_step(&group, &seen.event, &seen.step);
        enum binlog_walk_result verdict = scan->visit(scan->arg, &seen, err);
        if (verdict != BINLOG_WALK_CONTINUE)
            return verdict == BINLOG_WALK_DONE;
    }
    scan->ended = result == BINLOG_DUMP_END;
    return scan->ended;
}

/* Sets *next if the dump has ended with a file that another follows, as OceanBase's do. */
static bool scan_dump(const struct mysql_conn_params *conn_params,
                      const struct binlog_dump_start *start, binlog_walk_fn *visit, void *arg,
                      struct binlog_pos *next, struct error *err)
{
    struct binlog_walk scan = { binlog_dump_open(conn_params, start, err), visit, arg, false };
    if (!scan.dump)
        return false;
    /* A caller's own guard would leave the connection open. */
    bool good = oversize_guard(visit_events, &scan, err);
    const struct binlog_dump_state *at = binlog_dump_state(scan.dump);
    if (scan.ended && start->pos && at->created == 0 && strcmp(at->pos.file, start->pos->file) != 0)
        *next = at->pos;
    binlog_dump_close(scan.dump);
    return good;
}

bool binlog_walk_events(const struct mysql_conn_params *conn_params,
                        const struct binlog_dump_start *start, binlog_walk_fn *visit, void *arg,
                        struct error *err)
{
    struct binlog_pos next = { 0 };
    bool good = scan_dump(conn_params, start, visit, arg, &next, err);
    while (good && next.file[0]) {
        struct binlog_pos from = next;
        next.file[0] = '\0';
        struct binlog_dump_start rest = { .pos = &from, .bounds_only = start->bounds_only };
        good = scan_dump(conn_params, &rest, visit, arg, &next, err);
    }
    return good;
}

struct query_scan {
    const struct binlog_pos *to;
    binlog_walk_query_fn *visit;
    void *arg;
    struct binlog_pos done;
};

static enum binlog_walk_result visit_query(void *arg, const struct binlog_walk_event *seen,
                                           struct error *err)
{
    struct query_scan *scan = arg;
    const struct binlog_event *event = &seen->event;
    bool wanted = event->header.type == BINLOG_QUERY && seen->step.verb != BINLOG_TXN_BEGIN &&
                  seen->step.verb != BINLOG_TXN_COMMIT;
    if (wanted) {
        struct binlog_pos at = seen->dump->pos;
        struct binlog_query query;
        at.offset = event->header.offset;
        if (!binlog_query_parse(event, &query)) {
            binlog_malformed(err, "a statement");
            error_prefix(err, "at %s:%" PRIu64, at.file, at.offset);
            return BINLOG_WALK_FAILED;
        }
        query.version = seen->dump->version;
        if (binlog_pos_compare(&at, scan->to) < 0 && !scan->visit(scan->arg, &at, &query, err))
            return BINLOG_WALK_FAILED;
    }
    if (seen->step.in_txn && !seen->step.last)
        return BINLOG_WALK_CONTINUE;
    scan->done = seen->dump->pos;
    return binlog_pos_compare(&scan->done, scan->to) < 0 ? BINLOG_WALK_CONTINUE : BINLOG_WALK_DONE;
}

bool binlog_walk_queries(const struct mysql_conn_params *conn_params, const struct binlog_pos *from,
                         const struct binlog_pos *to, binlog_walk_query_fn *visit, void *arg,
                         struct error *err)
{
    struct query_scan scan = { .to = to, .visit = visit, .arg = arg, .done = *from };
    /* The server may name an end that it does not send until that has reached the disk. */
    for (int tries = 0; binlog_pos_compare(&scan.done, to) < 0; tries++) {
        struct binlog_pos start = scan.done;
        if (tries == END_TRIES ||
            (tries > 0 && conn_params->cancel && !cancel_sleep(conn_params->cancel, END_WAIT_MS)))
            return error_retry(err, "the source's log ends before %s:%" PRIu64, to->file,
                               to->offset);
        if (!binlog_walk_events(conn_params, &(struct binlog_dump_start){ .pos = &start },
                                visit_query, &scan, err))
            return false;
    }
    return true;
}
