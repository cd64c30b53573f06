/* alter.c: the columns of a table after CREATE TABLE or ALTER TABLE.
 *
 * The server does not run clauses one after another. It does this, and so does this file:
 *
 *   1. It evaluates each IF [NOT] EXISTS by the table as it was before the statement.
 *   2. It goes through the old columns, and drops, redefines or renames each by its old name.
 *      That is why two columns can swap names.
 *   3. It adds columns and carries out FIRST and AFTER in the order written, by the new names.
 *   4. It resolves types and character sets, under the options that the table ends up with.
 *   5. It rebuilds the indexes (keys.c).
 *
 * The statement succeeded on the source. So a clause that does not fit shows that the history is
 * wrong, and the table becomes unknown. */
#include "source/mysql/ddl/alter.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/keys.h"
#include "source/mysql/ddl/name.h"

enum {
    MAX_COLUMNS = 4096,
    MARIADB_EXPLICIT_TIMESTAMPS = 1 << 24, /* in query.options */
};

static const char mismatch[] = "it does not fit the columns that were known";

/* A column of the new table. */
struct alter_column_slot {
    const char *name;
    const struct column *old;          /* NULL for a new column */
    const struct mysql_clause *clause; /* that defines or renames the column, or NULL */
};

struct alter_state {
    const struct mysql_ddl *parsed;
    const struct mysql_syntax *syntax;
    const struct mysql_table *old;
    struct alter_column_slot *slots;
    size_t slot_count;
    bool *consumed;         /* for each clause: it has been matched to a column, or is a no-op */
    const char *convert_to; /* CONVERT TO's character set; NULL if absent or not known */
    const char *error;
};

static bool defines_column(const struct mysql_clause *c)
{
    return c && (c->kind == MYSQL_CLAUSE_ADD_COLUMN || c->kind == MYSQL_CLAUSE_CHANGE_COLUMN);
}

/* Whether IF EXISTS or IF NOT EXISTS makes the column clause c do nothing. */
static bool is_no_op(const struct alter_state *state, const struct mysql_clause *c)
{
    if (!c->conditional || c->kind > MYSQL_CLAUSE_DROP_COLUMN)
        return false;
    const struct column *column = mysql_table_column(state->old, c->name);
    bool exists = column && !column->hidden;
    if (c->kind != MYSQL_CLAUSE_ADD_COLUMN)
        return !exists;
    for (const struct mysql_clause *earlier = state->parsed->clauses; earlier < c; earlier++)
        exists |= defines_column(earlier) && mysql_name_equal(earlier->new_name, c->name);
    return exists;
}

static const struct mysql_clause *consume_clause(struct alter_state *state,
                                                 enum mysql_clause_kind kind, const char *name)
{
    for (size_t i = 0; i < state->parsed->clause_count; i++) {
        const struct mysql_clause *c = &state->parsed->clauses[i];
        if (!state->consumed[i] && c->kind == kind && mysql_name_equal(c->name, name)) {
            state->consumed[i] = true;
            return c;
        }
    }
    return NULL;
}

static void keep_old_column(struct alter_state *state, const struct column *old)
{
    if (consume_clause(state, MYSQL_CLAUSE_DROP_COLUMN, old->name)) {
        if (old->origin >= COLUMN_ROW_START && !state->parsed->drops_versioning)
            state->error = "it hides the columns of system versioning";
        return;
    }
    const struct mysql_clause *c = consume_clause(state, MYSQL_CLAUSE_CHANGE_COLUMN, old->name);
    if (!c)
        c = consume_clause(state, MYSQL_CLAUSE_RENAME_COLUMN, old->name);
    state->slots[state->slot_count++] =
        (struct alter_column_slot){ c ? c->new_name : old->name, old, c };
}

/* Returns the index of the slot that c defines or, if c is NULL, of the first slot called name.
 * Returns slot_count if there is none. */
static size_t find_slot(const struct alter_state *state, const struct mysql_clause *c,
                        const char *name)
{
    size_t i = 0;
    while (i < state->slot_count &&
           !(c ? state->slots[i].clause == c : mysql_name_equal(state->slots[i].name, name)))
        i++;
    return i;
}

static struct alter_column_slot remove_slot(struct alter_state *state, size_t at)
{
    struct alter_column_slot slot = state->slots[at];
    memmove(state->slots + at, state->slots + at + 1, (--state->slot_count - at) * sizeof slot);
    return slot;
}

static void insert_slot(struct alter_state *state, size_t at, struct alter_column_slot slot)
{
    memmove(state->slots + at + 1, state->slots + at, (state->slot_count++ - at) * sizeof slot);
    state->slots[at] = slot;
}

