#include "source/dm8/partition_key.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/emitter.h"
#include "source/missing_rows.h"
#include "source/partition_key.h"

static const char *former_name(const struct dm8_ddl *d, const char *name)
{
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        if (step->kind == DM8_RENAME_COLUMN && dm8_same_name(d->syntax, step->text, name))
            return step->name;
    }
    return name;
}

static bool check_alter(const struct source_context *context, const struct dm8_ddl *d,
                        const struct dm8_table *before, const struct dm8_commit *commit,
                        struct error *err)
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
    char *place = xasprintf("SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid);
    bool good =
        (after->def.state != TABLE_KNOWN || partition_key_compare(context, &change, &m, err)) &&
        partition_key_enforce(context, &m, span_of(place), place, err);
    missing_rows_clear(&m);
    free(place);
    free((void *)names);
    dm8_table_free(after);
    return good;
}

bool dm8_partition_key_validate(const struct source_context *context, const struct dm8_ddl *d,
                                const struct dm8_schema *ts, const struct dm8_commit *commit,
                                struct error *err)
{
    if (!partition_key_in_use(context) || !d->schema || !d->table)
        return true;
    const struct dm8_table *t = dm8_schema_find(ts, d->schema, d->table);
    if (d->event == EVENT_TRUNCATE ||
        (d->kind == DM8_DDL_CREATE && !d->unlogged && !(d->optional && t)))
        emitter_note_empty(context->emitter, d->schema, d->table, true);
    if (d->new_name)
        emitter_note_empty(context->emitter, dm8_ddl_new_name(d).schema, d->new_name, false);
    return d->kind != DM8_DDL_ALTER || !t || t->def.state != TABLE_KNOWN ||
           check_alter(context, d, t, commit, err);
}
