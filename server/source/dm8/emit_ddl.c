#include "source/dm8/emit_ddl.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "snapshot/snapshot.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/emitter.h"
#include "source/missing_rows.h"
#include "source/partition_key.h"

/* The name that the column `name` had before d. */
static const char *former_name(const struct dm8_ddl *d, const char *name)
{
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        if (step->kind == DM8_RENAME_COLUMN && dm8_same_name(d->syntax, step->text, name))
            return step->name;
    }
    return name;
}

static bool validate_partition_key_alter(const struct source_context *context,
                                         const struct dm8_ddl *d, const struct dm8_table *before,
                                         const struct dm8_commit *commit, struct error *err)
{
    struct dm8_table *after = dm8_table_copy(before);
    dm8_ddl_apply(d, after);
    const char **names = xcalloc(after->def.column_count + 1, sizeof *names);
    for (size_t i = 0; i < after->def.column_count; i++)
        names[i] = former_name(d, after->def.columns[i].name);
    struct partition_key_change change = {
        { before->def.schema, before->def.name }, &before->def, &after->def, names
    };
    struct missing_rows m = { 0 };
    char *where = xasprintf("SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid);
    bool good =
        (after->def.state != TABLE_KNOWN || partition_key_compare(context, &change, &m, err)) &&
        partition_key_enforce(context, &m, span_of(where), where, err);
    missing_rows_clear(&m);
    free(where);
    free((void *)names);
    dm8_table_free(after);
    return good;
}

/* Applies source/partition_key.h to d, which is part of commit and has its schema filled in. tables
 * has the definitions before d. Fails if the instance has to stop before d. */
static bool validate_partition_key(const struct source_context *context, const struct dm8_ddl *d,
                                   const struct dm8_schema *tables, const struct dm8_commit *commit,
                                   struct error *err)
{
    if (!partition_key_in_use(context) || !d->schema || !d->table)
        return true;
    const struct dm8_table *t = dm8_schema_find(tables, d->schema, d->table);
    if (d->event == EVENT_TRUNCATE ||
        (d->kind == DM8_DDL_CREATE && !d->unlogged && !(d->optional && t)))
        emitter_note_empty(context->emitter, d->schema, d->table, true);
    if (d->new_name)
        emitter_note_empty(context->emitter, dm8_ddl_new_name(d).schema, d->new_name, false);
    if (d->kind != DM8_DDL_ALTER || !t || t->def.state != TABLE_KNOWN)
        return true;
    return validate_partition_key_alter(context, d, t, commit, err);
}

static bool is_withheld(const struct source_context *context, const struct dm8_ddl *d)
{
    /* A statement of an unknown kind may contain any values or secrets. */
    return context->settings->filter.query_ddl || d->kind == DM8_DDL_PRIVILEGE ||
           d->kind == DM8_DDL_SECRET || (d->unparsed && d->kind == DM8_DDL_OTHER);
}

/* Sets *included to whether the filter includes d's table. Returns false if the filter fails. */
static bool filter_ddl(const struct filter *filter, const struct dm8_ddl *d, bool *included,
                       struct error *err)
{
    *included = true;
    if (!d->schema || !d->table)
        return true;
    struct table_name name = { d->schema, d->table };
    return d->new_name ? filter_rename(filter, name, dm8_ddl_new_name(d), included, err)
                       : filter_table(filter, name, included, err);
}

static void notify_snapshot(struct snapshot *snapshot, const struct dm8_ddl *d)
{
    struct table_name name = { d->schema, d->table };
    if (d->schema && d->table && d->new_name)
        snapshot_renamed(snapshot, name, dm8_ddl_new_name(d));
    else if (d->schema && (d->table || d->kind == DM8_DDL_DROP_SCHEMA))
        snapshot_altered(snapshot, name);
    if (d->unparsed || dm8_ddl_truncates_others(d) || (d->unlogged && (!d->schema || !d->table)))
        snapshot_altered(snapshot, (struct table_name){ 0 });
}

struct emptied_list {
    const struct filter *filter;
    const char *schema;
    struct buf *routing;
};

static void list_if_included(void *arg, const struct dm8_table *t)
{
    struct emptied_list *list = arg;
    struct error unused; /* a table that the filter fails on has delivered no rows */
    bool included;
    if (strcmp(t->def.schema, list->schema) == 0 &&
        filter_table(list->filter, (struct table_name){ t->def.schema, t->def.name }, &included,
                     &unused) &&
        included)
        entry_add_emptied(list->routing, t->def.schema, t->def.name);
}

/* Adds to routing the tables that lose rows by d. Call before d is applied to tables. */
static void list_emptied(const struct source_context *context, const struct dm8_schema *tables,
                         const struct dm8_ddl *d, struct buf *routing)
{
    if (!d->removes_rows || !d->schema || !emitter_needs_routing(context->emitter))
        return;
    if (d->table)
        entry_add_emptied(routing, d->schema, d->table);
    else
        dm8_schema_each(tables, list_if_included,
                        &(struct emptied_list){ context->filter, d->schema, routing });
}

/* Does all that needs the definitions from before the statement s. Sets *first to the first part of
 * s that the filter includes, if there is one. */
static bool before_apply(const struct source_context *context, const struct dm8_schema *tables,
                         const struct dm8_commit *commit, const struct dm8_ddl_event *s,
                         const struct dm8_ddl **first, struct buf *routing, struct error *err)
{
    const struct dm8_table *t = dm8_schema_get(tables, s->object);
    if (t)
        snapshot_altered(context->snapshot, (struct table_name){ t->def.schema, t->def.name });
    for (const struct dm8_ddl *d = &s->ddl; d; d = d->next) {
        bool included;
        if (!validate_partition_key(context, d, tables, commit, err) ||
            !filter_ddl(context->filter, d, &included, err))
            return false;
        notify_snapshot(context->snapshot, d);
        if (included)
            list_emptied(context, tables, d, routing);
        if (included && !*first)
            *first = d;
    }
    return true;
}

bool dm8_emit_ddl(const struct source_context *context, struct dm8_schema *tables,
                  const struct dm8_commit *commit, struct dm8_ddl_event *s, struct entry e,
                  struct error *err)
{
    const struct dm8_ddl *d = NULL;
    struct buf routing = { 0 };
    dm8_ddl_event_qualify(s, tables);
    bool good = before_apply(context, tables, commit, s, &d, &routing, err);
    if (good) {
        dm8_column_filter_apply_ddl(s, tables, context->history);
        dm8_ddl_event_apply(s, tables);
    }
    if (good && d && !is_withheld(context, &s->ddl)) {
        struct table_name name =
            d->new_name ? dm8_ddl_new_name(d) : (struct table_name){ d->schema, d->table };
        e.event = d->event;
        e.is_ddl = FLAG_TRUE;
        e.origin.length = s->sql.size;
        e.schema = span_of(name.schema ? name.schema : "");
        e.table = span_of(name.table ? name.table : "");
        e.sql = buf_span(&s->sql);
        e.ddl_schema = span_of(d->schema);
        e.routing = (struct span){ routing.data, routing.size };
        good = emitter_statement(context->emitter, &e) || error_retry(err, "interrupted");
    }
    buf_free(&routing);
    return good;
}
