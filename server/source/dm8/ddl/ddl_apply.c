/* Takes the steps of a parsed statement, forwards or backwards. */
#include "source/dm8/ddl/parser.h"

static void drop_key(struct dm8_table *t)
{
    for (size_t i = 0; i < t->def.column_count; i++)
        t->def.columns[i].key = false;
    dm8_replace_string(&t->key_name, NULL);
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
                  *rival = dm8_table_column(t, d->syntax, to);
    if (!c || (rival && rival != c))
        return false;
    dm8_replace_string(&c->name, to);
    return true;
}

static void move_to_end(struct dm8_table *t, struct column *c)
{
    struct column moved = *c, *last = &t->def.columns[t->def.column_count - 1];
    memmove(c, c + 1, (size_t)(last - c) * sizeof *c);
    *last = moved;
}

/* DM8's manual has no FIRST or AFTER, so only the catalog can tell whether a server heeded one. */
static void place_column(const struct dm8_ddl *d, struct dm8_table *t, const struct column *c,
                         const char *after)
{
    bool stays =
        c == t->def.columns ? !after : after && dm8_same_name(d->syntax, c[-1].name, after);
    if (!stays)
        dm8_table_set_unknown(t, "the server may or may not have heeded a FIRST or an AFTER");
}

static bool has_step(const struct dm8_ddl *d, enum dm8_alter_kind kind, const char *name)
{
    for (const struct dm8_alter_step *s = d->steps; s < d->steps + d->count; s++) {
        if (s->kind == kind && strcmp(s->name, name) == 0)
            return true;
    }
    return false;
}

static bool add_column(const struct dm8_ddl *d, const struct dm8_alter_step *s, struct dm8_table *t)
{
    if (t->def.column_count >= DM8_MAX_COLUMNS)
        return false;
    struct column *c = dm8_table_add_column(t, s->name, dm8_declared_type(d->syntax, s->text));
    if (s->is_virtual)
        c->origin = COLUMN_GENERATED;
    return true;
}

static bool forwards(const struct dm8_ddl *d, const struct dm8_alter_step *s, struct dm8_table *t)
{
    struct column *c = dm8_table_column(t, d->syntax, s->name);
    switch (s->kind) {
    case DM8_ADD_COLUMN:
        if (!c)
            return add_column(d, s, t);
        /* If the server skipped the column, it is not known whether it added its PRIMARY KEY. */
        return s->optional && (c->key || !has_step(d, DM8_ADD_TO_KEY, s->name));
    case DM8_DROP_COLUMN:
        if (c && c->key)
            drop_key(t);
        if (c)
            table_remove_column(&t->def, c);
        return c || s->optional;
    case DM8_RENAME_COLUMN:
        return rename_column(d, t, s->name, s->text);
    case DM8_RETYPE_COLUMN:
        if (!c)
            return false;
        dm8_type_parse(&c->type, dm8_declared_type(d->syntax, s->text));
        if (s->is_virtual)
            c->origin = COLUMN_GENERATED;
        return true;
    case DM8_MOVE_COLUMN:
        if (c)
            place_column(d, t, c, s->text);
        return c;
    case DM8_ADD_TO_KEY:
        if (c)
            c->key = true;
        dm8_replace_string(&t->key_name, s->text);
        return c;
    case DM8_DROP_KEY:
    case DM8_DROP_CONSTRAINT:
        if (s->kind == DM8_DROP_KEY || is_key(d, t, s->name))
            drop_key(t);
        return !may_be_unnamed_key(t, s->name);
    case DM8_RENAME_CONSTRAINT:
        if (is_key(d, t, s->name))
            dm8_replace_string(&t->key_name, s->text);
        return !may_be_unnamed_key(t, s->name);
    }
    return false;
}

/* A statement does not say what it removes or replaces, so only additions and renames go back. */
static bool backwards(const struct dm8_ddl *d, const struct dm8_alter_step *s, struct dm8_table *t)
{
    struct column *c = dm8_table_column(t, d->syntax, s->name);
    switch (s->kind) {
    case DM8_ADD_COLUMN:
        if (s->optional || !c || c != &t->def.columns[t->def.column_count - 1])
            return false;
        table_remove_column(&t->def, c);
        table_release_ids(&t->def, 1);
        return true;
    case DM8_RENAME_COLUMN:
        return rename_column(d, t, s->text, s->name);
    case DM8_MOVE_COLUMN:
        if (!c || !has_step(d, DM8_ADD_COLUMN, s->name))
            return false;
        move_to_end(t, c);
        return true;
    case DM8_ADD_TO_KEY:
        drop_key(t);
        return true;
    case DM8_DROP_CONSTRAINT: /* it was not the key if that is still there */
        return table_has_primary_key(&t->def);
    case DM8_RENAME_CONSTRAINT:
        if (is_key(d, t, s->text))
            dm8_replace_string(&t->key_name, s->name);
        return true;
    default:
        return false;
    }
}

void dm8_ddl_apply(const struct dm8_ddl *d, struct dm8_table *t)
{
    if (d->new_schema && !dm8_same_name(d->syntax, d->new_schema, t->def.schema))
        dm8_replace_string(&t->def.schema, d->new_schema);
    if (d->new_name)
        dm8_replace_string(&t->def.name, d->new_name);
    if (d->unparsed)
        dm8_table_set_unknown(t, d->from_query ? "it was created from a query"
                                               : "a DDL statement on it does not give its columns");
    if (d->unread && t->def.state == TABLE_UNKNOWN)
        dm8_replace_string(&t->def.unknown_reason, DM8_REASON_UNPARSED);
    /* Keys come last, since a table's key may be declared before its columns. */
    for (int keys = 0; keys <= 1; keys++) {
        for (size_t i = 0; i < d->count && t->def.state == TABLE_KNOWN; i++) {
            if ((d->steps[i].kind == DM8_ADD_TO_KEY) == keys && !forwards(d, &d->steps[i], t))
                dm8_table_set_unknown(t, "a DDL statement did not fit what was known of it");
        }
    }
}

void dm8_ddl_undo(const struct dm8_ddl *d, struct dm8_table *t)
{
    if (d->new_schema && d->schema && !dm8_same_name(d->syntax, d->schema, t->def.schema))
        dm8_replace_string(&t->def.schema, d->schema);
    if (d->new_name && d->table)
        dm8_replace_string(&t->def.name, d->table);
    bool good = !d->unparsed;
    for (int keys = 1; keys >= 0; keys--) {
        for (size_t i = d->count; good && i > 0 && t->def.state == TABLE_KNOWN; i--) {
            if ((d->steps[i - 1].kind == DM8_ADD_TO_KEY) == keys)
                good = backwards(d, &d->steps[i - 1], t);
        }
    }
    if (!good) {
        dm8_table_set_unknown(t, "it has been altered since, in a way that cannot be traced back");
        t->def.last_column_id = 0; /* the ids that it has given lie in the future */
    }
}
