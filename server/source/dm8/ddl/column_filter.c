#include "source/dm8/ddl/column_filter.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "schema/column_filter_ddl.h"
#include "schema/column_filter_validate.h"
#include "source/dm8/ddl/catalog_at.h"
#include "source/dm8/settings.h"
#include "source/dm8/start.h"
#include "source/note.h"

/* Several clauses in one statement are MySQL's syntax, in which they take effect at once. A
 * column that an unparsed statement seems to drop may remain under another name, so such a drop
 * is not applied. */
static void apply_steps(struct column_filter_ddl ddl, struct table_name name,
                        const struct dm8_ddl *d)
{
    struct column_filter_change *changes = xcalloc(d->count + 1, sizeof *changes);
    size_t count = 0;
    ddl.conditional = d->unparsed;
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        if (step->kind == DM8_ADD_COLUMN)
            changes[count++].to = step->name;
        else if (step->kind == DM8_DROP_COLUMN && !d->unparsed)
            changes[count++].from = step->name;
        else if (step->kind == DM8_RENAME_COLUMN)
            changes[count++] = (struct column_filter_change){ step->name, step->text };
        ddl.conditional |= step->optional;
    }
    if (count > 0)
        column_filter_ddl_alter(ddl, name, changes, count);
    free(changes);
}

/* Whether a later part of the statement renames the table that d has renamed. */
static bool is_renamed_again(const struct dm8_ddl *d)
{
    for (const struct dm8_ddl *later = d->next; later; later = later->next) {
        if (later->new_name && dm8_same_name(d->syntax, later->table, d->new_name))
            return true;
    }
    return false;
}

static void apply_alter(struct column_filter_ddl ddl, struct table_name name,
                        const struct dm8_ddl *d)
{
    struct table_name to = { d->new_schema ? d->new_schema : name.schema, d->new_name };
    if (!ddl.backward)
        apply_steps(ddl, name, d);
    if (d->new_name)
        column_filter_ddl_rename(ddl, name, to, is_renamed_again(d));
    if (ddl.backward)
        apply_steps(ddl, name, d);
}

static void apply_create(struct column_filter_ddl ddl, struct table_name name,
                         const struct dm8_ddl *d)
{
    const char **columns = xcalloc(d->count + 1, sizeof *columns);
    struct column_filter_table table = { name, columns, 0 };
    for (size_t i = 0; i < d->count; i++) {
        if (d->steps[i].kind == DM8_ADD_COLUMN)
            columns[table.count++] = d->steps[i].name;
    }
    column_filter_ddl_create(ddl, &table);
    free(columns);
}

/* Qualifies a table's name. A DATA_OBJ# never changes its schema, so `tables` may be from any
 * position. */
static struct table_name name_of(const struct dm8_ddl_event *s, const struct dm8_schema *tables,
                                 const char *schema, const char *table)
{
    const struct dm8_table *t = dm8_schema_get(tables, s->object);
    if (!schema)
        schema = t ? t->def.schema : s->owner;
    return (struct table_name){ schema, schema ? table : NULL };
}

static void apply_part(struct column_filter_ddl ddl, const struct dm8_ddl_event *s,
                       const struct dm8_ddl *d, const struct dm8_schema *tables)
{
    struct table_name name = name_of(s, tables, d->schema, d->table),
                      like = name_of(s, tables, d->like_schema, d->like);
    if (d->kind == DM8_DDL_DROP_SCHEMA && d->schema)
        column_filter_ddl_drop(ddl, (struct table_name){ d->schema, NULL });
    if (!name.table)
        return;
    if (like.table)
        column_filter_ddl_create_like(ddl, like, name);
    /* FLASHBACK restores the table as it was dropped */
    else if (d->kind == DM8_DDL_CREATE && !d->unlogged)
        apply_create(ddl, name, d);
    else if (d->kind == DM8_DDL_DROP)
        column_filter_ddl_drop(ddl, name);
    else if (d->kind == DM8_DDL_ALTER)
        apply_alter(ddl, name, d);
    if (d->kind != DM8_DDL_ALTER || !d->unlogged || !d->next)
        return;
    struct table_name exchanged = name_of(s, tables, d->next->schema, d->next->table);
    if (exchanged.table) {
        column_filter_ddl_move_rows(ddl, name, exchanged);
        column_filter_ddl_move_rows(ddl, exchanged, name);
    }
}

