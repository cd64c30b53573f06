/* Each write to a table may lead to more, so writes wait in a queue, which takes none twice.
 *
 * The documented grants show neither a view's definition nor a trigger's, and on MySQL not even
 * that a table has triggers. Only the binlog shows them, if it holds their CREATE. For the rest
 * there is the list of databases that MySQL logs with a statement: see add_unseen_triggers. */
#include "source/mysql/missing/effects.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/dml.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/ddl/temporary.h"

enum {
    OPTION_NO_FOREIGN_KEY_CHECKS = 1 << 26, /* in query.options */
};

static const char as_statement[] = "a statement from a session whose binlog_format is not ROW";

struct write {
    struct buf name_buf;
    struct table_name table; /* folded, in name_buf */
    enum entry_event event;  /* EVENT_QUERY: table is a stored function, and this is a call of it */
    char *column;            /* NULL for any */
    char *cause;
    bool by_sql; /* by a statement or a trigger; a foreign key's action fires no trigger */
    bool has_unseen_triggers;
};

struct effects_walk {
    struct mysql_effects *e;
    const struct history *h;
    const struct filter *filter;
    struct error *err;
    struct map queued; /* a key for each of writes */
    struct write **writes;
    size_t count;

    /* The rest is set only for a statement. */
    const struct mysql_ddl *p;
    bool rolled_back;
    struct span listed;          /* the databases that MySQL has logged with it; may be empty */
    const struct mysql_dml *dml; /* the SQL whose names on_name is visiting */
    struct map schemas;          /* of the tables that the statement and its programs name */
    bool names_parent;           /* a foreign key refers to one of those tables */
    bool failed;
};

void mysql_effects_clear(struct mysql_effects *e)
{
    missing_rows_clear(&e->missing);
    buf_free(&e->changed);
    history_free(e->temporary);
    e->temporary = NULL;
    e->unnamed = e->lacks_triggers = false;
}

/* Queues a write unless the same one has been queued before. Takes ownership of cause. */
static void queue_write(struct effects_walk *w, struct mysql_dml_write what, bool by_sql,
                        char *cause)
{
    struct write *write = xcalloc(1, sizeof *write);
    write->table = mysql_name_fold(&write->name_buf, w->e->server, what.table);
    struct buf key = mysql_name_record_key("", write->table);
    buf_add_byte(&key, 0);
    buf_printf(&key, "%d %d %s", (int)what.event, by_sql, what.column ? what.column : "");
    if (map_put(&w->queued, buf_span(&key), w)) {
        buf_free(&write->name_buf);
        free(write);
        free(cause);
    } else {
        write->event = what.event;
        write->column = xstrdup(what.column);
        write->cause = cause;
        write->by_sql = by_sql;
        w->writes = xrealloc(w->writes, w->count + 1, sizeof(struct write *));
        w->writes[w->count++] = write;
    }
    buf_free(&key);
}

static void free_walk(struct effects_walk *w)
{
    for (size_t i = 0; i < w->count; i++) {
        buf_free(&w->writes[i]->name_buf);
        free(w->writes[i]->column);
        free(w->writes[i]->cause);
        free(w->writes[i]);
    }
    free(w->writes);
    map_clear(&w->queued, NULL);
    map_clear(&w->schemas, NULL);
}

/* Records that the table is changed without rows. event is EVENT_NONE for any kind of change. */
static bool add_changed(struct effects_walk *w, struct table_name table, enum entry_event event,
                        const char *cause)
{
    name_list_add_table(&w->e->changed, table);
    return missing_rows_add(&w->e->missing, w->e->context,
                            (struct missing_change){ table, .event = event, .schemas = w->listed },
                            w->err, "%s.%s is changed by %s", table.schema, table.table, cause);
}

/* As add_unnamed, if the conditions in change hold. Leaves w->e->unnamed alone. */
static bool add_unnamed_change(struct effects_walk *w, struct missing_change change,
                               const char *what)
{
    change.unnamed = true;
    return missing_rows_add(&w->e->missing, w->e->context, change, w->err,
                            "%s may have changed any table through %s %s.%s", as_statement, what,
                            change.name.schema, change.name.table);
}

