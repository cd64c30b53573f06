#include "source/mysql/missing/renames.h"

#include "schema/shadow.h"
#include "source/mysql/binlog/schema_rule.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/row/table_map.h"

enum {
    MAX_UNWRITTEN = 4096
};

void mysql_renames_clear(struct mysql_renames *r)
{
    map_clear(&r->unwritten, NULL);
    buf_free(&r->key);
}

static struct span key_of(struct mysql_renames *r, struct table_name name)
{
    r->key.size = 0;
    mysql_name_list_add(&r->key, name.schema);
    buf_add_text(&r->key, name.table);
    return buf_span(&r->key);
}

void mysql_renames_on_table_map(struct mysql_renames *r, struct span body)
{
    struct binlog_table_map map;
    if (r->unwritten.count > 0 && binlog_table_map_read(body, &map))
        map_remove(&r->unwritten, key_of(r, map.name));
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
    bool was_included, included, empty = map_remove(&r->unwritten, key_of(r, from)) != NULL;
    if (!filter_table(context->filter, from, &was_included, err) ||
        !filter_table(context->filter, to, &included, err))
        return false;
    if (was_included || !included || context->settings->filter.rows || is_shadow_of(from, to))
        return true;
    bool is_view = !mysql_table_exists(context->history, e->server, from) &&
                   mysql_view_is_known(context->history, from);
    if (is_view || (p->conditional && !may_exist(e, from)))
        return true;
    if (empty && !query_is_logged(r, from.schema, &empty, err))
        return false;
    return empty || missing_rows_add(&e->missing, context->filter, to, err,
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
        struct table_name *first =
            map_remove(&first_names, key_of(r, mysql_name_fold(&name_buf, e->server, pair[0])));
        map_put(&first_names, key_of(r, mysql_name_fold(&name_buf, e->server, pair[1])),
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
    bool included, good = filter_table(e->context->filter, name, &included, err);
    if (r->unwritten.count == MAX_UNWRITTEN)
        map_clear(&r->unwritten, NULL);
    if (good && !included && !(p->conditional && may_exist(e, name)))
        map_put(&r->unwritten, key_of(r, name), r);
    buf_free(&name_buf);
    return good;
}

bool mysql_renames_on_statement(struct mysql_renames *r, struct mysql_effects *e,
                                const struct mysql_ddl *p, struct error *err)
{
    /* Which excluded tables a statement writes is not always worked out. */
    if (p->kind == MYSQL_STATEMENT_CHANGE || p->selects || p->verb == MYSQL_DDL_UNPARSED)
        mysql_renames_clear(r);
    if (p->table_count == 0 || p->temporary)
        return true;
    if (p->verb == MYSQL_DDL_RENAME || p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        return on_renames(r, e, p, err);
    if (p->verb == MYSQL_DDL_CREATE && !p->selects)
        return on_create(r, e, p, err);
    return true;
}
