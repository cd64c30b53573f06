#include "source/mysql/missing/search.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/shadow.h"
#include "source/mysql/binlog/schema_rule.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/missing/parent_rows.h"
#include "source/mysql/row/table_map.h"

/* Rows are also missing after a RENAME that gives a table which the filter excludes a name that it
 * includes. The table's rows were filtered out, so consumers lack them, unless it is empty or a
 * shadow table of the one that it replaces. */

/* The tables that have been created since the dump began, and not written since, if a filter
 * may exclude them. Zero the struct, and set conn_params. */
struct mysql_renames {
    const struct mysql_conn_params *conn_params;
    struct map unwritten; /* SCHEMA NUL TABLE; the values mean nothing */
    struct buf key;
};

enum {
    MAX_UNWRITTEN = 4096
};

/* Empties r->unwritten, and leaves r ready for use again. */
static void clear_renames(struct mysql_renames *r)
{
    map_clear(&r->unwritten, NULL);
    buf_free(&r->key);
}

/* Whether `from` is a shadow table to which an online schema change has copied the rows of `to`. */
static bool is_shadow_of(struct table_name from, struct table_name to)
{
    return strcmp(from.schema, to.schema) == 0 &&
           shadow_role_of(from.table, to.table) == SHADOW_SUCCESSOR;
}

/* The history lacks the tables of a database that the account cannot see. */
static bool may_exist(const struct mysql_effects *e, struct table_name name)
{
    const struct history *h = e->context->history;
    return mysql_table_exists(h, e->server, name) ||
           !mysql_database_is_listed(h, e->server, name.schema);
}

/* Sets *logged to whether the source logs the rows of a schema. A logged CREATE does not prove
 * that: binlog-do-db goes by the session's database for DDL, and by the table's own for rows. */
static bool query_is_logged(const struct mysql_renames *r, const char *schema, bool *logged,
                            struct error *err)
{
    struct mysql_session *s = mysql_session_open(r->conn_params, err);
    bool good = s && binlog_schema_is_logged(s, schema, logged, err);
    mysql_session_close(s);
    return good;
}

/* `from` is a table's name before the statement, and `to` is its name after it. */
static bool on_rename(struct mysql_renames *r, struct mysql_effects *e, const struct mysql_ddl *p,
                      struct table_name from, struct table_name to, struct error *err)
{
    const struct source_context *context = e->context;
    bool was_excluded, included,
        empty = map_remove(&r->unwritten, table_name_key(&r->key, from)) != NULL;
    if (!missing_rows_may_exclude(context, from, &was_excluded, err) ||
        !filter_table(context->filter, to, &included, err))
        return false;
    if (!was_excluded || !included || context->settings->filter.rows || is_shadow_of(from, to))
        return true;
    bool is_view = !mysql_table_exists(context->history, e->server, from) &&
                   mysql_view_is_known(context->history, from);
    if (is_view || (p->conditional && !may_exist(e, from)))
        return true;
    if (empty && !query_is_logged(r, from.schema, &empty, err))
        return false;
    return empty || missing_rows_add(&e->missing, context,
                                     (struct missing_change){ to, .unless_included = from }, err,
                                     "%s.%s results from a RENAME of the excluded table %s.%s, "
                                     "whose rows the filter has dropped",
                                     to.schema, to.table, from.schema, from.table);
}

/* One statement may give a table several names in turn, as a swap does. */
static bool on_renames(struct mysql_renames *r, struct mysql_effects *e, const struct mysql_ddl *p,
                       struct error *err)
{
    struct map first_names = { 0 }; /* by a table's latest name */
    struct buf name_buf = { 0 };
    for (struct table_name *pair = p->tables; pair + 1 < p->tables + p->table_count; pair += 2) {
        struct table_name *first = map_remove(
            &first_names, table_name_key(&r->key, mysql_name_fold(&name_buf, e->server, pair[0])));
        map_put(&first_names,
                table_name_key(&r->key, mysql_name_fold(&name_buf, e->server, pair[1])),
                first ? first : pair);
    }
    bool good = true;
    for (struct map_walk w = { 0 }; good && map_next(&first_names, &w);) {
        struct table_name from =
            mysql_name_fold(&name_buf, e->server, *(struct table_name *)w.value);
        good = on_rename(r, e, p, from, table_name_in_key(w.key), err);
    }
    for (struct map_walk w = { 0 }; map_next(&first_names, &w);)
        map_remove(&r->unwritten, w.key);
    map_clear(&first_names, NULL);
    buf_free(&name_buf);
    return good;
}

static bool on_create(struct mysql_renames *r, const struct mysql_effects *e,
                      const struct mysql_ddl *p, struct error *err)
{
    struct buf name_buf = { 0 };
    struct table_name name = mysql_name_fold(&name_buf, e->server, p->tables[0]);
    bool excluded, good = missing_rows_may_exclude(e->context, name, &excluded, err);
    if (r->unwritten.count == MAX_UNWRITTEN)
        map_clear(&r->unwritten, NULL);
    if (good && excluded && !(p->conditional && may_exist(e, name)))
        map_put(&r->unwritten, table_name_key(&r->key, name), r);
    buf_free(&name_buf);
    return good;
}

/* Adds to e->missing the tables that p renames into the filter. Call it before p is applied to the
 * history. */
static bool find_renames(struct mysql_renames *r, struct mysql_effects *e,
                         const struct mysql_ddl *p, struct error *err)
{
    /* Which excluded tables a statement writes is not always worked out. */
    if (p->kind == MYSQL_STATEMENT_CHANGE || p->selects || p->verb == MYSQL_DDL_UNPARSED)
        clear_renames(r);
    if (p->table_count == 0 || p->temporary)
        return true;
    if (p->verb == MYSQL_DDL_RENAME || p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        return on_renames(r, e, p, err);
    if (p->verb == MYSQL_DDL_CREATE && !p->selects)
        return on_create(r, e, p, err);
    return true;
}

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
    clear_renames(&s->renames);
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
    if (!binlog_query_parse(event, t->version, &query))
        return binlog_malformed(err, "a statement");
    struct mysql_statement_input in = mysql_statement_input_of(&query, s->effects.server, &s->text);
    if (mysql_statement_empties_memory_table(&in, s->effects.context->history, NULL))
        return true;
    struct mysql_ddl p;
    mysql_ddl_parse(&p, &in);
    mysql_temporary_resolve(&p, s->effects.context->history);
    bool good = mysql_effects_of_statement(&s->effects, &p, scope, err) &&
                find_renames(&s->renames, &s->effects, &p, err);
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
        clear_renames(&s->renames);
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
    return missing_rows_is_empty(&e->missing) || enforce_policy(s, t, err);
}

void mysql_missing_search_on_table_map(struct mysql_missing_search *s, struct span body)
{
    struct mysql_renames *r = &s->renames;
    struct binlog_table_map map;
    if (r->unwritten.count > 0 && binlog_table_map_read(body, &map))
        map_remove(&r->unwritten, table_name_key(&r->key, map.name));
}
