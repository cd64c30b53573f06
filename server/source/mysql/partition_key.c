/* Tables are compared by name, as consumers know them. So the swap with which gh-ost or
 * pt-online-schema-change ends counts as an ALTER TABLE. */
#include "source/mysql/partition_key.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/missing_rows.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/temporary.h"
#include "source/emitter.h"

static const char *former_name(const struct parsed *p, const struct table *before, const char *name)
{
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct clause *c = &p->clauses[i];
        if (c->kind > CLAUSE_RENAME_COLUMN || !name_equal(c->new_name, name))
            continue;
        if (c->kind == CLAUSE_ADD_COLUMN)
            return c->conditional ? name : NULL;
        return table_column(before, c->name) ? c->name : name;
    }
    return name;
}

/* The caller frees the result, whose texts stay t's. */
static struct partition_column *list_columns(const struct table *t, size_t *count)
{
    struct partition_column *list = xcalloc(t->column_count + 1, sizeof *list);
    for (const struct column *c = t->columns; c < t->columns + t->column_count; c++) {
        if (!c->hidden)
            list[(*count)++] = (struct partition_column){ c->name, c->type, c->key, NULL };
    }
    return list;
}

static bool compare(const struct source_context *context, const struct parsed *p,
                    struct table_name name, const struct table *before, struct missing_rows *m,
                    struct error *err)
{
    struct table *after = table_load(context->history, p->in->server, name);
    bool good = true;
    if (before && after && before->state == TABLE_KNOWN && after->state == TABLE_KNOWN) {
        struct partition_key_change change = { .name = name };
        change.before = list_columns(before, &change.before_count);
        change.after = list_columns(after, &change.after_count);
        for (size_t i = 0; i < change.after_count; i++)
            change.after[i].former_name = former_name(p, before, change.after[i].name);
        good = partition_key_compare(context, &change, m, err);
        free(change.before);
        free(change.after);
    }
    table_free(after);
    return good;
}

static bool judge(const struct source_context *context, const struct transaction *t,
                  struct missing_rows *m, struct error *err)
{
    struct transaction_id id = transaction_id(t);
    char *place = xasprintf("%s:%" PRIu64, t->start.file, t->start.offset);
    bool passes = partition_key_judge(context, m, (struct span){ (const uint8_t *)&id, sizeof id },
                                      place, err);
    free(place);
    return passes;
}

static bool apply_change(const struct source_context *context, const struct transaction *t,
                         const struct parsed *p, struct statement *out, struct error *err)
{
    const struct server *server = p->in->server;
    struct table **before = xcalloc(p->table_count, sizeof(struct table *));
    for (size_t i = 0; i < p->table_count; i++)
        before[i] = table_load(context->history, server, p->tables[i]);
    statement_read(p->in, context->history, out);

    struct missing_rows m = { 0 };
    struct buf room = { 0 };
    bool good = true;
    for (size_t i = 0; i < p->table_count; i++) {
        good =
            good && compare(context, p, name_fold(&room, server, p->tables[i]), before[i], &m, err);
        table_free(before[i]);
    }
    good = good && judge(context, t, &m, err);
    for (size_t i = 0; p->table_count > 1 && i < p->table_count; i++) {
        struct table_name name = name_fold(&room, server, p->tables[i]);
        sink_note_empty(context->sink, name.schema, name.table, false);
    }
    missing_rows_clear(&m);
    buf_free(&room);
    free((void *)before);
    return good;
}

static void note_if_emptied(const struct source_context *context, const struct parsed *p)
{
    struct buf room = { 0 };
    struct table_name name = name_fold(&room, p->in->server, p->tables[0]);
    struct table *known = table_load(context->history, p->in->server, name);
    if (p->event == EVENT_TRUNCATE || (p->verb == VERB_CREATE && !(p->conditional && known)))
        sink_note_empty(context->sink, name.schema, name.table, true);
    table_free(known);
    buf_free(&room);
}

bool mysql_partition_key_apply(const struct source_context *context, const struct transaction *t,
                               const struct statement_input *in, struct statement *out,
                               struct error *err)
{
    struct parsed p;
    parsed_read(&p, in);
    temporary_resolve(&p, context->history);
    bool on_tables = p.kind == STATEMENT_TABLE && !p.temporary && p.table_count > 0, good = true;
    if (on_tables && (p.verb == VERB_ALTER || p.verb == VERB_RENAME)) {
        good = apply_change(context, t, &p, out, err);
    } else {
        if (on_tables)
            note_if_emptied(context, &p);
        statement_read(in, context->history, out);
    }
    parsed_free(&p);
    return good;
}