static void apply_statement(const struct dm8_ddl_event *s, const struct dm8_schema *tables,
                            struct column_filter_ddl ddl)
{
    ddl.conditional = s->ddl.optional;
    for (const struct dm8_ddl *d = ddl.backward ? dm8_ddl_previous(&s->ddl, NULL) : &s->ddl; d;
         d = ddl.backward ? dm8_ddl_previous(&s->ddl, d) : d->next)
        apply_part(ddl, s, d, tables);
}

void dm8_column_filter_apply_ddl(const struct source_context *context,
                                 const struct dm8_ddl_event *s, const struct dm8_schema *tables)
{
    struct buf calls = { 0 }, *notes = emitter_notes(context->emitter);
    if (notes)
        apply_statement(s, tables, (struct column_filter_ddl){ .calls = &calls });
    if (calls.size > 0)
        note_add(notes, NOTE_COLUMN_DDL, buf_span(&calls));
    buf_free(&calls);
    if (column_filter_active(context->history))
        apply_statement(s, tables, (struct column_filter_ddl){ .history = context->history });
}

/* The caller frees the list of columns, whose names stay t's. */
static struct column_filter_table list_columns(const struct dm8_table *t)
{
    const char **columns = xcalloc(t->def.column_count + 1, sizeof *columns);
    for (size_t i = 0; i < t->def.column_count; i++)
        columns[i] = t->def.columns[i].name;
    return (struct column_filter_table){ table_name_of(&t->def), columns, t->def.column_count };
}

bool dm8_column_filter_validate(struct history *h, const struct dm8_table *t, struct error *err)
{
    struct column_filter_table table = list_columns(t);
    bool good = column_filter_validate(h, &table, err);
    free((void *)table.columns);
    return good;
}

void dm8_column_filter_note(struct buf *notes, const struct dm8_table *t)
{
    if (!notes)
        return;
    struct column_filter_table table = list_columns(t);
    note_add_columns(notes, &table);
    free((void *)table.columns);
}

bool dm8_column_filter_may_be_renamed(const struct dm8_table *t)
{
    return t->def.unknown_reason && strcmp(t->def.unknown_reason, DM8_REASON_UNPARSED) == 0;
}

bool dm8_column_filter_trusts_catalog(struct history *h, const struct dm8_table *t)
{
    return !dm8_column_filter_may_be_renamed(t) || !column_filter_covers(h, table_name_of(&t->def));
}

/* One of the two functions is set. */
struct dm8_filter_visitor {
    column_filter_visit_fn *visit;
    source_table_fn *visit_with_state;
    void *arg;
};

static void visit_table(void *visitor, const struct dm8_table *t)
{
    const struct dm8_filter_visitor *v = visitor;
    struct column_filter_table table = list_columns(t);
    if (v->visit)
        v->visit(v->arg, &table);
    else
        v->visit_with_state(v->arg, &table, t->def.state == TABLE_SKIPPED);
    free((void *)table.columns);
}

static void visit_tables(const void *tables, column_filter_visit_fn *visit, void *arg)
{
    dm8_schema_each(tables, visit_table, &(struct dm8_filter_visitor){ visit, NULL, arg });
}

/* The syntax matters only for finding a table by its name. */
void dm8_column_filter_each_table(struct history *h, source_table_fn *visit, void *arg)
{
    struct dm8_schema *tables = dm8_schema_load(h, (struct dm8_syntax){ 0 }, &(struct error){ 0 });
    if (tables)
        dm8_schema_each(tables, visit_table, &(struct dm8_filter_visitor){ NULL, visit, arg });
    dm8_schema_free(tables);
}

static bool validate_tables(const struct source_context *context, const struct dm8_schema *tables,
                            struct error *err)
{
    return column_filter_validate_all(context->history, &context->settings->filter, context->filter,
                                      (struct column_filter_catalog){ visit_tables, tables }, err);
}