/* Records that any table may have been changed through an object whose definition is not known. For
 * the message, `what` says which kind of object `through` is. */
static bool add_unnamed(struct effects_walk *w, struct table_name through, const char *what)
{
    w->e->unnamed = true;
    return add_unnamed_change(w, (struct missing_change){ through, .schemas = w->listed }, what);
}

static bool has_triggers(const struct history *h, struct table_name table)
{
    struct buf triggers = mysql_triggers_load(h, table);
    bool any = triggers.size > 0;
    buf_free(&triggers);
    return any;
}

/* Whether the write may change the column `name` of t, which is NULL if the history lacks it. A
 * statement also changes columns that it does not name: through a trigger, an expression or ON
 * UPDATE CURRENT_TIMESTAMP. */
static bool changes_column(const struct effects_walk *w, const struct write *write,
                           const struct mysql_table *t, const char *name)
{
    const struct column *column = t ? mysql_table_column(t, name) : NULL;
    return mysql_name_equal(name, write->column) ||
           (write->by_sql &&
            (!column || column->origin == COLUMN_GENERATED ||
             strncmp(column->type.text, "timestamp", 9) == 0 ||
             strncmp(column->type.text, "datetime", 8) == 0 || has_triggers(w->h, write->table)));
}

/* Whether the write may change a column that the key refers to. */
static bool changes_referenced(const struct effects_walk *w, const struct mysql_foreign_key *key,
                               const struct write *write)
{
    if (!write->column)
        return true;
    struct mysql_table *t = mysql_table_load(w->h, w->e->server, write->table);
    bool primary = key->parent_columns.size == 0;
    bool changes = primary && (!t || t->def.state != TABLE_KNOWN);
    const char *name;
    for (struct input c = input_over(key->parent_columns); name_list_next(&c, &name);)
        changes |= changes_column(w, write, t, name);
    for (size_t i = 0; primary && t && i < t->def.column_count; i++)
        changes |= t->def.columns[i].key && changes_column(w, write, t, t->def.columns[i].name);
    mysql_table_free(t);
    return changes;
}

/* Queues the writes to the key's child that a write to its parent causes. */
static void queue_action(struct effects_walk *w, const struct mysql_foreign_key *key,
                         const struct write *write)
{
    bool deletes = write->event == EVENT_DELETE;
    enum mysql_fk_action action = deletes ? key->on_delete : key->on_update;
    if (action == MYSQL_FK_NONE || !changes_referenced(w, key, write))
        return;
    struct mysql_dml_write child = { .table = key->child, .event = EVENT_UPDATE };
    struct input columns = input_over(key->columns);
    if (deletes && action == MYSQL_FK_CASCADE) {
        child.event = EVENT_DELETE;
        columns.left = 0;
    }
    do {
        if (!name_list_next(&columns, &child.column))
            child.column = NULL;
        queue_write(
            w, child, false,
            *key->parent.table
                ? xasprintf("its foreign key %s (ON %s %s), if it has rows that refer to the "
                            "changed rows of %s.%s",
                            key->name, deletes ? "DELETE" : "UPDATE",
                            action == MYSQL_FK_CASCADE ? "CASCADE" : "SET NULL",
                            write->table.schema, write->table.table)
                : xasprintf("its constraint %s, if that was a foreign key to %s.%s: it was "
                            "dropped before the catalog was read",
                            key->name, write->table.schema, write->table.table));
    } while (columns.left > 0);
}

