/* alter.c: the columns of a table after CREATE TABLE or ALTER TABLE.
 *
 * The server does not run clauses one after another. It does this, and so does this file:
 *
 *   1. It judges each IF [NOT] EXISTS by the table as it was before the statement.
 *   2. It goes through the old columns, and drops, redefines or renames each by its old name.
 *      That is why two columns can swap names.
 *   3. It adds columns and carries out FIRST and AFTER in the order written, by the new names.
 *   4. It settles types and character sets, under the options that the table ends up with.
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

static const char misfit[] = "it does not fit the columns that were known";

/* A column of the new table. */
struct alter_column_slot {
    const char *name;
    const struct column *old;          /* NULL if it is new */
    const struct mysql_clause *clause; /* what defines or renames it, or NULL */
};

struct alter_state {
    const struct mysql_ddl *parsed;
    const struct mysql_syntax *dialect;
    const struct mysql_table *old;
    struct alter_column_slot *slots;
    size_t slot_count;
    bool *spent;            /* for each clause: it has found its column, or is void */
    const char *convert_to; /* NULL if the statement has none, or if it is not known */
    const char *error;
};

static bool defines_column(const struct mysql_clause *c)
{
    return c && (c->kind == MYSQL_CLAUSE_ADD_COLUMN || c->kind == MYSQL_CLAUSE_CHANGE_COLUMN);
}

static bool is_void(const struct alter_state *w, const struct mysql_clause *c)
{
    if (!c->conditional || c->kind > MYSQL_CLAUSE_DROP_COLUMN)
        return false;
    const struct column *column = mysql_table_column(w->old, c->name);
    bool exists = column && !column->hidden;
    if (c->kind != MYSQL_CLAUSE_ADD_COLUMN)
        return !exists;
    for (const struct mysql_clause *earlier = w->parsed->clauses; earlier < c; earlier++)
        exists |= defines_column(earlier) && mysql_name_equal(earlier->new_name, c->name);
    return exists;
}

static const struct mysql_clause *spend_clause(struct alter_state *w, enum mysql_clause_kind kind,
                                               const char *name)
{
    for (size_t i = 0; i < w->parsed->clause_count; i++) {
        const struct mysql_clause *c = &w->parsed->clauses[i];
        if (!w->spent[i] && c->kind == kind && mysql_name_equal(c->name, name)) {
            w->spent[i] = true;
            return c;
        }
    }
    return NULL;
}

static void keep_old_column(struct alter_state *w, const struct column *old)
{
    if (spend_clause(w, MYSQL_CLAUSE_DROP_COLUMN, old->name)) {
        if (old->origin >= COLUMN_ROW_START && !w->parsed->drops_versioning)
            w->error = "it hides the columns of system versioning";
        return;
    }
    const struct mysql_clause *c = spend_clause(w, MYSQL_CLAUSE_CHANGE_COLUMN, old->name);
    if (!c)
        c = spend_clause(w, MYSQL_CLAUSE_RENAME_COLUMN, old->name);
    w->slots[w->slot_count++] = (struct alter_column_slot){ c ? c->new_name : old->name, old, c };
}

/* The position of the slot that the clause defines, or else of the first with that name. */
static size_t find_slot(const struct alter_state *w, const struct mysql_clause *c, const char *name)
{
    size_t i = 0;
    while (i < w->slot_count &&
           !(c ? w->slots[i].clause == c : mysql_name_equal(w->slots[i].name, name)))
        i++;
    return i;
}

static struct alter_column_slot remove_slot(struct alter_state *w, size_t at)
{
    struct alter_column_slot slot = w->slots[at];
    memmove(w->slots + at, w->slots + at + 1, (--w->slot_count - at) * sizeof slot);
    return slot;
}

static void insert_slot(struct alter_state *w, size_t at, struct alter_column_slot slot)
{
    memmove(w->slots + at + 1, w->slots + at, (w->slot_count++ - at) * sizeof slot);
    w->slots[at] = slot;
}