/* Applies the DDL between `from` and the SCN `end`. After a failure it has applied none. */
static bool apply_range(struct dm8_session *s, const struct dm8_schema *tables,
                        const struct dm8_position *from, uint64_t end, struct column_filter_ddl ddl,
                        struct error *err)
{
    struct dm8_ddl_range past = { 0 };
    bool good = dm8_ddl_range_read(&past, s, from, end, err);
    for (size_t n = 0; good && n < past.count; n++)
        apply_statement(&past.statements[ddl.backward ? past.count - 1 - n : n], tables, ddl);
    dm8_ddl_range_free(&past);
    return good;
}

/* Moves the filter's records forward from their cursor to the SCN `end`. If they have no cursor,
 * or the archives no longer reach back to it, they move from `fallback` instead. */
static bool move_forward(struct dm8_session *s, const struct dm8_schema *tables, struct history *h,
                         const struct dm8_position *fallback, uint64_t end, struct error *err)
{
    struct column_filter_ddl ddl = { .history = h };
    struct dm8_position from = { 0 };
    struct error why = { 0 };
    char *cursor = column_filter_cursor(h);
    bool moved = cursor && dm8_position_parse(&from, cursor, &why) &&
                 dm8_session_validate_position(s, &from, &why) &&
                 apply_range(s, tables, &from, end, ddl, &why);
    dm8_position_free(&from);
    free(cursor);
    if (moved)
        return true;
    if (!why.transient)
        return apply_range(s, tables, fallback, end, ddl, err);
    *err = why;
    return false;
}

static bool move_records(struct dm8_session *s, const struct dm8_schema *tables, struct history *h,
                         const struct dm8_position *to, struct error *err)
{
    struct dm8_position end = { 0 };
    bool good =
        !column_filter_active(h) ||
        (dm8_session_end_position(s, &end, err) && move_forward(s, tables, h, to, end.scn, err) &&
         apply_range(s, tables, to, end.scn,
                     (struct column_filter_ddl){ .history = h, .backward = true }, err));
    dm8_position_free(&end);
    column_filter_start(h);
    return good;
}

bool dm8_column_filter_move(const struct source_context *context, struct dm8_session *s,
                            const struct dm8_schema *tables, const struct dm8_position *at,
                            struct error *err)
{
    column_filter_configure(context->history, &context->settings->filter);
    return move_records(s, tables, context->history, at, err);
}

bool dm8_column_filter_start(const struct source_context *context, struct dm8_session *s,
                             const struct dm8_schema *tables, const struct dm8_position *at,
                             struct error *err)
{
    struct error ignored;
    if (!column_filter_configure(context->history, &context->settings->filter) &&
        validate_tables(context, tables, &ignored))
        return true;
    return move_records(s, tables, context->history, at, err) &&
           validate_tables(context, tables, err);
}

/* An instance that has a start position and has never run must still apply the DDL since that
 * position. */
static bool update_records(const struct source_context *context, struct dm8_session *s,
                           struct dm8_schema *tables, struct error *err)
{
    const struct instance_settings *settings = context->settings;
    struct history *h = context->history;
    struct dm8_position end = { 0 }, start = { 0 };
    struct error unreachable;
    char *cursor = column_filter_cursor(h);
    int64_t start_scn = dm8_settings_of(settings)->start_scn;
    bool starts_early = false;
    if (!cursor && start_scn > 0)
        starts_early = dm8_start_at_scn(s, (uint64_t)start_scn, &start, &unreachable);
    else if (!cursor && settings->master.timestamp_ms > 0)
        starts_early = dm8_start_at_time(s, settings->master.timestamp_ms, &start, &unreachable);
    free(cursor);
    column_filter_configure(h, &settings->filter);
    bool good = dm8_catalog_at_end(s, &end, tables, err) &&
                move_forward(s, tables, h, starts_early ? &start : &end, end.scn, err);
    column_filter_start(h);
    dm8_position_free(&start);
    dm8_position_free(&end);
    return good && validate_tables(context, tables, err);
}

bool dm8_column_filter_update(const struct source_context *context, struct error *err)
{
    struct dm8_session s;
    bool good = dm8_session_connect(&s, context->settings, context->cancel, err) &&
                dm8_session_identify(&s, err);
    if (good) {
        struct dm8_schema *tables = dm8_schema_new(s.syntax);
        good = update_records(context, &s, tables, err);
        dm8_schema_free(tables);
    }
    dm8_session_close(&s);
    return good;
}