static void follow_foreign_keys(struct effects_walk *w, const struct write *write)
{
    const struct table_name parents[] = { write->table, MYSQL_UNKNOWN_PARENT };
    size_t count = filter_is_system_schema(w->filter, write->table.schema) ? 1 : 2;
    for (size_t i = 0; i < count && (write->event == EVENT_UPDATE || write->event == EVENT_DELETE);
         i++) {
        struct buf keys = mysql_foreign_keys_load(w->h, parents[i]);
        struct mysql_foreign_key key;
        for (struct input c = input_over(buf_span(&keys)); mysql_foreign_keys_next(&c, &key);) {
            if (table_name_equal(key.parent, parents[i]))
                queue_action(w, &key, write);
        }
        buf_free(&keys);
    }
}

static bool is_parent(const struct history *h, struct table_name table)
{
    struct buf keys = mysql_foreign_keys_load(h, table);
    struct mysql_foreign_key key;
    bool parent = false;
    for (struct input c = input_over(buf_span(&keys));
         !parent && mysql_foreign_keys_next(&c, &key);)
        parent = table_name_equal(key.parent, table);
    buf_free(&keys);
    return parent;
}

static bool is_written(const struct mysql_dml *dml, struct table_name name)
{
    for (size_t i = 0; i < dml->write_count; i++) {
        if (table_name_equal(dml->writes[i].table, name))
            return true;
    }
    return false;
}

/* Handles a name that a parenthesis follows. It may be that of a stored function, but also of an
 * INSERT's table or of a built-in function. */
static bool on_call(struct effects_walk *w, struct table_name name, bool qualified)
{
    struct mysql_stored_program function;
    if (mysql_function_find(w->h, name, &function)) {
        queue_write(w, (struct mysql_dml_write){ .table = name, .event = EVENT_QUERY }, true, NULL);
        return true;
    }
    if (!qualified || filter_is_system_schema(w->filter, name.schema))
        return true;
    return add_unnamed(w, name, "the function");
}

static bool on_name(void *walk, struct table_name given, bool called, bool qualified)
{
    struct effects_walk *w = walk;
    struct buf name_buf = { 0 };
    struct table_name name = mysql_name_fold(&name_buf, w->e->server, given);
    bool is_table = mysql_table_exists(w->h, w->e->server, name);
    if (is_table || !mysql_database_is_listed(w->h, w->e->server, name.schema))
        map_put(&w->schemas, span_of(name.schema), w);
    w->names_parent |= is_table && is_parent(w->h, name);
    if (called && !is_written(w->dml, given))
        w->failed = !on_call(w, name, qualified && !is_table);
    else if (!is_table && mysql_view_is_known(w->h, name) && mysql_functions_may_write(w->h))
        w->failed = !add_unnamed(w, name, "the view");
    buf_free(&name_buf);
    return !w->failed;
}

/* Whether the write's column, which was not qualified, belongs to another table of the statement. A
 * column that one table has is no other's, or the server would have refused the statement. */
static bool is_column_of_another(const struct effects_walk *w, const struct mysql_dml *dml,
                                 const struct mysql_dml_write *write)
{
    bool another = false;
    for (const struct mysql_dml_write *other = dml->writes;
         write->column_ambiguous && other != dml->writes + dml->write_count; other++) {
        struct mysql_table *t = other->column == write->column
                                    ? mysql_table_load(w->h, w->e->server, other->table)
                                    : NULL;
        bool known = t && t->def.state == TABLE_KNOWN,
             has = known && mysql_table_column(t, write->column);
        mysql_table_free(t);
        if (other == write && known)
            return !has;
        another |= has;
    }
    return another;
}

static bool is_temporary(const struct effects_walk *w, struct table_name name)
{
    return w->p->in->query->thread_specific &&
           (mysql_temporary_exists(w->p, w->h, name) ||
            (w->e->temporary && mysql_temporary_exists(w->p, w->e->temporary, name)));
}

/* Queues the writes of a statement, trigger or function. `source` names it, and has its default
 * schema. */
