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

/* The name that the column `name` had before the statement, or NULL if the statement adds it. */
static const char *former_name(const struct mysql_ddl *ddl, const struct mysql_table *before,
                               const char *name)
{
    for (size_t i = 0; i < ddl->clause_count; i++) {
        const struct mysql_clause *c = &ddl->clauses[i];
        if (c->kind > MYSQL_CLAUSE_RENAME_COLUMN || !mysql_name_equal(c->new_name, name))
            continue;
        if (c->kind == MYSQL_CLAUSE_ADD_COLUMN)
            return c->conditional ? name : NULL;
        return mysql_table_column(before, c->name) ? c->name : name;
    }
    return name;
}

static bool compare_table(const struct source_context *context, const struct mysql_ddl *ddl,
                          struct table_name name, const struct mysql_table *before,
                          struct missing_rows *m, struct error *err)
{
    struct mysql_table *after = mysql_table_load(context->history, ddl->in->server, name);
    bool good = true;
    if (before && after && before->def.state == TABLE_KNOWN && after->def.state == TABLE_KNOWN) {
        const char **names = xcalloc(after->def.column_count + 1, sizeof *names);
        for (size_t i = 0; i < after->def.column_count; i++)
            names[i] = former_name(ddl, before, after->def.columns[i].name);
        struct partition_key_change change = { name, &before->def, &after->def, names };
        good = partition_key_compare(context, &change, m, err);
        free((void *)names);
    }
    mysql_table_free(after);
    return good;
}

static bool enforce(const struct source_context *context, const struct binlog_txn *txn,
                    struct missing_rows *m, struct error *err)
{
    struct binlog_txn_id id = binlog_txn_id(txn);
    char *pos = xasprintf("%s:%" PRIu64, txn->start.file, txn->start.offset);
    bool passes = partition_key_enforce(context, m,
                                        (struct span){ (const uint8_t *)&id, sizeof id }, pos, err);
    free(pos);
    return passes;
}

static bool apply_change(const struct source_context *context, const struct binlog_txn *txn,
                         const struct mysql_ddl *ddl, struct mysql_statement *out,
                         struct error *err)
{
    const struct mysql_server_info *server = ddl->in->server;
    struct mysql_table **before = xcalloc(ddl->table_count, sizeof(struct mysql_table *));
    for (size_t i = 0; i < ddl->table_count; i++)
        before[i] = mysql_table_load(context->history, server, ddl->tables[i]);
    mysql_statement_read(ddl->in, context->history, out);

    struct missing_rows m = { 0 };
    struct buf scratch = { 0 };
    bool good = true;
    for (size_t i = 0; i < ddl->table_count; i++) {
        good =
            good && compare_table(context, ddl, mysql_name_fold(&scratch, server, ddl->tables[i]),
                                  before[i], &m, err);
        mysql_table_free(before[i]);
    }
    good = good && enforce(context, txn, &m, err);
    for (size_t i = 0; ddl->table_count > 1 && i < ddl->table_count; i++) {
        struct table_name name = mysql_name_fold(&scratch, server, ddl->tables[i]);
        emitter_note_empty(context->emitter, name.schema, name.table, false);
    }
    missing_rows_clear(&m);
    buf_free(&scratch);
    free((void *)before);
    return good;
}

static void note_if_emptied(const struct source_context *context, const struct mysql_ddl *ddl)
{
    struct buf scratch = { 0 };
    struct table_name name = mysql_name_fold(&scratch, ddl->in->server, ddl->tables[0]);
    struct mysql_table *known = mysql_table_load(context->history, ddl->in->server, name);
    if (ddl->event == EVENT_TRUNCATE ||
        (ddl->verb == MYSQL_DDL_CREATE && !(ddl->conditional && known)))
        emitter_note_empty(context->emitter, name.schema, name.table, true);
    mysql_table_free(known);
    buf_free(&scratch);
}

bool mysql_partition_key_apply(const struct source_context *context, const struct binlog_txn *txn,
                               const struct mysql_statement_input *in, struct mysql_statement *out,
                               struct error *err)
{
    struct mysql_ddl ddl;
    mysql_ddl_parse(&ddl, in);
    mysql_temporary_resolve(&ddl, context->history);
    bool on_tables = ddl.kind == MYSQL_STATEMENT_TABLE && !ddl.temporary && ddl.table_count > 0,
         good = true;
    if (on_tables && (ddl.verb == MYSQL_DDL_ALTER || ddl.verb == MYSQL_DDL_RENAME)) {
        good = apply_change(context, txn, &ddl, out, err);
    } else {
        if (on_tables)
            note_if_emptied(context, &ddl);
        mysql_statement_read(in, context->history, out);
    }
    mysql_ddl_free(&ddl);
    return good;
}
