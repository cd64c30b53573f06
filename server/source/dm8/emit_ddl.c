#include "source/dm8/emit_ddl.h"

#include "snapshot/snapshot.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/partition_key.h"
#include "source/emitter.h"

static bool is_withheld(const struct source_context *context, const struct dm8_ddl *d)
{
    /* Nobody can tell what values or secrets there are in a statement of an unknown kind. */
    return context->settings->filter.query_ddl || d->kind == DM8_DDL_PRIVILEGE ||
           d->kind == DM8_DDL_SECRET || (d->unread && d->kind == DM8_DDL_OTHER);
}

static bool is_wanted(const struct filter *filter, const struct dm8_ddl *d, bool *wanted,
                      struct error *err)
{
    *wanted = true;
    if (!d->schema || !d->table)
        return true;
    struct table_name name = { d->schema, d->table };
    return d->new_name ? filter_rename(filter, name, dm8_ddl_new_name(d), wanted, err)
                       : filter_table(filter, name, wanted, err);
}

static void tell_snapshot(struct snapshot *snapshot, const struct dm8_ddl *d)
{
    struct table_name name = { d->schema, d->table };
    if (d->schema && d->table && d->new_name)
        snapshot_renamed(snapshot, name, dm8_ddl_new_name(d));
    else if (d->schema && (d->table || d->kind == DM8_DDL_DROP_SCHEMA))
        snapshot_altered(snapshot, name);
    if (d->unread || dm8_ddl_truncates_others(d) || (d->unlogged && (!d->schema || !d->table)))
        snapshot_altered(snapshot, (struct table_name){ 0 });
}

struct emptied_list {
    const struct filter *filter;
    const char *schema;
    struct buf *routing;
};

static void list_if_wanted(void *arg, const struct dm8_table *t)
{
    struct emptied_list *list = arg;
    struct error unused; /* a table that the filter fails on has delivered no rows */
    bool wanted;
    if (strcmp(t->def.schema, list->schema) == 0 &&
        filter_table(list->filter, (struct table_name){ t->def.schema, t->def.name }, &wanted,
                     &unused) &&
        wanted)
        entry_add_emptied(list->routing, t->def.schema, t->def.name);
}

/* To be called before d is applied to the tables. */
static void list_emptied(const struct source_context *context, const struct dm8_schema *ts,
                         const struct dm8_ddl *d, struct buf *routing)
{
    if (!d->removes_rows || !d->schema || !emitter_wants_routing(context->emitter))
        return;
    if (d->table)
        entry_add_emptied(routing, d->schema, d->table);
    else
        dm8_schema_each(ts, list_if_wanted,
                        &(struct emptied_list){ context->filter, d->schema, routing });
}

/* Before the statement is applied. Sets *first to its first wanted part, if there is one. */
static bool prepare(const struct source_context *context, const struct dm8_schema *ts,
                    const struct dm8_commit *commit, const struct dm8_ddl_event *s,
                    const struct dm8_ddl **first, struct buf *routing, struct error *err)
{
    const struct dm8_table *t = dm8_schema_get(ts, s->object);
    if (t)
        snapshot_altered(context->snapshot, (struct table_name){ t->def.schema, t->def.name });
    for (const struct dm8_ddl *d = &s->ddl; d; d = d->next) {
        bool wanted;
        if (!dm8_partition_key_validate(context, d, ts, commit, err) ||
            !is_wanted(context->filter, d, &wanted, err))
            return false;
        tell_snapshot(context->snapshot, d);
        if (wanted)
            list_emptied(context, ts, d, routing);
        if (wanted && !*first)
            *first = d;
    }
    return true;
}

bool dm8_emit_ddl(const struct source_context *context, struct dm8_schema *ts,
                  const struct dm8_commit *commit, struct dm8_ddl_event *s, struct entry e,
                  struct error *err)
{
    const struct dm8_ddl *d = NULL;
    struct buf routing = { 0 };
    dm8_ddl_event_qualify(s, ts);
    bool good = prepare(context, ts, commit, s, &d, &routing, err);
    if (good) {
        dm8_column_filter_apply_ddl(s, ts, context->history);
        dm8_ddl_event_apply(s, ts);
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
