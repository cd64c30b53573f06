/* keys.c: tracks the primary key and, on MariaDB, the other indexes through DDL.
 *
 * MariaDB enforces a unique index that is too long for its engine through a hash in a hidden
 * column, which is in the binlog's rows. It chooses again whenever it rebuilds the definition, and
 * then drops a USING HASH that was not needed. Where its choice depends on what the binlog does not
 * record, such as the default engine, the table gets hashes_unsure.
 *
 * The indexes that foreign keys create are not tracked. They are never unique, but they use up
 * names, so an unnamed index may have another name on the server than it is given here. */
#include "source/mysql/ddl/keys.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/name.h"

enum {
    INNODB_KEY_BYTES = 3072,
    MYISAM_KEY_BYTES = 1000, /* the least of any engine */
    FIXED_PART_BYTES = 32,   /* no number, time, label or point takes more */
    MAX_INDEXES = 256,
};

static const char mismatch[] = "it does not fit the keys that were known";

struct key_rebuild {
    const struct mysql_ddl *parsed;
    const struct mysql_syntax *syntax;
    const struct mysql_table *old;
    const char *const *old_names;
    struct mysql_table *t;
    const char *error;
};

static bool is_primary(const char *name)
{
    return name && mysql_name_equal(name, "PRIMARY");
}

static bool has_engine(const struct mysql_table *t, const char *engine)
{
    return t->engine && strcasecmp(t->engine, engine) == 0;
}

static const struct mysql_clause *find_clause(const struct mysql_ddl *p,
                                              enum mysql_clause_kind kind, const char *name)
{
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (c->kind == kind && mysql_name_equal(c->name, name))
            return c;
    }
    return NULL;
}

/* MariaDB's DROP CONSTRAINT IF EXISTS does not find a unique index that is kept as a hash. */
static bool is_dropped(const struct mysql_ddl *p, const char *name, bool unique, bool hash)
{
    const struct mysql_clause *constraint = find_clause(p, MYSQL_CLAUSE_DROP_CONSTRAINT, name);
    return find_clause(p, MYSQL_CLAUSE_DROP_INDEX, name) ||
           (unique && constraint && !(hash && constraint->conditional));
}

/* Returns the column that replaces old_name in the indexes, or NULL. The server goes by name, so a
 * column that is dropped and added again stays in its indexes. */
static struct column *find_new_column(const struct key_rebuild *state, const char *old_name)
{
    for (size_t i = 0; i < state->t->def.column_count; i++) {
        if (mysql_name_equal(state->old_names[i], old_name))
            return &state->t->def.columns[i];
    }
    return NULL;
}

static void forbid_null(struct column *column)
{
    column->nullable = column->nullable_unsure = false;
}

static void add_to_primary(struct key_rebuild *state, struct column *column)
{
    if (!column) {
        state->error = mismatch;
        return;
    }
    column->key = true;
    forbid_null(column);
}

static void keep_primary(struct key_rebuild *state)
{
    if (is_dropped(state->parsed, "PRIMARY", true, false))
        return;
    for (size_t i = 0; i < state->old->def.column_count; i++) {
        const struct column *old = &state->old->def.columns[i];
        struct column *column = old->key ? find_new_column(state, old->name) : NULL;
        if (column)
            add_to_primary(state, column);
    }
}

static void add_primary(struct key_rebuild *state, const struct mysql_clause *c)
{
    if (table_has_primary_key(&state->t->def))
        state->error = mismatch;
    for (size_t i = 0; i < c->part_count; i++) {
        const struct mysql_clause_part *part = &c->parts[i];
        if (!part->period) {
            add_to_primary(state, part->column ? mysql_table_column(state->t, part->column) : NULL);
            continue;
        }
        const struct mysql_clause *period =
            find_clause(state->parsed, MYSQL_CLAUSE_ADD_PERIOD, part->column);
        if (!period)
            state->error = "its primary key includes a period whose columns are not known";
        for (size_t k = 0; period && k < period->part_count && period->parts[k].column; k++)
            add_to_primary(state, mysql_table_column(state->t, period->parts[k].column));
    }
}

