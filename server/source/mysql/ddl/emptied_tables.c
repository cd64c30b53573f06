#include "source/mysql/ddl/emptied_tables.h"

#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"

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
    mysql_lexer_open(&l, p->in->sql, p->lexer.dialect);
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

void mysql_list_emptied(const struct mysql_statement_input *in, struct history *h,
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
