#include "source/mysql/ddl/statement.h"

#include <stdlib.h>

#include "db/mysql_charset.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/apply.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"
#include "source/mysql/ddl/redo_stack.h"
#include "source/mysql/ddl/server_generated.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/ddl/temporary.h"

/* Returns a folded copy of name, or NULL if name is NULL. */
static char *copy_folded(const struct mysql_ddl *p, const char *name)
{
    struct buf folded = { 0 };
    if (!name)
        return NULL;
    mysql_name_add_folded(&folded, p->in->server, name);
    buf_text(&folded);
    return (char *)folded.data;
}

static void add_table_ref(const struct mysql_ddl *p, struct mysql_statement *s,
                          struct table_name name, struct table_name old)
{
    s->tables = xrealloc(s->tables, s->table_count + 1, sizeof *s->tables);
    s->tables[s->table_count++] = (struct mysql_ddl_table_ref){
        copy_folded(p, name.schema),
        copy_folded(p, name.table),
        copy_folded(p, old.schema),
        copy_folded(p, old.table),
    };
}

static void add_table(const struct mysql_ddl *p, struct mysql_statement *s, const char *schema,
                      const char *table)
{
    add_table_ref(p, s, (struct table_name){ schema, table }, (struct table_name){ 0 });
}

static void name_tables(const struct mysql_ddl *p, struct mysql_statement *s)
{
    const struct table_name *tables = p->tables;
    if (s->event == EVENT_RENAME) {
        for (size_t i = 1; i < p->table_count; i += 2)
            add_table_ref(p, s, tables[i], tables[i - 1]);
        return;
    }
    size_t count =
        s->event == EVENT_CREATE || p->second == MYSQL_SECOND_TABLE_NEW_NAME ? 1 : p->table_count;
    for (size_t i = 0; i < count; i++)
        add_table(p, s, tables[i].schema, tables[i].table);
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        add_table_ref(p, s, tables[1], tables[0]);
}

static void name_statement(const struct mysql_ddl *p, struct mysql_statement *s)
{
    if (s->kind == MYSQL_STATEMENT_TABLE ||
        (s->kind == MYSQL_STATEMENT_CHANGE && p->table_count > 0))
        name_tables(p, s);
    else if (p->database)
        add_table(p, s, p->database, NULL);
}

static void name_by_keyword(const struct mysql_ddl *p, struct mysql_statement *s)
{
    if (s->kind == MYSQL_STATEMENT_TABLE) {
        if (p->alters_table)
            s->event = EVENT_ALTER;
        name_tables(p, s);
    } else if (s->event != EVENT_NONE) {
        if (s->kind == MYSQL_STATEMENT_SILENT)
            *s = (struct mysql_statement){ .kind = MYSQL_STATEMENT_OTHER, .event = EVENT_QUERY };
        add_table(p, s, p->default_schema, NULL);
    }
}

struct span mysql_statement_text(const struct binlog_query *query,
                                 const struct mysql_server_info *server, struct buf *scratch)
{
    const char *client = mysql_server_charset(server, query->client_collation);
    /* The server treats the names from a binary client as UTF-8. */
    const struct mysql_charset *cs =
        client && !mysql_charset_name_is_binary(client) ? mysql_charset_find(client) : NULL;
    enum mysql_create_author author = mysql_create_author_of(query->sql);
    /* Text in another multi-byte character set is hardly ever valid UTF-8 by chance. But a client
     * that declares latin1 often sends UTF-8, which the server then reads as latin1. */
    if (author == MYSQL_AUTHOR_SERVER ||
        (author == MYSQL_AUTHOR_EITHER && cs && mysql_charset_width(cs) > 1))
        cs = NULL;
    return mysql_charset_decode(cs ? cs : mysql_charset_find("utf8mb4"), query->sql, scratch);
}

struct mysql_statement_input mysql_statement_input_of(const struct binlog_query *query,
                                                      const struct mysql_server_info *server,
                                                      struct buf *scratch)
{
    return (struct mysql_statement_input){ .sql = mysql_statement_text(query, server, scratch),
                                           .query = query,
                                           .server = server };
}

/* Whether mysql_statement_undo() pushes a record for p. Call this before mysql_temporary_resolve()
 * changes p. */
static bool is_undoable(const struct mysql_ddl *p)
{
    return p->verb != MYSQL_DDL_NONE && !p->temporary;
}

/* Returns the text for mysql_statement.error, or NULL. */
static char *apply_statement(const struct mysql_ddl *p, bool undoable, struct history *h)
{
    mysql_temporary_apply(p, h);
    if (!p->temporary)
        mysql_dependencies_apply(p, h);
    char *error = p->temporary ? NULL : mysql_ddl_apply(p, h);
    if (!undoable || !mysql_redo_stack_pop(p, h))
        return error;
    free(error);
    return NULL;
}