/* A prefix that covers the whole column, or that its type cannot have, is dropped. */
static void add_part(const struct key_rebuild *state, struct index *index,
                     const struct column *column, unsigned prefix)
{
    if (prefix > 0) {
        struct mysql_ddl_type type = mysql_ddl_type_of(column, state->syntax);
        bool sized = type.family == MYSQL_DDL_TYPE_CHAR || type.family == MYSQL_DDL_TYPE_VARCHAR;
        if (sized ? prefix >= type.length : type.family != MYSQL_DDL_TYPE_TEXT)
            prefix = 0;
    }
    index_add_part(index, column->name)->prefix = prefix;
}

static void keep_index(struct key_rebuild *state, const struct index *old)
{
    if (is_dropped(state->parsed, old->name, old->unique, old->hash))
        return;
    const struct mysql_clause *rename_clause =
        find_clause(state->parsed, MYSQL_CLAUSE_RENAME_INDEX, old->name);
    struct index *index =
        table_add_index(&state->t->def, rename_clause ? rename_clause->new_name : old->name);
    index->unique = old->unique;
    index->hash = old->hash;
    for (size_t i = 0; i < old->part_count; i++) {
        const struct column *column = find_new_column(state, old->parts[i].column);
        if (column)
            add_part(state, index, column, old->parts[i].prefix);
        /* A new column that replaces an old one gets the old one's length as a prefix. */
        if (old->unique &&
            find_clause(state->parsed, MYSQL_CLAUSE_ADD_COLUMN, old->parts[i].column))
            state->t->hashes_unsure = true;
    }
    if (index->part_count == 0)
        table_remove_index(&state->t->def, index);
}

/* Returns the name that IF NOT EXISTS looks for. */
static const char *conditional_name(const struct mysql_clause *c)
{
    return c->name ? c->name : c->parts[0].column ? c->parts[0].column : "";
}

static bool exists_already(const struct key_rebuild *state, const struct mysql_clause *c)
{
    const char *name = conditional_name(c);
    if (is_primary(c->name) ? table_has_primary_key(&state->old->def)
                            : mysql_table_index(state->old, name) != NULL)
        return true;
    for (const struct mysql_clause *earlier = state->parsed->clauses; earlier < c; earlier++) {
        if (earlier->kind == MYSQL_CLAUSE_ADD_INDEX && earlier->unique == c->unique &&
            mysql_name_equal(conditional_name(earlier), name))
            return true;
    }
    return false;
}

static void add_index(struct key_rebuild *state, const struct mysql_clause *c)
{
    char *name = xstrdup(conditional_name(c));
    for (unsigned n = 2; !c->name && (mysql_table_index(state->t, name) || is_primary(name)); n++) {
        free(name);
        name = xasprintf("%s_%u", conditional_name(c), n);
    }
    struct index *index = table_add_index(&state->t->def, name);
    free(name);
    index->unique = c->unique;
    index->hash = c->hash;
    for (size_t i = 0; i < c->part_count; i++) {
        const struct mysql_clause_part *part = &c->parts[i];
        const struct column *column =
            part->column ? mysql_table_column(state->t, part->column) : NULL;
        if (column && !part->period)
            add_part(state, index, column, part->prefix);
    }
}

static void add_period(struct key_rebuild *state, const struct mysql_clause *c)
{
    for (size_t i = 0; i < c->part_count && c->parts[i].column; i++) {
        struct column *column = mysql_table_column(state->t, c->parts[i].column);
        if (column)
            forbid_null(column);
    }
}

/* Whether the server might generate name for an unnamed index that starts with column. */
static bool is_generated_name(const char *name, const char *column)
{
    size_t size = strlen(column);
    return strncasecmp(name, column, size) == 0 &&
           name[size + strspn(name + size, "_0123456789")] == 0;
}

/* If c uses a generated name, it may mean another index on the server than it does here. */
static void check_ambiguous_name(struct key_rebuild *state, const struct mysql_clause *c)
{
    for (size_t i = 0; i < state->old->def.index_count; i++) {
        const struct index *index = &state->old->def.indexes[i];
        const char *column = index->part_count > 0 ? index->parts[0].column : "";
        if (index->unique && is_generated_name(index->name, column) &&
            is_generated_name(c->name, column))
            state->t->hashes_unsure = true;
    }
}

static void apply_clause(struct key_rebuild *state, const struct mysql_clause *c)
{
    if (c->kind == MYSQL_CLAUSE_ADD_PERIOD) {
        add_period(state, c);
    } else if (c->kind > MYSQL_CLAUSE_ADD_INDEX) {
        check_ambiguous_name(state, c);
    } else if (c->kind == MYSQL_CLAUSE_ADD_INDEX && !(c->conditional && exists_already(state, c))) {
        if (is_primary(c->name))
            add_primary(state, c);
        else if (state->t->def.index_count == MAX_INDEXES)
            state->error = mismatch;
        else if (state->syntax->mariadb)
            add_index(state, c);
    }
}

