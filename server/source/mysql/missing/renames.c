#include "source/mysql/missing/renames.h"

#include "schema/shadow.h"
#include "source/mysql/binlog/schema_rule.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/row/table_map.h"

enum {
    MOST_UNWRITTEN = 4096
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

void mysql_renames_take_map(struct mysql_renames *r, struct span body)
{
    struct binlog_table_map map;
    if (r->unwritten.count > 0 && binlog_table_map_read(body, &map))
        map_remove(&r->unwritten, key_of(r, map.name));
}

/* An online schema change has given its copy the rows that the wanted table had. */
static bool is_migration_copy(struct table_name from, struct table_name to)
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

/* A table's CREATE is logged by the session's database, and its rows by its own. */
static bool ask_if_logged(const struct mysql_renames *r, const char *schema, bool *logged,
                          struct error *err)
{
    struct mysql_session *s = mysql_session_open(r->conn_params, err);
    bool asked = s && binlog_schema_is_logged(s, schema, logged, err);
    mysql_session_close(s);
    return asked;
}

/* From a table's name before the statement to its name after it. */
static bool take_rename(struct mysql_renames *r, struct mysql_effects *e, const struct mysql_ddl *p,
                        struct table_name from, struct table_name to, struct error *err)
{
    const struct source_context *context = e->context;
    bool was_wanted, wanted, empty = map_remove(&r->unwritten, key_of(r, from)) != NULL;
    if (!filter_table(context->filter, from, &was_wanted, err) ||
        !filter_table(context->filter, to, &wanted, err))
        return false;
    if (was_wanted || !wanted || context->settings->filter.rows || is_migration_copy(from, to) ||
        (!mysql_table_exists(context->history, e->server, from) &&
         mysql_view_is_known(context->history, from)) ||
        (p->conditional && !may_exist(e, from)))
        return true;
    if (empty && !ask_if_logged(r, from.schema, &empty, err))
        return false;
    return empty || missing_rows_add(&e->missing, context->filter, to, err,
                                     "%s.%s results from a RENAME of the unwanted table %s.%s, "
                                     "whose rows the filter has dropped",
                                     to.schema, to.table, from.schema, from.table);
}

/* One statement may give a table several names in turn, as a swap does. */
static bool take_renames(struct mysql_renames *r, struct mysql_effects *e,
                         const struct mysql_ddl *p, struct error *err)
{
    struct map first_names = { 0 }; /* by a table's latest name */
    struct buf room = { 0 };
    for (struct table_name *pair = p->tables; pair + 1 < p->tables + p->table_count; pair += 2) {
        struct table_name *first =
            map_remove(&first_names, key_of(r, mysql_name_fold(&room, e->server, pair[0])));
        map_put(&first_names, key_of(r, mysql_name_fold(&room, e->server, pair[1])),
                first ? first : pair);
    }
    bool good = true;
    for (struct map_walk w = { 0 }; good && map_next(&first_names, &w);) {
        struct table_name from = mysql_name_fold(&room, e->server, *(struct table_name *)w.value);
        good = take_rename(r, e, p, from, table_name_in_key(w.key), err);
    }
    for (struct map_walk w = { 0 }; map_next(&first_names, &w);)
        map_remove(&r->unwritten, w.key);
    map_clear(&first_names, NULL);
    buf_free(&room);
    return good;
}

static bool take_create(struct mysql_renames *r, const struct mysql_effects *e,
                        const struct mysql_ddl *p, struct error *err)
{
    struct buf room = { 0 };
    struct table_name name = mysql_name_fold(&room, e->server, p->tables[0]);
    bool wanted, good = filter_table(e->context->filter, name, &wanted, err);
    if (r->unwritten.count == MOST_UNWRITTEN)
        map_clear(&r->unwritten, NULL);
    if (good && !wanted && !(p->conditional && may_exist(e, name)))
        map_put(&r->unwritten, key_of(r, name), r);
    buf_free(&room);
    return good;
}

bool mysql_renames_take_statement(struct mysql_renames *r, struct mysql_effects *e,
                                  const struct mysql_ddl *p, struct error *err)
{
    /* Which unwanted tables a statement writes is not always worked out. */
    if (p->kind == MYSQL_STATEMENT_CHANGE || p->selects || p->verb == MYSQL_DDL_UNPARSED)
        mysql_renames_clear(r);
    if (p->table_count == 0 || p->temporary)
        return true;
    if (p->verb == MYSQL_DDL_RENAME || p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        return take_renames(r, e, p, err);
    return p->verb != MYSQL_DDL_CREATE || p->selects || take_create(r, e, p, err);
}
