#include "source/mysql/binlog/walk.h"

#include <inttypes.h>

#include "base/oversize.h"

enum {
    END_TRIES = 50,
    END_WAIT_MS = 20,
};

struct scan {
    struct dump *dump;
    scan_fn *visit;
    void *arg;
    bool ended; /* by the server */
};

static bool visit_events(void *arg, struct error *err)
{
    struct scan *scan = arg;
    struct group group = { 0 };
    struct scan_event seen = { .dump = dump_state(scan->dump) };
    enum dump_result result;
    while ((result = dump_next(scan->dump, &seen.event, err)) == DUMP_EVENT) {
        group_step(&group, &seen.event, &seen.step);
        enum scan_verdict verdict = scan->visit(scan->arg, &seen, err);
        if (verdict != SCAN_ON)
            return verdict == SCAN_DONE;
    }
    scan->ended = result == DUMP_END;
    return scan->ended;
}

/* Sets *next if the dump has ended with a file that another follows, as OceanBase's do. */
static bool scan_dump(const struct route *route, const struct dump_start *start, scan_fn *visit,
                      void *arg, struct log_place *next, struct error *err)
{
    struct scan scan = { dump_open(route, start, err), visit, arg, false };
    if (!scan.dump)
        return false;
    /* A caller's own guard would leave the connection open. */
    bool good = oversize_guard(visit_events, &scan, err);
    const struct dump_state *at = dump_state(scan.dump);
    if (scan.ended && start->place && at->born == 0 &&
        strcmp(at->place.file, start->place->file) != 0)
        *next = at->place;
    dump_close(scan.dump);
    return good;
}

bool scan_events(const struct route *route, const struct dump_start *start, scan_fn *visit,
                 void *arg, struct error *err)
{
    struct log_place next = { 0 };
    bool good = scan_dump(route, start, visit, arg, &next, err);
    while (good && next.file[0]) {
        struct log_place from = next;
        next.file[0] = '\0';
        struct dump_start rest = { .place = &from, .bounds_only = start->bounds_only };
        good = scan_dump(route, &rest, visit, arg, &next, err);
    }
    return good;
}

struct query_scan {
    const struct log_place *to;
    scan_query_fn *visit;
    void *arg;
    struct log_place done;
};

static enum scan_verdict visit_query(void *arg, const struct scan_event *seen, struct error *err)
{
    struct query_scan *scan = arg;
    const struct log_event *event = &seen->event;
    bool wanted = event->header.type == LOG_QUERY && seen->step.verb != VERB_BEGIN &&
                  seen->step.verb != VERB_COMMIT;
    if (wanted) {
        struct log_place at = seen->dump->place;
        struct query query;
        at.offset = event->header.offset;
        if (!query_parse(event, &query)) {
            log_malformed(err, "a statement");
            error_prefix(err, "at %s:%" PRIu64, at.file, at.offset);
            return SCAN_FAILED;
        }
        query.version = seen->dump->version;
        if (log_place_compare(&at, scan->to) < 0 && !scan->visit(scan->arg, &at, &query, err))
            return SCAN_FAILED;
    }
    if (seen->step.member && !seen->step.last)
        return SCAN_ON;
    scan->done = seen->dump->place;
    return log_place_compare(&scan->done, scan->to) < 0 ? SCAN_ON : SCAN_DONE;
}

bool scan_queries(const struct route *route, const struct log_place *from,
                  const struct log_place *to, scan_query_fn *visit, void *arg, struct error *err)
{
    struct query_scan scan = { .to = to, .visit = visit, .arg = arg, .done = *from };
    /* The server may name an end that it does not send until that has reached the disk. */
    for (int tries = 0; log_place_compare(&scan.done, to) < 0; tries++) {
        struct log_place start = scan.done;
        if (tries == END_TRIES ||
            (tries > 0 && route->stop && !stop_sleep(route->stop, END_WAIT_MS)))
            return error_retry(err, "the source's log ends before %s:%" PRIu64, to->file,
                               to->offset);
        if (!scan_events(route, &(struct dump_start){ .place = &start }, visit_query, &scan, err))
            return false;
    }
    return true;
}