/* A versioned table's primary key ends with its row end, if that is a declared column. */
static void extend_primary(struct key_rebuild *state)
{
    struct column *end = NULL;
    for (size_t i = 0; i < state->t->def.column_count; i++) {
        if (state->t->def.columns[i].origin == COLUMN_ROW_END)
            end = &state->t->def.columns[i];
    }
    if (end && table_has_primary_key(&state->t->def))
        add_to_primary(state, end);
}

enum key_need {
    NEED_NO,
    NEED_MAYBE,
    NEED_YES,
};

static enum key_need needs_hash(const struct key_rebuild *state, const struct index *index)
{
    uint64_t least = 0, slack = state->t->versioned ? FIXED_PART_BYTES : 0;
    for (size_t i = 0; i < index->part_count; i++) {
        const struct index_part *part = &index->parts[i];
        const struct column *column = mysql_table_column(state->t, part->column);
        struct mysql_ddl_type type = mysql_ddl_type_of(column, state->syntax);
        if (type.family == MYSQL_DDL_TYPE_TEXT && part->prefix == 0)
            return NEED_YES;
        if (column->type.kind == TYPE_GEOMETRY)
            slack += INNODB_KEY_BYTES + 1;
        else if (column->type.kind == TYPE_VECTOR)
            least += part->prefix ? part->prefix : column->type.length * sizeof(float);
        else if (type.family < MYSQL_DDL_TYPE_CHAR || type.family > MYSQL_DDL_TYPE_TEXT)
            slack += FIXED_PART_BYTES;
        else
            least +=
                (part->prefix ? part->prefix : type.length) * mysql_charset_max_bytes(type.charset);
    }
    if (least > (has_engine(state->t, "myisam") ? MYISAM_KEY_BYTES : INNODB_KEY_BYTES))
        return NEED_YES;
    uint64_t safe = has_engine(state->t, "innodb") ? INNODB_KEY_BYTES : MYISAM_KEY_BYTES;
    return least + slack <= safe ? NEED_NO : NEED_MAYBE;
}

/* An ALTER does nothing if IF EXISTS and IF NOT EXISTS leave none of its clauses. */
static bool may_keep_definition(const struct mysql_ddl *p)
{
    size_t conditional = 0;
    for (size_t i = 0; i < p->clause_count; i++)
        conditional += p->clauses[i].conditional;
    return p->rebuild == MYSQL_REBUILD_MAYBE || (conditional > 0 && conditional == p->clause_count);
}

/* Sets index.hash as MariaDB would. The first kept indexes are the old table's. */
static void choose_hashes(struct key_rebuild *state, size_t kept)
{
    if (state->parsed->rebuild == MYSQL_REBUILD_NO || has_engine(state->t, "memory"))
        return;
    for (size_t i = 0; i < state->t->def.index_count; i++) {
        struct index *index = &state->t->def.indexes[i];
        if (!index->unique || (i >= kept && index->hash))
            continue;
        enum key_need need = needs_hash(state, index);
        /* A USING HASH outlives MEMORY, where information_schema shows it for every index. */
        bool may_stay = i < kept && (has_engine(state->old, "memory") ||
                                     (index->hash && may_keep_definition(state->parsed)));
        if (need == NEED_MAYBE || (need == NEED_NO && may_stay))
            state->t->hashes_unsure = true;
        index->hash = need == NEED_YES;
    }
}

const char *mysql_ddl_rebuild_keys(const struct mysql_ddl *p, const struct mysql_table *old,
                                   const char *const *old_names, struct mysql_table *t)
{
    struct key_rebuild state = { p, &p->lexer.syntax, old, old_names, t, NULL };
    keep_primary(&state);
    for (size_t i = 0; i < old->def.index_count; i++)
        keep_index(&state, &old->def.indexes[i]);
    size_t kept = t->def.index_count;
    for (size_t i = 0; i < p->clause_count; i++)
        apply_clause(&state, &p->clauses[i]);
    extend_primary(&state);
    choose_hashes(&state, kept);
    mysql_table_derive(t, p->in->server);
    return state.error;
}
