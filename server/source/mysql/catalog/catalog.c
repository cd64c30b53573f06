/* The catalog shows the tables only as they are now. The history for an earlier start is the
 * present one with the DDL in between undone, newest first. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/row/table_map.h"

static void undo_range(const struct mysql_ddl_range *range, const struct mysql_server_info *server,
                       struct history *h)
{
    for (size_t i = range->count; i-- > 0;) {
        const struct mysql_ddl_range_entry *e = range->entries[i];
        struct mysql_statement_input in = mysql_ddl_range_input(e, server);
        char *reason = xasprintf("the statement at %s:%llu changed it before the catalog was read, "
                                 "and the binlog does not show its earlier definition",
                                 e->file, (unsigned long long)e->offset);
        mysql_statement_undo(&in, h, reason);
        mysql_dependencies_undo(&in, h);
        free(reason);
    }
}

bool mysql_catalog_undo(struct mysql_session *s, const struct binlog_pos *from,
                        const struct binlog_pos *to, struct history *h, struct error *err)
{
    return mysql_ddl_range_each_file_back(s, from, to, undo_range, h, err);
}

void mysql_catalog_apply_query(const struct binlog_query *query,
                               const struct mysql_server_info *server, struct buf *scratch,
                               struct history *h)
{
    struct mysql_statement_input in = mysql_statement_input_of(query, server, scratch);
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

static bool prefix_error(struct error *err)
{
    return error_prefix(err, "cannot read the table definitions");
}

/* Fills h for the position *now, which the binlog's end reaches during the call. */
static bool load_current(const struct mysql_session *s, struct history *h, struct binlog_pos *now,
                         struct error *err)
{
    return mysql_catalog_load(mysql_session_params(s), h, now, err) &&
           mysql_dependencies_read(mysql_session_params(s), now, h, err);
}

bool mysql_catalog_read(struct mysql_session *s, const struct binlog_pos *start, struct history *h,
                        struct error *err)
{
    struct binlog_pos now;
    if (load_current(s, h, &now, err) && mysql_catalog_undo(s, start, &now, h, err))
        return true;
    return prefix_error(err);
}

struct unknown_row_search {
    const struct mysql_server_info *server;
    const struct mysql_ddl_range *range;
    size_t next; /* the first statement of range that is not yet applied to history */
    struct history *history;
    struct map named; /* keys of the tables and databases that the statements name */
    struct buf key;
    bool found;
};

static void add_named(void *search, struct table_name name)
{
    struct unknown_row_search *r = search;
    map_put(&r->named, mysql_name_key(&r->key, r->server, name), r);
}

static bool is_named(struct unknown_row_search *r, struct table_name name)
{
    return map_get(&r->named, mysql_name_key(&r->key, r->server, name));
}

/* Whether a TABLE_MAP is of a table that undoing the DDL has left unknown. A table that no
 * statement names would be no better known at a later start. The reader reports a damaged event. */
static bool maps_unknown_table(struct unknown_row_search *r, struct span body)
{
    struct binlog_table_map map;
    if (!binlog_table_map_read(body, &map))
        return false;
    if (!is_named(r, map.name) && !is_named(r, (struct table_name){ .schema = map.name.schema }))
        return false;
    struct mysql_table *t = mysql_table_load(r->history, r->server, map.name);
    bool unknown = !t || t->def.state != TABLE_KNOWN;
    mysql_table_free(t);
    return unknown;
}

static enum binlog_walk_result search_event(void *search, const struct binlog_walk_event *seen,
                                            struct error *err)
{
    (void)err;
    struct unknown_row_search *r = search;
    for (; r->next < r->range->count; r->next++) {
        struct binlog_pos at = mysql_ddl_range_pos(r->range->entries[r->next]);
        if (binlog_pos_compare(&at, &seen->dump->pos) >= 0)
            break;
        mysql_ddl_range_apply(r->range->entries[r->next], r->server, r->history, add_named, r);
    }
    r->found =
        seen->event.header.type == BINLOG_TABLE_MAP && maps_unknown_table(r, seen->event.body);
    return r->found || r->next == r->range->count ? BINLOG_WALK_DONE : BINLOG_WALK_CONTINUE;
}

/* Sets *found to whether a reader that began at start would meet a row of an unknown table. range
 * holds the statements from start on, and `current` is the history after the last of them. */
static bool find_unknown_row(const struct mysql_session *s, const struct mysql_ddl_range *range,
                             const struct binlog_pos *start, struct history *current, bool *found,
                             struct error *err)
{
    struct unknown_row_search r = { .server = mysql_session_server(s),
                                    .range = range,
                                    .history = history_new() };
    history_copy(current, "", r.history);
    undo_range(range, r.server, r.history);
    for (size_t i = 0; i < range->count; i++)
        mysql_ddl_range_apply(range->entries[i], r.server, NULL, add_named, &r);
    bool searched =
        binlog_walk_events(mysql_session_params(s), &(struct binlog_dump_start){ .pos = start },
                           search_event, &r, err);
    *found = r.found;
    history_free(r.history);
    map_clear(&r.named, NULL);
    buf_free(&r.key);
    return searched;
}

/* Moves h back from now to *start, or else *start on to now. Whoever started the instance may be
 * writing already, so *start moves only if a row could not be decoded otherwise. */
static bool undo_or_move_start(struct mysql_session *s, const struct mysql_ddl_range *range,
                               struct binlog_pos *start, const struct binlog_pos *now,
                               struct history *h, struct error *err)
{
    bool found;
    if (!find_unknown_row(s, range, start, h, &found, err))
        return false;
    if (found)
        *start = *now;
    else
        undo_range(range, mysql_session_server(s), h);
    return true;
}

bool mysql_catalog_read_at_end(struct mysql_session *s, struct binlog_pos *start, struct history *h,
                               struct error *err)
{
    struct binlog_pos now;
    struct mysql_ddl_range range = { 0 };
    bool read = load_current(s, h, &now, err) && mysql_ddl_range_read(&range, s, start, &now, err);
    if (read && range.count > 0)
        read = undo_or_move_start(s, &range, start, &now, h, err);
    mysql_ddl_range_clear(&range);
    return read || prefix_error(err);
}