/* Inserts slot where its clause's FIRST or AFTER says, or else at the end. */
static void insert_as_specified(struct alter_state *state, struct alter_column_slot slot)
{
    const struct mysql_clause *c = slot.clause;
    size_t at = c->first ? 0 : c->after ? find_slot(state, NULL, c->after) + 1 : state->slot_count;
    if (at > state->slot_count)
        state->error = mismatch;
    else
        insert_slot(state, at, slot);
}

static void position_column(struct alter_state *state, const struct mysql_clause *c, bool consumed)
{
    if (consumed) {
        size_t at = find_slot(state, c, NULL);
        if (at < state->slot_count && (c->first || c->after))
            insert_as_specified(state, remove_slot(state, at));
        return;
    }
    if (c->kind == MYSQL_CLAUSE_CHANGE_COLUMN) {
        /* MariaDB lets a clause redefine a column that the same statement has added. */
        size_t at = find_slot(state, NULL, c->new_name);
        if (at == state->slot_count || state->slots[at].old) {
            state->error = mismatch;
            return;
        }
        remove_slot(state, at);
    }
    insert_as_specified(state, (struct alter_column_slot){ c->new_name, NULL, c });
}

static void arrange_columns(struct alter_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    for (size_t i = 0; i < p->clause_count; i++)
        state->consumed[i] = is_no_op(state, &p->clauses[i]);
    for (size_t i = 0; i < state->old->def.column_count; i++) {
        if (!state->old->def.columns[i].hidden)
            keep_old_column(state, &state->old->def.columns[i]);
    }
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (defines_column(c))
            position_column(state, c, state->consumed[i]);
        else if (c->kind <= MYSQL_CLAUSE_DROP_COLUMN && !state->consumed[i] && !c->conditional)
            state->error = mismatch;
    }
}

static bool has_generated_key(const struct mysql_table *t)
{
    const struct column *first = t->def.columns;
    for (size_t i = 1; i < t->def.column_count; i++) {
        if (t->def.columns[i].key)
            return false;
    }
    return t->def.column_count > 0 && first->key && first->invisible &&
           mysql_name_equal(first->name, "my_row_id") &&
           strcmp(first->type.text, "bigint unsigned") == 0;
}

/* In InnoDB, MySQL keeps a generated invisible key ahead of a column that asks to be FIRST. */
static void keep_generated_key_first(struct alter_state *state, const char *engine)
{
    if (state->syntax->mariadb || state->syntax->version < 80030 ||
        !has_generated_key(state->old) || (engine && strcasecmp(engine, "innodb") != 0))
        return;
    for (size_t i = 1; i < state->slot_count; i++) {
        if (state->slots[i].old == state->old->def.columns)
            insert_slot(state, 0, remove_slot(state, i));
    }
}

/* Returns explicit_defaults_for_timestamp as 1 or 0, or -1 if the binlog does not record it. */
static int explicit_timestamps(const struct alter_state *state)
{
    const struct binlog_query *q = state->parsed->in->query;
    if (!state->syntax->mariadb)
        return q->explicit_timestamps;
    return state->syntax->version < 101001 ? -1 : (q->options & MARIADB_EXPLICIT_TIMESTAMPS) != 0;
}

static void define_nullability(const struct alter_state *state,
                               const struct alter_column_slot *slot, struct column *column)
{
    const struct mysql_clause *c = slot->clause;
    column->nullable = c->nullability != MYSQL_NULL_FORBIDDEN && c->origin < COLUMN_ROW_START;
    if (!column->nullable || c->type.family != MYSQL_DDL_TYPE_TEMPORAL)
        return;
    if (c->nullability == MYSQL_NULL_UNSPECIFIED && strcmp(c->type.name, "timestamp") == 0 &&
        !(state->syntax->mariadb && c->origin == COLUMN_GENERATED)) {
        column->nullable = explicit_timestamps(state) != 0;
        column->nullable_unsure = explicit_timestamps(state) < 0;
    }
    /* The columns of a period stay NOT NULL, and information_schema does not show periods. */
    if (state->syntax->mariadb && column->nullable && slot->old &&
        (!slot->old->nullable || slot->old->nullable_unsure))
        column->nullable_unsure = true;
}

/* If a statement has CONVERT TO and also redefines a column as a TEXT other than LONGTEXT, MySQL 8
 * takes the size of that TEXT from the old column. */
static void inherit_size(struct alter_state *state, const struct column *old,
                         struct mysql_ddl_type *type)
{
    struct mysql_ddl_type old_type = mysql_ddl_type_of(old, state->syntax);
    if (old_type.family < MYSQL_DDL_TYPE_CHAR || old_type.family > MYSQL_DDL_TYPE_TEXT)
        state->error = "it turns a column into TEXT while it converts the table";
    type->length = mysql_ddl_type_characters(&old_type);
    type->has_length = true;
}