static bool follow_sql(struct effects_walk *w, struct span sql, struct mysql_syntax syntax,
                       struct table_name source, const char *cause)
{
    struct mysql_dml dml;
    mysql_dml_read(&dml, sql, syntax, source.schema);
    for (const struct mysql_dml_write *write = dml.writes; write != dml.writes + dml.write_count;
         write++) {
        if (!is_temporary(w, write->table) && !is_column_of_another(w, &dml, write))
            queue_write(w, *write, true, xstrdup(cause));
    }
    w->dml = &dml;
    mysql_dml_each_name(sql, syntax, source.schema, on_name, w);
    bool good = !w->failed && (!dml.opaque || add_unnamed(w, source, "what it runs on"));
    w->dml = NULL;
    mysql_dml_free(&dml);
    return good;
}

/* Queues the writes of a trigger or function. For messages, kind is like "a trigger of", and owner
 * is the trigger's table or the function itself. */
static bool follow_program(struct effects_walk *w, const struct mysql_stored_program *program,
                           const char *kind, struct table_name owner)
{
    if (program->body.size == 0)
        return add_unnamed(w, owner, kind);
    struct mysql_syntax syntax = w->p->lexer.syntax;
    syntax.mode = program->sql_mode;
    char *cause = xasprintf("%s %s.%s, under %s", kind, owner.schema, owner.table, as_statement);
    bool good = follow_sql(w, program->body, syntax, owner, cause);
    free(cause);
    return good;
}

static bool follow_triggers(struct effects_walk *w, const struct write *write)
{
    struct buf triggers = mysql_triggers_load(w->h, write->table);
    struct mysql_stored_program trigger;
    bool good = true;
    for (struct input c = input_over(buf_span(&triggers));
         good && mysql_triggers_next(&c, &trigger);) {
        if (trigger.event != EVENT_NONE && trigger.event != write->event)
            continue;
        w->e->lacks_triggers |= trigger.body.size == 0;
        good = follow_program(w, &trigger, "a trigger of", write->table);
    }
    buf_free(&triggers);
    return good;
}

struct merge_table_effects {
    struct effects_walk *w;
    const struct mysql_table *table;
    struct table_name name;
    enum entry_event event;
};

static bool queue_if_member(void *merge, struct table_name name)
{
    const struct merge_table_effects *m = merge;
    struct effects_walk *w = m->w;
    struct mysql_table *t = mysql_table_load(w->h, w->e->server, name);
    bool fits = t->engine && mysql_name_equal(t->engine, "MyISAM") &&
                t->def.column_count == m->table->def.column_count;
    for (size_t i = 0; fits && i < t->def.column_count; i++)
        fits = t->def.columns[i].nullable == m->table->def.columns[i].nullable &&
               strncmp(t->def.columns[i].type.text, m->table->def.columns[i].type.text,
                       strcspn(t->def.columns[i].type.text, "( ")) == 0;
    mysql_table_free(t);
    if (fits)
        queue_write(w, (struct mysql_dml_write){ .table = name, .event = m->event }, false,
                    xasprintf("a write to the MERGE table %s.%s, if its UNION lists this one",
                              m->name.schema, m->name.table));
    return true;
}

/* If the write is to a MERGE table, queues one for each table that its UNION may list: the MyISAM
 * tables that have its types of columns. */
static void follow_merge(struct effects_walk *w, const struct write *write)
{
    struct mysql_table *t = mysql_dependencies_may_merge(w->h)
                                ? mysql_table_load(w->h, w->e->server, write->table)
                                : NULL;
    if (t && mysql_engine_is_merge(t->engine))
        mysql_table_each(w->e->context->history, w->e->server, NULL, queue_if_member,
                         &(struct merge_table_effects){ w, t, write->table, write->event });
    mysql_table_free(t);
}

