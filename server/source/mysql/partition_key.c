/* Tables are compared by name, as consumers know them. So the swap with which gh-ost or
 * pt-online-schema-change ends counts as an ALTER TABLE. */
#include "source/mysql/partition_key.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/emitter.h"
#include "source/missing_rows.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/temporary.h"

static const char *former_name(const struct mysql_ddl *p, const struct mysql_table *before,
                               const char *name)
{
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (c->kind > MYSQL_CLAUSE_RENAME_COLUMN || !mysql_name_equal(c->new_name, name))
            continue;
        if (c->kind == MYSQL_CLAUSE_ADD_COLUMN)
            return c->conditional ? name : NULL;
        return mysql_table_column(before, c->name) ? c->name : name;
    }
    return name;
}

static bool compare(const struct source_context *context, const struct mysql_ddl *p,
                    struct table_name name, const struct mysql_table *before,
                    struct missing_rows *m, struct error *err)
{
    struct mysql_table *after = mysql_table_load(context->history, p->in->server, name);
    bool good = true;
    if (before && after && before->def.state == TABLE_KNOWN && after->def.state == TABLE_KNOWN) {
        const char **names = xcalloc(after->def.column_count + 1, sizeof *names);
        for (size_t i = 0; i < after->def.column_count; i++)
            names[i] = former_name(p, before, after->def.columns[i].name);
        struct partition_key_change change = { name, &before->def, &after->def, names };
        good = partition_key_compare(context, &change, m, err);
        free((void *)names);
    }
    mysql_table_free(after);
    return good;
}

static bool judge(const struct source_context *context, const struct binlog_txn *t,
                  struct missing_rows *m, struct error *err)
{
    struct binlog_txn_id id = binlog_txn_id(t);
    char *pos = xasprintf("%s:%" PRIu64, t->start.file, t->start.offset);
    bool passes = partition_key_enforce(context, m,
                                        (struct span){ (const uint8_t *)&id, sizeof id }, pos, err);
    free(pos);
    return passes;
}

static bool apply_change(const struct source_context *context, const struct binlog_txn *t,
                         const struct mysql_ddl *p, struct mysql_statement *out, struct error *err)
{
    const struct mysql_server_info *server = p->in->server;
    struct mysql_table **before = xcalloc(p->table_count, sizeof(struct mysql_table *));
    for (size_t i = 0; i < p->table_count; i++)
        before[i] = mysql_table_load(context->history, server, p->tables[i]);
    mysql_statement_read(p->in, context->history, out);

    struct missing_rows m = { 0 };
    struct buf room = { 0 };
    bool good = true;
    for (size_t i = 0; i < p->table_count; i++) {
        good = good && compare(context, p, mysql_name_fold(&room, server, p->tables[i]), before[i],
                               &m, err);
        mysql_table_free(before[i]);
    }
    good = good && judge(context, t, &m, err);
    for (size_t i = 0; p->table_count > 1 && i < p->table_count; i++) {
        struct table_name name = mysql_name_fold(&room, server, p->tables[i]);
        emitter_note_empty(context->emitter, name.schema, name.table, false);
    }
    missing_rows_clear(&m);
    buf_free(&room);
    free((void *)before);
    return good;
}

static void note_if_emptied(const struct source_context *context, const struct mysql_ddl *p)
{
    struct buf room = { 0 };
    struct table_name name = mysql_name_fold(&room, p->in->server, p->tables[0]);
    struct mysql_table *known = mysql_table_load(context->history, p->in->server, name);
    if (p->event == EVENT_TRUNCATE || (p->verb == MYSQL_DDL_CREATE && !(p->conditional && known)))
        emitter_note_empty(context->emitter, name.schema, name.table, true);
    mysql_table_free(known);
    buf_free(&room);
}

bool mysql_partition_key_apply(const struct source_context *context, const struct binlog_txn *t,
                               const struct mysql_statement_input *in, struct mysql_statement *out,
                               struct error *err)
{
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    mysql_temporary_resolve(&p, context->history);
    bool on_tables = p.kind == MYSQL_STATEMENT_TABLE && !p.temporary && p.table_count > 0,
         good = true;
    if (on_tables && (p.verb == MYSQL_DDL_ALTER || p.verb == MYSQL_DDL_RENAME)) {
        good = apply_change(context, t, &p, out, err);
    } else {
        if (on_tables)
            note_if_emptied(context, &p);
        mysql_statement_read(in, context->history, out);
    }
    mysql_ddl_free(&p);
    return good;
}
