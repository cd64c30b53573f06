#include "source/mysql/ddl/emptied_tables.h"

#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"

struct listing {
    const struct server *server;
    const struct filter *filter;
    struct buf *routing;
    struct buf schema, table;
};

static bool list_if_wanted(void *arg, struct table_name name)
{
    struct listing *l = arg;
    struct error unused; /* a table that the filter fails on has delivered no rows */
    bool wanted;
    l->schema.size = l->table.size = 0;
    name_add_folded(&l->schema, l->server, name.schema ? name.schema : "");
    name_add_folded(&l->table, l->server, name.table);
    name = (struct table_name){ buf_text(&l->schema), buf_text(&l->table) };
    if (filter_table(l->filter, name, &wanted, &unused) && wanted)
        entry_add_emptied(l->routing, name.schema, name.table);
    return true;
}

static bool removes_part(const struct parsed *p)
{
    static const char clauses[] = "DROP PARTITION|TRUNCATE PARTITION|DISCARD PARTITION|"
                                  "DISCARD TABLESPACE|CONVERT PARTITION";
    struct lexer l;
    lexer_open(&l, p->in->sql, p->lexer.dialect);
    while (l.at.kind != TOKEN_END && !lexer_sees(&l, clauses))
        lexer_skip(&l);
    bool found = l.at.kind != TOKEN_END;
    lexer_close(&l);
    return found;
}

/* How many of p's tables, from the first on, lose rows. */
static size_t count_emptied(const struct parsed *p)
{
    if (p->kind != STATEMENT_TABLE || p->temporary || p->table_count == 0)
        return 0;
    if (p->verb == VERB_DROP)
        return p->table_count;
    return p->event == EVENT_TRUNCATE || (p->verb == VERB_CREATE && p->replaces) ||
           (p->alters_table && removes_part(p));
}

void mysql_list_emptied(const struct statement_input *in, struct history *h,
                        const struct filter *filter, struct buf *routing)
{
    struct listing l = { .server = in->server, .filter = filter, .routing = routing };
    struct parsed p;
    parsed_read(&p, in);
    if (p.verb == VERB_DROP_DATABASE || (p.verb == VERB_CREATE_DATABASE && p.replaces))
        table_each(h, in->server, p.database, list_if_wanted, &l);
    for (size_t i = 0, count = count_emptied(&p); i < count; i++)
        list_if_wanted(&l, p.tables[i]);
    parsed_free(&p);
    buf_free(&l.schema);
    buf_free(&l.table);
}