static const char *define_column(struct alter_state *state, const struct alter_column_slot *slot,
                                 const struct mysql_table *t, struct column *column)
{
    struct mysql_ddl_type type = slot->clause->type;
    if (state->parsed->convert_to && !mysql_charset_name_is_binary(type.charset))
        type.charset = state->convert_to;
    else if (!type.charset)
        type.charset = mysql_charset_canonical_name(state->syntax, t->charset);
    if (state->parsed->convert_to && !state->syntax->mariadb && state->syntax->version >= 80000 &&
        slot->old && type.family == MYSQL_DDL_TYPE_TEXT && !type.has_length &&
        type.length < UINT32_MAX)
        inherit_size(state, slot->old, &type);
    column->invisible = slot->clause->invisible;
    column->origin = slot->clause->origin;
    define_nullability(state, slot, column);
    return mysql_ddl_type_format(&type, state->parsed->literal_charsets, state->syntax, column);
}

static const char *copy_column(struct alter_state *state, const struct column *old,
                               struct column *column)
{
    char *name = column->name;
    *column = *old;
    column->name = name;
    column->type = type_copy(&old->type);
    column->key = false;
    const struct mysql_clause *visibility =
        consume_clause(state, MYSQL_CLAUSE_SET_VISIBILITY, old->name);
    if (visibility)
        column->invisible = visibility->invisible;
    return state->parsed->convert_to
               ? mysql_ddl_type_convert(column, state->convert_to, state->syntax)
               : NULL;
}

static void build_columns(struct alter_state *state, struct mysql_table *t)
{
    for (size_t i = 0; i < state->slot_count && !state->error; i++) {
        const struct alter_column_slot *slot = &state->slots[i];
        bool repeated = slot->clause && find_slot(state, NULL, slot->name) != i;
        struct column *column = slot->old
                                    ? table_add_column_with_id(&t->def, slot->name, slot->old->id)
                                    : table_add_column(&t->def, slot->name);
        const char *error = defines_column(slot->clause) ? define_column(state, slot, t, column)
                                                         : copy_column(state, slot->old, column);
        if (error || repeated)
            state->error = repeated ? mismatch : error;
    }
    if (!state->error && t->def.column_count == 0)
        state->error = mismatch;
}

static void build_keys(struct alter_state *state, struct mysql_table *t)
{
    const char **old_names = xcalloc(state->slot_count, sizeof *old_names);
    for (size_t i = 0; i < state->slot_count; i++)
        old_names[i] = state->slots[i].clause ? state->slots[i].clause->name : state->slots[i].name;
    state->error = mysql_ddl_rebuild_keys(state->parsed, state->old, old_names, t);
    free(old_names);
}

static const char *resolve_default(const char *charset, const char *database_charset)
{
    return charset && strcmp(charset, "default") == 0 ? database_charset : charset;
}

struct mysql_table *mysql_ddl_alter_table(const struct mysql_ddl *p, const struct mysql_table *old,
                                          const char *database_charset, const char **error)
{
    if (p->clause_count > 2 * (size_t)MAX_COLUMNS) {
        *error = "it has too many clauses";
        return NULL;
    }
    const struct mysql_syntax *d = &p->lexer.syntax;
    struct alter_state state = {
        .parsed = p,
        .syntax = d,
        .old = old,
        .slots = xcalloc(old->def.column_count + p->clause_count + 1, sizeof *state.slots),
        .consumed = xcalloc(p->clause_count + 1, sizeof *state.consumed),
        .convert_to =
            mysql_charset_canonical_name(d, resolve_default(p->convert_to, database_charset)),
    };
    /* Only MariaDB lets a table's default character set differ from that of CONVERT TO. */
    const char *charset = p->charset && (d->mariadb || !p->convert_to) ? p->charset : p->convert_to;
    struct mysql_table *t = mysql_table_new();
    t->charset = xstrdup(charset ? resolve_default(charset, database_charset) : old->charset);
    t->engine = xstrdup(p->engine ? p->engine : old->engine);
    t->versioned = (old->versioned || p->adds_versioning) && !p->drops_versioning;
    t->hashes_unsure = old->hashes_unsure;
    t->def.last_column_id = old->def.last_column_id;

    arrange_columns(&state);
    keep_generated_key_first(&state, t->engine);
    build_columns(&state, t);
    if (!state.error)
        build_keys(&state, t);
    free(state.slots);
    free(state.consumed);
    *error = state.error;
    if (!state.error)
        return t;
    mysql_table_free(t);
    return NULL;
}