void mysql_statement_read(const struct mysql_statement_input *in, struct history *h,
                          struct mysql_statement *out)
{
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    bool undoable = is_undoable(&p);
    if (h)
        mysql_temporary_resolve(&p, h);
    *out = (struct mysql_statement){ .kind = p.kind, .event = p.event };
    if (p.temporary && !p.selects) /* the query may call a function that writes */
        out->kind = MYSQL_STATEMENT_SILENT;
    else if (in->by_keyword)
        name_by_keyword(&p, out);
    else
        name_statement(&p, out);
    out->lacks_rows = p.kind == MYSQL_STATEMENT_CHANGE || (p.selects && p.verb == MYSQL_DDL_CREATE);
    out->unrecognised = p.verb == MYSQL_DDL_UNPARSED;
    out->on_accounts = p.on_accounts;
    if (h)
        out->error = apply_statement(&p, undoable, h);
    mysql_ddl_free(&p);
}

void mysql_statement_free(struct mysql_statement *s)
{
    for (size_t i = 0; i < s->table_count; i++) {
        free(s->tables[i].schema);
        free(s->tables[i].table);
        free(s->tables[i].old_schema);
        free(s->tables[i].old_table);
    }
    free(s->tables);
    free(s->error);
    *s = (struct mysql_statement){ 0 };
}

void mysql_statement_end_sessions(struct history *h)
{
    mysql_temporary_drop_all(h);
}

bool mysql_statement_empties_memory_table(const struct mysql_statement_input *in,
                                          const struct history *h, struct buf *truncate)
{
    struct mysql_lexer l;
    mysql_lexer_open(&l, in->sql, (struct mysql_syntax){ 0 });
    bool deletes = mysql_lexer_accept(&l, "DELETE FROM") && l.at.kind == MYSQL_TOKEN_NAME;
    const uint8_t *quoted = l.at.text.data;
    struct table_name name = deletes ? mysql_lexer_table_name(&l, NULL) : (struct table_name){ 0 };
    struct mysql_table *t =
        name.schema && l.at.kind == MYSQL_TOKEN_END ? mysql_table_load(h, in->server, name) : NULL;
    struct buf scratch = { 0 };
    struct buf triggers =
        t ? mysql_triggers_load(h, mysql_name_fold(&scratch, in->server, name)) : scratch;
    /* A client's DELETE of the same form would fire the triggers. */
    bool empties = t && t->engine && mysql_name_equal(t->engine, "MEMORY") && triggers.size == 0;
    buf_free(&triggers);
    buf_free(&scratch);
    if (empties && truncate) {
        buf_add_text(truncate, "TRUNCATE TABLE ");
        buf_add(truncate, quoted, (size_t)(in->sql.data + in->sql.size - quoted));
    }
    mysql_table_free(t);
    mysql_lexer_close(&l);
    return empties;
}

void mysql_statement_undo(const struct mysql_statement_input *in, struct history *h,
                          const char *reason)
{
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    if (is_undoable(&p)) {
        mysql_redo_stack_push(&p, h);
        mysql_ddl_undo(&p, h, reason);
    }
    mysql_ddl_free(&p);
}

struct emptied_listing {
    const struct mysql_server_info *server;
    const struct filter *filter;
    struct buf *routing;
    struct buf schema, table;
};

static bool list_if_included(void *arg, struct table_name name)
{
    struct emptied_listing *l = arg;
    struct error unused; /* a table that the filter fails on has delivered no rows */
    bool included;
    l->schema.size = l->table.size = 0;
    mysql_name_add_folded(&l->schema, l->server, name.schema ? name.schema : "");
    mysql_name_add_folded(&l->table, l->server, name.table);
    name = (struct table_name){ buf_text(&l->schema), buf_text(&l->table) };
    if (filter_table(l->filter, name, &included, &unused) && included)
        entry_add_emptied(l->routing, name.schema, name.table);
    return true;
}

static bool removes_part(const struct mysql_ddl *p)
{
    static const char clauses[] = "DROP PARTITION|TRUNCATE PARTITION|DISCARD PARTITION|"
                                  "DISCARD TABLESPACE|CONVERT PARTITION";
    struct mysql_lexer l;
    mysql_lexer_open(&l, p->in->sql, p->lexer.syntax);
    while (l.at.kind != MYSQL_TOKEN_END && !mysql_lexer_sees(&l, clauses))
        mysql_lexer_skip(&l);
    bool found = l.at.kind != MYSQL_TOKEN_END;
    mysql_lexer_close(&l);
    return found;
}

/* Returns how many of p's tables, from the first on, lose rows. */
static size_t count_emptied(const struct mysql_ddl *p)
{
    if (p->kind != MYSQL_STATEMENT_TABLE || p->temporary || p->table_count == 0)
        return 0;
    if (p->verb == MYSQL_DDL_DROP)
        return p->table_count;
    return p->event == EVENT_TRUNCATE || (p->verb == MYSQL_DDL_CREATE && p->replaces) ||
           (p->alters_table && removes_part(p));
}

void mysql_statement_list_emptied(const struct mysql_statement_input *in, struct history *h,
                                  const struct filter *filter, struct buf *routing)
{
    struct emptied_listing l = { .server = in->server, .filter = filter, .routing = routing };
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    if (p.verb == MYSQL_DDL_DROP_DATABASE || (p.verb == MYSQL_DDL_CREATE_DATABASE && p.replaces))
        mysql_table_each(h, in->server, p.database, list_if_included, &l);
    for (size_t i = 0, count = count_emptied(&p); i < count; i++)
        list_if_included(&l, p.tables[i]);
    mysql_ddl_free(&p);
    buf_free(&l.schema);
    buf_free(&l.table);
}
