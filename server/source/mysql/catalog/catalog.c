/* A server tells only how its tables are now. The history for an earlier start is today's with the
 * DDL in between undone, newest first. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/catalog/unknown_rows.h"
#include "source/mysql/ddl/dependencies.h"

static void undo(const struct mysql_ddl_range *j, const struct mysql_server_info *server,
                 struct history *h)
{
    for (size_t i = j->count; i-- > 0;) {
        const struct mysql_ddl_range_entry *e = j->entries[i];
        struct mysql_statement_input in = mysql_ddl_range_input(e, server);
        char *reason = xasprintf("the statement at %s:%llu changed it before the catalog was read, "
                                 "and the log does not say how it was",
                                 e->file, (unsigned long long)e->offset);
        mysql_statement_undo(&in, h, reason);
        mysql_dependencies_undo(&in, h);
        free(reason);
    }
}

bool mysql_catalog_undo(struct mysql_session *s, const struct binlog_pos *from,
                        const struct binlog_pos *to, struct history *h, struct error *err)
{
    return mysql_ddl_range_each_file_back(s, from, to, undo, h, err);
}

void mysql_catalog_apply_query(const struct binlog_query *query,
                               const struct mysql_server_info *server, struct buf *scratch,
                               struct history *h)
{
    struct mysql_statement_input in = { .sql = mysql_statement_text(query, server, scratch),
                                        .query = query,
                                        .server = server };
    struct mysql_statement statement;
    mysql_statement_read(&in, h, &statement);
    mysql_statement_free(&statement);
}

struct redo {
    const struct mysql_server_info *server;
    struct history *history;
    struct buf scratch;
};

static bool redo_query(void *redo, const struct binlog_pos *at, const struct binlog_query *query,
                       struct error *err)
{
    struct redo *r = redo;
    (void)at, (void)err;
    mysql_catalog_apply_query(query, r->server, &r->scratch, r->history);
    return true;
}

bool mysql_catalog_redo(struct mysql_session *s, const struct binlog_pos *from,
                        const struct binlog_pos *to, struct history *h, struct error *err)
{
    struct redo r = { .server = mysql_session_server(s), .history = h };
    bool read = binlog_walk_queries(mysql_session_params(s), from, to, redo_query, &r, err);
    buf_free(&r.scratch);
    return read;
}

static bool explain(struct error *err)
{
    return error_prefix(err, "cannot read the structure of the tables");
}

bool mysql_catalog_read(struct mysql_session *s, const struct binlog_pos *start, struct history *h,
                        struct error *err)
{
    struct binlog_pos now;
    return (mysql_catalog_load(mysql_session_params(s), h, &now, err) &&
            mysql_dependencies_read(mysql_session_params(s), &now, h, err) &&
            mysql_catalog_undo(s, start, &now, h, err)) ||
           explain(err);
}

/* Whoever started the instance may be writing already, so the start moves only if it must. */
static bool rewind_or_move(struct mysql_session *s, const struct mysql_ddl_range *j,
                           struct binlog_pos *start, const struct binlog_pos *now,
                           struct history *h, struct error *err)
{
    struct history *trial = history_new();
    mysql_catalog_copy_records(h, "", trial);
    undo(j, mysql_session_server(s), trial);
    bool stops, rehearsed = mysql_has_unknown_rows(s, j, start, trial, &stops, err);
    history_free(trial);
    if (rehearsed && stops)
        *start = *now;
    else if (rehearsed)
        undo(j, mysql_session_server(s), h);
    return rehearsed;
}

bool mysql_catalog_read_at_end(struct mysql_session *s, struct binlog_pos *start, struct history *h,
                               struct error *err)
{
    struct binlog_pos now;
    struct mysql_ddl_range j = { 0 };
    bool read = mysql_catalog_load(mysql_session_params(s), h, &now, err) &&
                mysql_dependencies_read(mysql_session_params(s), &now, h, err) &&
                mysql_ddl_range_read(&j, s, start, &now, err) &&
                (j.count == 0 || rewind_or_move(s, &j, start, &now, h, err));
    mysql_ddl_range_clear(&j);
    return read || explain(err);
}