static bool follow_statement_write(struct effects_walk *w, struct write *write)
{
    struct mysql_stored_program function;
    if (write->event == EVENT_QUERY)
        return !mysql_function_find(w->h, write->table, &function) ||
               follow_program(w, &function, "the function", write->table);
    follow_merge(w, write);
    bool system = filter_is_system_schema(w->filter, write->table.schema);
    struct mysql_table *t = mysql_table_load(w->h, w->e->server, write->table);
    /* A name that the account cannot see may be a view too. MySQL's list of databases covers it. */
    bool view = !t && !system &&
                (w->e->server->mariadb ||
                 mysql_database_is_listed(w->h, w->e->server, write->table.schema));
    bool undone = w->rolled_back && t && t->engine && mysql_name_equal(t->engine, "InnoDB");
    mysql_table_free(t);
    if (view)
        return add_unnamed(w, write->table, "the view, or unknown table,");
    map_put(&w->schemas, span_of(write->table.schema), w);
    write->has_unseen_triggers = !system && !mysql_triggers_are_complete(w->h, write->table);
    if (!undone && !add_changed(w, write->table, write->event, write->cause))
        return false;
    return follow_triggers(w, write);
}

/* Processes the queue, which grows meanwhile. */
static bool follow_writes(struct effects_walk *w, bool foreign_keys_act)
{
    for (size_t i = 0; i < w->count; i++) {
        struct write *write = w->writes[i];
        if (write->by_sql) {
            if (!follow_statement_write(w, write))
                return false;
        } else if (!add_changed(w, write->table, write->event, write->cause)) {
            return false;
        }
        if (foreign_keys_act)
            follow_foreign_keys(w, write);
    }
    return true;
}

/* Sets *may to whether the filter may include a table of one of the schemas, a name list. */
static bool may_include_any(const struct effects_walk *w, struct span schemas, bool *may)
{
    const char *schema;
    *may = false;
    for (struct input c = input_over(schemas); !*may && name_list_next(&c, &schema);) {
        if (!filter_may_match_schema(w->filter, schema, may, w->err))
            return false;
    }
    return true;
}

/* A trigger that writes to another database puts that in MySQL's list, or has the list withheld.
 * One that stays in its own database leaves no trace. Such a trigger is assumed for an excluded
 * table whose database may have included ones, since nothing else would report that statement.
 * unexplained has the listed databases that the statement does not name. */
static bool add_unseen_trigger(struct effects_walk *w, struct table_name table,
                               struct span unexplained)
{
    static const char what[] = "a trigger, which the account could not see, of";
    struct span own_schema = { (const uint8_t *)table.schema, strlen(table.schema) + 1 };
    bool elsewhere, included, schema_included;
    w->e->lacks_triggers = true;
    if (w->p->in->query->databases_withheld && !w->names_parent)
        return add_unnamed(w, table, what);
    if (!may_include_any(w, unexplained, &elsewhere) ||
        !filter_table(w->filter, table, &included, w->err) ||
        !may_include_any(w, own_schema, &schema_included))
        return false;
    w->e->unnamed |= elsewhere || (schema_included && !included);
    if (elsewhere &&
        !add_unnamed_change(w, (struct missing_change){ table, .schemas = unexplained }, what))
        return false;
    return add_unnamed_change(
        w, (struct missing_change){ table, .unless_included = table, .schemas = own_schema }, what);
}

static bool add_unseen_triggers(struct effects_walk *w)
{
    struct buf unexplained = { 0 };
    const char *schema;
    for (struct input c = input_over(w->listed); name_list_next(&c, &schema);) {
        if (!map_get(&w->schemas, span_of(schema)))
            name_list_add(&unexplained, schema);
    }
    bool good = true;
    for (size_t i = 0; good && i < w->count; i++) {
        if (w->writes[i]->has_unseen_triggers)
            good = add_unseen_trigger(w, w->writes[i]->table, buf_span(&unexplained));
    }
    buf_free(&unexplained);
    return good;
}

static bool follow_change(struct effects_walk *w)
{
    const struct mysql_ddl *p = w->p;
    const struct binlog_query *query = p->in->query;
    bool listed = true;
    w->listed = query->databases;
    if (w->listed.size > 0 && !may_include_any(w, w->listed, &listed))
        return false;
    if (!listed)
        return true;
    struct table_name source = { p->default_schema, "" };
    bool checks = !w->rolled_back && !(query->options & OPTION_NO_FOREIGN_KEY_CHECKS);
    return follow_sql(w, p->in->sql, p->lexer.syntax, source, as_statement) &&
           follow_writes(w, checks) && add_unseen_triggers(w);
}

