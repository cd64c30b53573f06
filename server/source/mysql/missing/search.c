#include "source/mysql/missing/search.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/parser.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/missing/parent_rows.h"
#include "source/mysql/missing/renames.h"

struct mysql_missing_search {
    const struct mysql_conn_params *conn_params;
    struct mysql_effects effects;
    struct mysql_parent_rows *parent_rows;
    struct mysql_renames renames;
    struct buf text;
    uint64_t history_version; /* for which keys_act and merges are valid; 0 at first */
    bool keys_act;            /* some foreign key may have an action */
    bool merges;              /* there may be a MERGE table */
};

struct mysql_missing_search *mysql_missing_search_new(const struct source_context *context,
                                                      const struct mysql_server_info *server,
                                                      const struct mysql_conn_params *conn_params)
{
    struct mysql_missing_search *s = xcalloc(1, sizeof *s);
    s->conn_params = s->renames.conn_params = conn_params;
    s->effects = (struct mysql_effects){ .context = context, .server = server };
    s->parent_rows = mysql_parent_rows_new();
    return s;
}

void mysql_missing_search_free(struct mysql_missing_search *s)
{
    mysql_effects_clear(&s->effects);
    mysql_parent_rows_free(s->parent_rows);
    mysql_renames_clear(&s->renames);
    buf_free(&s->text);
    free(s);
}

static bool search_binlog(struct mysql_missing_search *s, const struct binlog_txn *t,
                          struct error *err)
{
    struct mysql_session *session = mysql_session_open(s->conn_params, err);
    bool searched = session && mysql_dependencies_search_binlog(session, &t->start,
                                                                s->effects.context->history, err);
    mysql_session_close(session);
    return searched;
}

/* Completes the history's dependencies if need be, and updates s->keys_act and s->merges. */
static bool refresh_dependencies(struct mysql_missing_search *s, const struct binlog_txn *t,
                                 struct error *err)
{
    const struct source_context *context = s->effects.context;
    if (!mysql_dependencies_were_read(context->history)) {
        log_info(context->settings->name,
                 "adding the source's foreign keys and triggers to the schema history");
        if (!mysql_dependencies_read(s->conn_params, &t->start, context->history, err))
            return error_prefix(err, "cannot read the foreign keys and triggers");
    }
    if (mysql_dependencies_any_lost(context->history) && !search_binlog(s, t, err))
        return false;
    s->merges = mysql_dependencies_may_merge(context->history);
    s->keys_act = mysql_foreign_keys_may_act(context->history);
    s->history_version = history_version(context->history);
    return true;
}

static bool on_statement(struct mysql_missing_search *s, const struct binlog_txn *t,
                         const struct binlog_event *event, enum mysql_statement_scope scope,
                         struct error *err)
{
    struct binlog_query query;
    if (!binlog_txn_is_statement(event))
        return true;
    if (!binlog_query_parse(event, &query))
        return binlog_malformed(err, "a statement");
    query.version = t->version;
    const struct mysql_server_info *server = s->effects.server;
    struct mysql_statement_input in = { .sql = mysql_statement_text(&query, server, &s->text),
                                        .query = &query,
                                        .server = server };
    if (mysql_statement_empties_memory_table(&in, s->effects.context->history, NULL))
        return true;
    struct mysql_ddl p;
    mysql_ddl_parse(&p, &in);
    mysql_temporary_resolve(&p, s->effects.context->history);
    bool good = mysql_effects_of_statement(&s->effects, &p, scope, err) &&
                mysql_renames_on_statement(&s->renames, &s->effects, &p, err);
    mysql_ddl_free(&p);
    return good;
}

static bool gather_effects(struct mysql_missing_search *s, const struct binlog_txn *t,
                           struct error *err)
{
    enum mysql_statement_scope scope = t->begun ? MYSQL_INSIDE_TXN : MYSQL_OUTSIDE_TXN;
    struct binlog_event event;
    mysql_effects_clear(&s->effects);
    mysql_parent_rows_begin(s->parent_rows);
    for (uint64_t offset = 0, end = txn_buffer_end(t->buffer); offset < end;) {
        if (!binlog_txn_next(t, &offset, &event, err))
            return false;
        bool of_rows = event.header.type == BINLOG_TABLE_MAP || binlog_is_rows(event.header.type);
        bool good = true;
        if (of_rows && (s->keys_act || s->merges))
            good = mysql_parent_rows_on_event(s->parent_rows, &event, &s->effects, err);
        else if (!of_rows && t->has_statements)
            good = on_statement(s, t, &event, scope, err);
        if (!good)
            return error_prefix(err, "at %s:%" PRIu64, t->start.file, event.header.offset);
    }
    for (uint64_t offset = 0, end = txn_buffer_end(t->undone); offset < end;) {
        if (!binlog_txn_next_undone(t, &offset, &event, err) ||
            !on_statement(s, t, &event, MYSQL_ROLLED_BACK, err))
            return error_prefix(err, "at %s:%" PRIu64, t->start.file, t->start.offset);
    }
    if (s->effects.changed.size > 0)
        mysql_renames_clear(&s->renames);
    buf_clear(&s->text);
    return true;
}

/* Calls missing_rows_enforce. t is identified by its GTID if it has one, since that is the same on
 * every server. */
static bool enforce_policy(struct mysql_missing_search *s, const struct binlog_txn *t,
                           struct error *err)
{
    char *position = xasprintf("%s:%" PRIu64, t->start.file, t->start.offset);
    struct buf id = { 0 };
    if (t->gtid.number != 0)
        mysql_gtid_add_text(&id, &t->gtid, s->effects.server->mariadb);
    else
        buf_printf(&id, "%s/%s", s->effects.server->identity, position);
    bool passes =
        missing_rows_enforce(&s->effects.missing, s->effects.context, buf_span(&id), position, err);
    buf_free(&id);
    free(position);
    return passes;
}

bool mysql_missing_search_run(struct mysql_missing_search *s, const struct binlog_txn *t,
                              struct error *err)
{
    struct mysql_effects *e = &s->effects;
    const struct history *h = e->context->history;
    if (s->history_version != history_version(h) && !refresh_dependencies(s, t, err))
        return false;
    if (!t->has_statements && !s->merges && !(s->keys_act && t->changes_old_rows))
        return true;
    if (!gather_effects(s, t, err))
        return false;
    if (e->lacks_triggers && !e->context->observer && !mysql_dependencies_were_searched(h)) {
        if (!search_binlog(s, t, err) || !gather_effects(s, t, err))
            return false;
    }
    return !missing_rows_any(&e->missing) || enforce_policy(s, t, err);
}

void mysql_missing_search_on_table_map(struct mysql_missing_search *s, struct span body)
{
    mysql_renames_on_table_map(&s->renames, body);
}
