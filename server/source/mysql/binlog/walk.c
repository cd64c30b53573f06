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
    struct binlog_walk *walk = arg;
    struct binlog_boundary boundary = { 0 };
    struct binlog_walk_event current = { .dump = binlog_dump_state(walk->dump) };
    enum binlog_dump_result result;
    while ((result = binlog_dump_next(walk->dump, &current.event, err)) == BINLOG_DUMP_EVENT) {
        binlog_boundary_step(&boundary, &current.event, &current.step);
        enum binlog_walk_result next_step = walk->visit(walk->arg, &current, err);
        if (next_step != BINLOG_WALK_CONTINUE)
            return next_step == BINLOG_WALK_DONE;
    }
    walk->ended = result == BINLOG_DUMP_END;
    return walk->ended;
}

/* Sets *next if the dump has ended with a file that another follows, as OceanBase's do. */
static bool walk_dump(const struct mysql_conn_params *conn_params,
                      const struct binlog_dump_start *start, binlog_walk_fn *visit, void *arg,
                      struct binlog_pos *next, struct error *err)
{
    struct binlog_walk walk = { binlog_dump_open(conn_params, start, err), visit, arg, false };
    if (!walk.dump)
        return false;
    /* If memory ran out, a caller's own oversize_guard() would leave the connection open. */
    bool good = oversize_guard(visit_events, &walk, err);
    const struct binlog_dump_state *at = binlog_dump_state(walk.dump);
    if (walk.ended && start->pos && at->created == 0 && strcmp(at->pos.file, start->pos->file) != 0)
        *next = at->pos;
    binlog_dump_close(walk.dump);
    return good;
}

bool binlog_walk_events(const struct mysql_conn_params *conn_params,
                        const struct binlog_dump_start *start, binlog_walk_fn *visit, void *arg,
                        struct error *err)
{
    struct binlog_pos next = { 0 };
    bool good = walk_dump(conn_params, start, visit, arg, &next, err);
    while (good && next.file[0]) {
        struct binlog_pos from = next;
        next.file[0] = '\0';
        struct binlog_dump_start rest = { .pos = &from, .bounds_only = start->bounds_only };
        good = walk_dump(conn_params, &rest, visit, arg, &next, err);
    }
    return good;
}

struct query_walk {
    const struct binlog_pos *to;
    binlog_walk_query_fn *visit;
    void *arg;
    struct binlog_pos done;
};

static enum binlog_walk_result visit_query(void *arg, const struct binlog_walk_event *current,
                                           struct error *err)
{
    struct query_walk *walk = arg;
    const struct binlog_event *event = &current->event;
    bool is_statement = event->header.type == BINLOG_QUERY &&
                        current->step.verb != BINLOG_TXN_BEGIN &&
                        current->step.verb != BINLOG_TXN_COMMIT;
    if (is_statement) {
        struct binlog_pos at = current->dump->pos;
        struct binlog_query query;
        at.offset = event->header.offset;
        if (!binlog_query_parse(event, current->dump->version, &query)) {
            binlog_malformed(err, "a statement");
            error_prefix(err, "at %s:%" PRIu64, at.file, at.offset);
            return BINLOG_WALK_FAILED;
        }
        if (binlog_pos_compare(&at, walk->to) < 0 && !walk->visit(walk->arg, &at, &query, err))
            return BINLOG_WALK_FAILED;
    }
    if (current->step.in_txn && !current->step.last)
        return BINLOG_WALK_CONTINUE;
    walk->done = current->dump->pos;
    return binlog_pos_compare(&walk->done, walk->to) < 0 ? BINLOG_WALK_CONTINUE : BINLOG_WALK_DONE;
}

bool binlog_walk_queries(const struct mysql_conn_params *conn_params, const struct binlog_pos *from,
                         const struct binlog_pos *to, binlog_walk_query_fn *visit, void *arg,
                         struct error *err)
{
    struct query_walk walk = { .to = to, .visit = visit, .arg = arg, .done = *from };
    /* The server may name an end that it does not send until that has reached the disk. */
    for (int tries = 0; binlog_pos_compare(&walk.done, to) < 0; tries++) {
        struct binlog_pos start = walk.done;
        if (tries == END_TRIES ||
            (tries > 0 && conn_params->cancel && !cancel_sleep(conn_params->cancel, END_WAIT_MS)))
            return error_retry(err, "the source's binlog ends before %s:%" PRIu64, to->file,
                               to->offset);
        if (!binlog_walk_events(conn_params, &(struct binlog_dump_start){ .pos = &start },
                                visit_query, &walk, err))
            return false;
    }
    return true;
}