/* Records that DDL changes the rows of the nth table that it names. */
static bool add_ddl_table(struct effects_walk *w, size_t n, const char *cause)
{
    struct buf name_buf = { 0 };
    bool added = is_temporary(w, w->p->tables[n]) ||
                 add_changed(w, mysql_name_fold(&name_buf, w->e->server, w->p->tables[n]),
                             EVENT_NONE, cause);
    buf_free(&name_buf);
    return added;
}

/* A table that only loses a partition is not recorded: the statement's entry shows that to
 * consumers. */
static bool follow_ddl(struct effects_walk *w)
{
    const struct mysql_ddl *p = w->p;
    if (p->verb == MYSQL_DDL_CREATE && p->selects) {
        w->dml = &(struct mysql_dml){ .writes = &(struct mysql_dml_write){ .table = p->tables[0] },
                                      .write_count = 1 };
        mysql_dml_each_name(p->in->sql, p->lexer.syntax, p->default_schema, on_name, w);
        w->dml = NULL;
        if (w->failed || !follow_writes(w, true))
            return false;
        return p->temporary || add_ddl_table(w, 0, as_statement);
    }
    if (p->verb != MYSQL_DDL_ALTER)
        return true;
    if (p->second == MYSQL_SECOND_TABLE_EXCHANGED)
        return add_ddl_table(w, 0, "EXCHANGE PARTITION") &&
               add_ddl_table(w, 1, "EXCHANGE PARTITION");
    if (p->second == MYSQL_SECOND_TABLE_FROM_PARTITION)
        return add_ddl_table(w, 1, "CONVERT PARTITION");
    if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION)
        return add_ddl_table(w, 0, "CONVERT TABLE");
    if (p->imports)
        return add_ddl_table(w, 0, "IMPORT TABLESPACE");
    if (p->reorganizes_lists)
        return add_ddl_table(w, 0, "REORGANIZE PARTITION, if its lists leave values out");
    if (p->ignores && p->rebuild == MYSQL_REBUILD_YES)
        return add_ddl_table(w, 0, "ALTER IGNORE, which deletes the rows that do not fit");
    return true;
}

static struct effects_walk start_walk(struct mysql_effects *e, struct error *err)
{
    return (struct effects_walk){
        .e = e, .h = e->context->history, .filter = e->context->filter, .err = err
    };
}

bool mysql_effects_of_statement(struct mysql_effects *e, const struct mysql_ddl *p,
                                enum mysql_statement_scope scope, struct error *err)
{
    struct effects_walk w = start_walk(e, err);
    w.p = p;
    w.rolled_back = scope == MYSQL_ROLLED_BACK;
    if (p->temporary && p->verb == MYSQL_DDL_CREATE) {
        e->temporary = e->temporary ? e->temporary : history_new();
        mysql_temporary_set(p, e->temporary, p->tables[0], true);
    }
    bool good;
    if (p->kind == MYSQL_STATEMENT_CHANGE)
        good = follow_change(&w);
    else if (p->verb == MYSQL_DDL_UNPARSED && scope != MYSQL_OUTSIDE_TXN)
        good = add_unnamed(&w, (struct table_name){ p->default_schema, "" }, "what it runs on");
    else
        good = follow_ddl(&w);
    free_walk(&w);
    return good;
}

bool mysql_effects_of_row(struct mysql_effects *e, struct table_name table, enum entry_event event,
                          const char *column, struct error *err)
{
    struct effects_walk w = start_walk(e, err);
    struct write parent = { .table = table, .event = event, .column = xstrdup(column) };
    follow_foreign_keys(&w, &parent);
    follow_merge(&w, &parent);
    bool good = follow_writes(&w, true);
    free(parent.column);
    free_walk(&w);
    return good;
}
