/* Applies the steps of a parsed statement to one table, or undoes them. parser.h declares both. */
#include "base/text.h"
#include "source/dm8/ddl/parser.h"

static void drop_key(struct dm8_table *t)
{
    for (size_t i = 0; i < t->def.column_count; i++)
        t->def.columns[i].key = false;
    text_replace(&t->key_name, NULL);
}

static bool is_key(const struct dm8_ddl *d, const struct dm8_table *t, const char *constraint)
{
    return t->key_name && dm8_same_name(d->syntax, t->key_name, constraint);
}

/* The server calls a constraint that was given no name CONS and a number, which no DDL shows. */
static bool may_be_unnamed_key(const struct dm8_table *t, const char *constraint)
{
    return table_has_primary_key(&t->def) && !t->key_name &&
           strncasecmp(constraint, "CONS", 4) == 0 &&
           constraint[4 + strspn(constraint + 4, "0123456789")] == '\0';
}

static bool rename_column(const struct dm8_ddl *d, struct dm8_table *t, const char *from,
                          const char *to)
{
    struct column *c = dm8_table_column(t, d->syntax, from),
                  *existing = dm8_table_column(t, d->syntax, to);
    if (!c || (existing && existing != c))
        return false;
    text_replace(&c->name, to);
    return true;
}

static void move_to_end(struct dm8_table *t, struct column *c)
{
    struct column moved = *c, *last = &t->def.columns[t->def.column_count - 1];
    memmove(c, c + 1, (size_t)(last - c) * sizeof *c);
    *last = moved;
}

/* DM8's manual has no FIRST or AFTER, so only the catalog can show whether a server honoured
 * one. t becomes unknown unless c is in that position already. */
static void check_column_position(const struct dm8_ddl *d, struct dm8_table *t,
                                  const struct column *c, const char *after)
{
    bool stays =
        c == t->def.columns ? !after : after && dm8_same_name(d->syntax, c[-1].name, after);
    if (!stays)
        dm8_table_set_unknown(t, "the server may or may not have heeded a FIRST or an AFTER");
}

static bool has_step(const struct dm8_ddl *d, enum dm8_alter_kind kind, const char *name)
{
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        if (step->kind == kind && strcmp(step->name, name) == 0)
            return true;
    }
    return false;
}

static bool add_column(const struct dm8_ddl *d, const struct dm8_alter_step *step,
                       struct dm8_table *t)
{
    if (t->def.column_count >= DM8_MAX_COLUMNS)
        return false;
    struct column *c =
        dm8_table_add_column(t, step->name, dm8_declared_type(d->syntax, step->text));
    if (step->is_virtual)
        c->origin = COLUMN_GENERATED;
    return true;
}

/* Returns false if the step does not fit t, or if its effect is not certain. */
static bool apply_step(const struct dm8_ddl *d, const struct dm8_alter_step *step,
                       struct dm8_table *t)
{
    struct column *c = dm8_table_column(t, d->syntax, step->name);
    switch (step->kind) {
    case DM8_ADD_COLUMN:
        if (!c)
            return add_column(d, step, t);
        /* If the server skipped the column, it is not known whether it added its PRIMARY KEY. */
        return step->optional && (c->key || !has_step(d, DM8_ADD_TO_KEY, step->name));
    case DM8_DROP_COLUMN:
        if (c && c->key)
            drop_key(t);
        if (c)
            table_remove_column(&t->def, c);
        return c || step->optional;
    case DM8_RENAME_COLUMN:
        return rename_column(d, t, step->name, step->text);
    case DM8_RETYPE_COLUMN:
        if (!c)
            return false;
        dm8_type_parse(&c->type, dm8_declared_type(d->syntax, step->text));
        if (step->is_virtual)
            c->origin = COLUMN_GENERATED;
        return true;
    case DM8_MOVE_COLUMN:
        if (c)
            check_column_position(d, t, c, step->text);
        return c;
    case DM8_ADD_TO_KEY:
        if (c)
            c->key = true;
        text_replace(&t->key_name, step->text);
        return c;
    case DM8_DROP_KEY:
    case DM8_DROP_CONSTRAINT:
        if (step->kind == DM8_DROP_KEY || is_key(d, t, step->name))
            drop_key(t);
        return !may_be_unnamed_key(t, step->name);
    case DM8_RENAME_CONSTRAINT:
        if (is_key(d, t, step->name))
            text_replace(&t->key_name, step->text);
        return !may_be_unnamed_key(t, step->name);
    }
    return false;
}

