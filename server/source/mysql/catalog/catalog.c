/* A server tells only how its tables are now. The history for an earlier start is today's with the
 * DDL in between undone, newest first. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/unknown_rows.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/binlog/walk.h"

static void undo(const struct journal *j, const struct server *server, struct history *h)
{
    for (size_t i = j->count; i-- > 0;) {
        const struct journal_entry *e = j->entries[i];
        struct statement_input in = journal_input(e, server);
        char *reason = xasprintf("the statement at %s:%llu changed it before the catalog was read, "
                                 "and the log does not say how it was",
                                 e->file, (unsigned long long)e->offset);
        statement_undo(&in, h, reason);
        dependencies_undo(&in, h);
        free(reason);
    }
}

bool catalog_undo(struct session *s, const struct log_place *from, const struct log_place *to,
                  struct history *h, struct error *err)
{
    return journal_each_file_back(s, from, to, undo, h, err);
}

void catalog_apply_query(const struct query *query, const struct server *server,
                         struct buf *scratch, struct history *h)
{
    struct statement_input in = { .sql = statement_text(query, server, scratch),
                                  .query = query,
                                  .server = server };
    struct statement statement;
    statement_read(&in, h, &statement);
    statement_free(&statement);
}

struct redo {
    const struct server *server;
    struct history *history;
    struct buf scratch;
};

static bool redo_query(void *redo, const struct log_place *at, const struct query *query,
                       struct error *err)
{
    struct redo *r = redo;
    (void)at, (void)err;
    catalog_apply_query(query, r->server, &r->scratch, r->history);
    return true;
}

bool catalog_redo(struct session *s, const struct log_place *from, const struct log_place *to,
                  struct history *h, struct error *err)
{
    struct redo r = { .server = session_server(s), .history = h };
    bool read = scan_queries(session_route(s), from, to, redo_query, &r, err);
    buf_free(&r.scratch);
    return read;
}

static bool explain(struct error *err)
{
    return error_prefix(err, "cannot read the structure of the tables");
}

bool catalog_read(struct session *s, const struct log_place *start, struct history *h,
                  struct error *err)
{
    struct log_place now;
    return (snapshot_take(session_route(s), h, &now, err) &&
            dependencies_read(session_route(s), &now, h, err) &&
            catalog_undo(s, start, &now, h, err)) ||
           explain(err);
}

/* Whoever started the instance may be writing already, so the start moves only if it must. */
static bool rewind_or_move(struct session *s, const struct journal *j, struct log_place *start,
                           const struct log_place *now, struct history *h, struct error *err)
{
    struct history *trial = history_new();
    snapshot_copy(h, "", trial);
    undo(j, session_server(s), trial);
    bool stops, rehearsed = rehearsal_run(s, j, start, trial, &stops, err);
    history_free(trial);
    if (rehearsed && stops)
        *start = *now;
    else if (rehearsed)
        undo(j, session_server(s), h);
    return rehearsed;
}

bool catalog_read_at_end(struct session *s, struct log_place *start, struct history *h,
                         struct error *err)
{
    struct log_place now;
    struct journal j = { 0 };
    bool read = snapshot_take(session_route(s), h, &now, err) &&
                dependencies_read(session_route(s), &now, h, err) &&
                journal_read(&j, s, start, &now, err) &&
                (j.count == 0 || rewind_or_move(s, &j, start, &now, h, err));
    journal_clear(&j);
    return read || explain(err);
}