static void place_slot(struct alter_state *w, struct alter_column_slot slot)
{
    const struct mysql_clause *c = slot.clause;
    size_t at = c->first ? 0 : c->after ? find_slot(w, NULL, c->after) + 1 : w->slot_count;
    if (at > w->slot_count)
        w->error = misfit;
    else
        insert_slot(w, at, slot);
}

static void place_column(struct alter_state *w, const struct mysql_clause *c, bool spent)
{
    if (spent) {
        size_t at = find_slot(w, c, NULL);
        if (at < w->slot_count && (c->first || c->after))
            place_slot(w, remove_slot(w, at));
        return;
    }
    if (c->kind == MYSQL_CLAUSE_CHANGE_COLUMN) {
        /* MariaDB lets a clause redefine a column that the same statement has added. */
        size_t at = find_slot(w, NULL, c->new_name);
        if (at == w->slot_count || w->slots[at].old) {
            w->error = misfit;
            return;
        }
        remove_slot(w, at);
    }
    place_slot(w, (struct alter_column_slot){ c->new_name, NULL, c });
}

static void arrange_columns(struct alter_state *w)
{
    const struct mysql_ddl *p = w->parsed;
    for (size_t i = 0; i < p->clause_count; i++)
        w->spent[i] = is_void(w, &p->clauses[i]);
    for (size_t i = 0; i < w->old->def.column_count; i++) {
        if (!w->old->def.columns[i].hidden)
            keep_old_column(w, &w->old->def.columns[i]);
    }
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (defines_column(c))
            place_column(w, c, w->spent[i]);
        else if (c->kind <= MYSQL_CLAUSE_DROP_COLUMN && !w->spent[i] && !c->conditional)
            w->error = misfit;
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
static void keep_generated_key_first(struct alter_state *w, const char *engine)
{
    if (w->dialect->mariadb || w->dialect->version < 80030 || !has_generated_key(w->old) ||
        (engine && strcasecmp(engine, "innodb") != 0))
        return;
    for (size_t i = 1; i < w->slot_count; i++) {
        if (w->slots[i].old == w->old->def.columns)
            insert_slot(w, 0, remove_slot(w, i));
    }
}

/* 1 or 0, or -1 if the log does not tell. */
static int explicit_timestamps(const struct alter_state *w)
{
    const struct binlog_query *q = w->parsed->in->query;
    if (!w->dialect->mariadb)
        return q->explicit_timestamps;
    return w->dialect->version < 101001 ? -1 : (q->options & MARIADB_EXPLICIT_TIMESTAMPS) != 0;
}

static void define_nullability(const struct alter_state *w, const struct alter_column_slot *slot,
                               struct column *column)
{
    const struct mysql_clause *c = slot->clause;
    column->nullable = c->nullability != MYSQL_NULL_FORBIDDEN && c->origin < COLUMN_ROW_START;
    if (!column->nullable || c->type.family != MYSQL_DDL_TYPE_TEMPORAL)
        return;
    if (c->nullability == MYSQL_NULL_UNSPECIFIED && strcmp(c->type.name, "timestamp") == 0 &&
        !(w->dialect->mariadb && c->origin == COLUMN_GENERATED)) {
        column->nullable = explicit_timestamps(w) != 0;
        column->nullable_unsure = explicit_timestamps(w) < 0;
    }
    /* The columns of a period stay NOT NULL, and information_schema does not show periods. */
    if (w->dialect->mariadb && column->nullable && slot->old &&
        (!slot->old->nullable || slot->old->nullable_unsure))
        column->nullable_unsure = true;
}

/* MySQL 8 sizes a TEXT that is redefined beside CONVERT TO by the column that it replaces, unless
 * it is a LONGTEXT. */
static void inherit_size(struct alter_state *w, const struct column *old,
                         struct mysql_ddl_type *type)
{
    struct mysql_ddl_type former = mysql_ddl_type_of(old, w->dialect);
    if (former.family < MYSQL_DDL_TYPE_CHAR || former.family > MYSQL_DDL_TYPE_TEXT)
        w->error = "it turns a column into TEXT while it converts the table";
    type->length = mysql_ddl_type_characters(&former);
    type->has_length = true;
}

static const char *define_column(struct alter_state *w, const struct alter_column_slot *slot,
                                 const struct mysql_table *t, struct column *column)
{
    struct mysql_ddl_type type = slot->clause->type;
    if (w->parsed->convert_to && !mysql_charset_name_is_binary(type.charset))
        type.charset = w->convert_to;
    else if (!type.charset)
        type.charset = mysql_charset_canonical_name(w->dialect, t->charset);
    if (w->parsed->convert_to && !w->dialect->mariadb && w->dialect->version >= 80000 &&
        slot->old && type.family == MYSQL_DDL_TYPE_TEXT && !type.has_length &&
        type.length < UINT32_MAX)
        inherit_size(w, slot->old, &type);
    column->invisible = slot->clause->invisible;
    column->origin = slot->clause->origin;
    define_nullability(w, slot, column);
    return mysql_ddl_type_format(&type, w->parsed->route, w->dialect, column);
}

static const char *copy_column(struct alter_state *w, const struct column *old,
                               struct column *column)
{
    char *name = column->name;
    *column = *old;
    column->name = name;
    column->type = type_copy(&old->type);
    column->key = false;
    const struct mysql_clause *visibility = spend_clause(w, MYSQL_CLAUSE_SET_VISIBILITY, old->name);
    if (visibility)
        column->invisible = visibility->invisible;
    return w->parsed->convert_to ? mysql_ddl_type_convert(column, w->convert_to, w->dialect) : NULL;
}

static void build_columns(struct alter_state *w, struct mysql_table *t)
{
    for (size_t i = 0; i < w->slot_count && !w->error; i++) {
        const struct alter_column_slot *slot = &w->slots[i];
        bool repeated = slot->clause && find_slot(w, NULL, slot->name) != i;
        struct column *column = slot->old
                                    ? table_add_column_with_id(&t->def, slot->name, slot->old->id)
                                    : table_add_column(&t->def, slot->name);
        const char *error = defines_column(slot->clause) ? define_column(w, slot, t, column)
                                                         : copy_column(w, slot->old, column);
        if (error || repeated)
            w->error = repeated ? misfit : error;
    }
    if (!w->error && t->def.column_count == 0)
        w->error = misfit;
}

static void build_keys(struct alter_state *w, struct mysql_table *t)
{
    const char **former = xcalloc(w->slot_count, sizeof *former);
    for (size_t i = 0; i < w->slot_count; i++)
        former[i] = w->slots[i].clause ? w->slots[i].clause->name : w->slots[i].name;
    w->error = mysql_ddl_rebuild_keys(w->parsed, w->old, former, t);
    free(former);
}

static const char *resolve(const char *charset, const char *database_charset)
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
    const struct mysql_syntax *d = &p->lexer.dialect;
    struct alter_state w = {
        .parsed = p,
        .dialect = d,
        .old = old,
        .slots = xcalloc(old->def.column_count + p->clause_count + 1, sizeof *w.slots),
        .spent = xcalloc(p->clause_count + 1, sizeof *w.spent),
        .convert_to = mysql_charset_canonical_name(d, resolve(p->convert_to, database_charset)),
    };
    /* Only MariaDB lets a table have another default than the set to which it is converted. */
    const char *charset = p->charset && (d->mariadb || !p->convert_to) ? p->charset : p->convert_to;
    struct mysql_table *t = mysql_table_new();
    t->charset = xstrdup(charset ? resolve(charset, database_charset) : old->charset);
    t->engine = xstrdup(p->engine ? p->engine : old->engine);
    t->versioned = (old->versioned || p->adds_versioning) && !p->drops_versioning;
    t->hashes_unsure = old->hashes_unsure;
    t->def.last_column_id = old->def.last_column_id;

    arrange_columns(&w);
    keep_generated_key_first(&w, t->engine);
    build_columns(&w, t);
    if (!w.error)
        build_keys(&w, t);
    free(w.slots);
    free(w.spent);
    *error = w.error;
    if (!w.error)
        return t;
    mysql_table_free(t);
    return NULL;
}