/* Returns false if the step cannot be undone. A statement does not say what it removes or
 * replaces, so only additions and renames can be. */
static bool undo_step(const struct dm8_ddl *d, const struct dm8_alter_step *step,
                      struct dm8_table *t)
{
    struct column *c = dm8_table_column(t, d->syntax, step->name);
    switch (step->kind) {
    case DM8_ADD_COLUMN:
        if (step->optional || !c || c != &t->def.columns[t->def.column_count - 1])
            return false;
        table_remove_column(&t->def, c);
        table_release_ids(&t->def, 1);
        return true;
    case DM8_RENAME_COLUMN:
        return rename_column(d, t, step->text, step->name);
    case DM8_MOVE_COLUMN:
        if (!c || !has_step(d, DM8_ADD_COLUMN, step->name))
            return false;
        move_to_end(t, c);
        return true;
    case DM8_ADD_TO_KEY:
        drop_key(t);
        return true;
    case DM8_DROP_CONSTRAINT: /* it was not the key if that is still there */
        return table_has_primary_key(&t->def);
    case DM8_RENAME_CONSTRAINT:
        if (is_key(d, t, step->text))
            text_replace(&t->key_name, step->name);
        return true;
    default:
        return false;
    }
}

void dm8_ddl_apply(const struct dm8_ddl *d, struct dm8_table *t)
{
    if (d->new_schema && !dm8_same_name(d->syntax, d->new_schema, t->def.schema))
        text_replace(&t->def.schema, d->new_schema);
    if (d->new_name)
        text_replace(&t->def.name, d->new_name);
    if (d->incomplete)
        dm8_table_set_unknown(t, d->from_query ? "it was created from a query"
                                               : "a DDL statement on it does not give its columns");
    if (d->unparsed && t->def.state == TABLE_UNKNOWN)
        text_replace(&t->def.unknown_reason, DM8_REASON_UNPARSED);
    /* Keys come last, since a table's key may be declared before its columns. */
    for (int keys = 0; keys <= 1; keys++) {
        for (size_t i = 0; i < d->count && t->def.state == TABLE_KNOWN; i++) {
            if ((d->steps[i].kind == DM8_ADD_TO_KEY) == keys && !apply_step(d, &d->steps[i], t))
                dm8_table_set_unknown(t, "a DDL statement did not fit what was known of it");
        }
    }
}

void dm8_ddl_undo(const struct dm8_ddl *d, struct dm8_table *t)
{
    if (d->new_schema && d->schema && !dm8_same_name(d->syntax, d->schema, t->def.schema))
        text_replace(&t->def.schema, d->schema);
    if (d->new_name && d->table)
        text_replace(&t->def.name, d->table);
    bool good = !d->incomplete;
    for (int keys = 1; keys >= 0; keys--) {
        for (size_t i = d->count; good && i > 0 && t->def.state == TABLE_KNOWN; i--) {
            if ((d->steps[i - 1].kind == DM8_ADD_TO_KEY) == keys)
                good = undo_step(d, &d->steps[i - 1], t);
        }
    }
    if (!good) {
        dm8_table_set_unknown(t, "it has been altered since, in a way that cannot be traced back");
        /* the ids that t has given out belong to a later point in time */
        t->def.last_column_id = 0;
    }
}
