/* keys.c: follows the primary key and, on MariaDB, the other indexes through DDL.
 *
 * MariaDB enforces a unique index that is too long for its engine through a hash in a hidden
 * column, which is in the log's rows. It chooses again whenever it rebuilds the definition, and
 * then forgets a USING HASH that was not needed. Where its choice depends on what the log does not
 * hold, such as the default engine, the table is marked hashes_unsure.
 *
 * The indexes that foreign keys bring with them are not followed. They are never unique, but they
 * take names, so an unnamed index may have another name than the one that it is given here. */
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

static const char misfit[] = "it does not fit the keys that were known";

struct key_rebuild {
    const struct mysql_ddl *parsed;
    const struct mysql_syntax *dialect;
    const struct mysql_table *old;
    const char *const *former;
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

/* MariaDB's DROP CONSTRAINT IF EXISTS overlooks a unique index that is kept as a hash. */
static bool is_dropped(const struct mysql_ddl *p, const char *name, bool unique, bool hash)
{
    const struct mysql_clause *constraint = find_clause(p, MYSQL_CLAUSE_DROP_CONSTRAINT, name);
    return find_clause(p, MYSQL_CLAUSE_DROP_INDEX, name) ||
           (unique && constraint && !(hash && constraint->conditional));
}

/* The server looks for it by name, so a column that is dropped and added stays in its indexes. */
static struct column *successor(const struct key_rebuild *w, const char *old_name)
{
    for (size_t i = 0; i < w->t->def.column_count; i++) {
        if (mysql_name_equal(w->former[i], old_name))
            return &w->t->def.columns[i];
    }
    return NULL;
}

static void forbid_null(struct column *column)
{
    column->nullable = column->nullable_unsure = false;
}

static void mark_key(struct key_rebuild *w, struct column *column)
{
    if (!column) {
        w->error = misfit;
        return;
    }
    column->key = true;
    forbid_null(column);
}

static void keep_primary(struct key_rebuild *w)
{
    if (is_dropped(w->parsed, "PRIMARY", true, false))
        return;
    for (size_t i = 0; i < w->old->def.column_count; i++) {
        const struct column *old = &w->old->def.columns[i];
        struct column *column = old->key ? successor(w, old->name) : NULL;
        if (column)
            mark_key(w, column);
    }
}

static void add_primary(struct key_rebuild *w, const struct mysql_clause *c)
{
    if (table_has_primary_key(&w->t->def))
        w->error = misfit;
    for (size_t i = 0; i < c->part_count; i++) {
        const struct mysql_clause_part *part = &c->parts[i];
        if (!part->period) {
            mark_key(w, part->column ? mysql_table_column(w->t, part->column) : NULL);
            continue;
        }
        const struct mysql_clause *period =
            find_clause(w->parsed, MYSQL_CLAUSE_ADD_PERIOD, part->column);
        if (!period)
            w->error = "its primary key includes a period whose columns are not known";
        for (size_t k = 0; period && k < period->part_count && period->parts[k].column; k++)
            mark_key(w, mysql_table_column(w->t, period->parts[k].column));
    }
}

/* A prefix that covers its column, or that its type cannot have, is forgotten. */
static void add_part(const struct key_rebuild *w, struct index *index, const struct column *column,
                     unsigned prefix)
{
    if (prefix > 0) {
        struct mysql_ddl_type type = mysql_ddl_type_of(column, w->dialect);
        bool sized = type.family == MYSQL_DDL_TYPE_CHAR || type.family == MYSQL_DDL_TYPE_VARCHAR;
        if (sized ? prefix >= type.length : type.family != MYSQL_DDL_TYPE_TEXT)
            prefix = 0;
    }
    index_add_part(index, column->name)->prefix = prefix;
}

static void keep_index(struct key_rebuild *w, const struct index *old)
{
    if (is_dropped(w->parsed, old->name, old->unique, old->hash))
        return;
    const struct mysql_clause *renaming =
        find_clause(w->parsed, MYSQL_CLAUSE_RENAME_INDEX, old->name);
    struct index *index = table_add_index(&w->t->def, renaming ? renaming->new_name : old->name);
    index->unique = old->unique;
    index->hash = old->hash;
    for (size_t i = 0; i < old->part_count; i++) {
        const struct column *column = successor(w, old->parts[i].column);
        if (column)
            add_part(w, index, column, old->parts[i].prefix);
        /* A new column that takes an old one's place takes its length as a prefix. */
        if (old->unique && find_clause(w->parsed, MYSQL_CLAUSE_ADD_COLUMN, old->parts[i].column))
            w->t->hashes_unsure = true;
    }
    if (index->part_count == 0)
        table_remove_index(&w->t->def, index);
}

/* The name by which IF NOT EXISTS judges an index. */
static const char *tested_name(const struct mysql_clause *c)
{
    return c->name ? c->name : c->parts[0].column ? c->parts[0].column : "";
}

static bool exists_already(const struct key_rebuild *w, const struct mysql_clause *c)
{
    const char *name = tested_name(c);
    if (is_primary(c->name) ? table_has_primary_key(&w->old->def)
                            : mysql_table_index(w->old, name) != NULL)
        return true;
    for (const struct mysql_clause *earlier = w->parsed->clauses; earlier < c; earlier++) {
        if (earlier->kind == MYSQL_CLAUSE_ADD_INDEX && earlier->unique == c->unique &&
            mysql_name_equal(tested_name(earlier), name))
            return true;
    }
    return false;
}

static void add_index(struct key_rebuild *w, const struct mysql_clause *c)
{
    char *name = xstrdup(tested_name(c));
    for (unsigned n = 2; !c->name && (mysql_table_index(w->t, name) || is_primary(name)); n++) {
        free(name);
        name = xasprintf("%s_%u", tested_name(c), n);
    }
    struct index *index = table_add_index(&w->t->def, name);
    free(name);
    index->unique = c->unique;
    index->hash = c->hash;
    for (size_t i = 0; i < c->part_count; i++) {
        const struct mysql_clause_part *part = &c->parts[i];
        const struct column *column = part->column ? mysql_table_column(w->t, part->column) : NULL;
        if (column && !part->period)
            add_part(w, index, column, part->prefix);
    }
}

static void add_period(struct key_rebuild *w, const struct mysql_clause *c)
{
    for (size_t i = 0; i < c->part_count && c->parts[i].column; i++) {
        struct column *column = mysql_table_column(w->t, c->parts[i].column);
        if (column)
            forbid_null(column);
    }
}

/* Whether the server might give that name to an unnamed index that starts with the column. */
static bool is_made_from(const char *name, const char *column)
{
    size_t size = strlen(column);
    return strncasecmp(name, column, size) == 0 &&
           name[size + strspn(name + size, "_0123456789")] == 0;
}

/* A clause that uses such a name may mean another index than it seems to. */
static void doubt_names(struct key_rebuild *w, const struct mysql_clause *c)
{
    for (size_t i = 0; i < w->old->def.index_count; i++) {
        const struct index *index = &w->old->def.indexes[i];
        const char *column = index->part_count > 0 ? index->parts[0].column : "";
        if (index->unique && is_made_from(index->name, column) && is_made_from(c->name, column))
            w->t->hashes_unsure = true;
    }
}

static void apply_clause(struct key_rebuild *w, const struct mysql_clause *c)
{
    if (c->kind == MYSQL_CLAUSE_ADD_PERIOD) {
        add_period(w, c);
    } else if (c->kind > MYSQL_CLAUSE_ADD_INDEX) {
        doubt_names(w, c);
    } else if (c->kind == MYSQL_CLAUSE_ADD_INDEX && !(c->conditional && exists_already(w, c))) {
        if (is_primary(c->name))
            add_primary(w, c);
        else if (w->t->def.index_count == MAX_INDEXES)
            w->error = misfit;
        else if (w->dialect->mariadb)
            add_index(w, c);
    }
}

/* A versioned table's primary key ends with its row end, if that is a declared column. */
static void extend_primary(struct key_rebuild *w)
{
    struct column *end = NULL;
    for (size_t i = 0; i < w->t->def.column_count; i++) {
        if (w->t->def.columns[i].origin == COLUMN_ROW_END)
            end = &w->t->def.columns[i];
    }
    if (end && table_has_primary_key(&w->t->def))
        mark_key(w, end);
}

enum key_need {
    NEED_NO,
    NEED_MAYBE,
    NEED_YES,
};

static enum key_need needs_hash(const struct key_rebuild *w, const struct index *index)
{
    uint64_t least = 0, doubt = w->t->versioned ? FIXED_PART_BYTES : 0;
    for (size_t i = 0; i < index->part_count; i++) {
        const struct index_part *part = &index->parts[i];
        const struct column *column = mysql_table_column(w->t, part->column);
        struct mysql_ddl_type type = mysql_ddl_type_of(column, w->dialect);
        if (type.family == MYSQL_DDL_TYPE_TEXT && part->prefix == 0)
            return NEED_YES;
        if (column->type.kind == TYPE_GEOMETRY)
            doubt += INNODB_KEY_BYTES + 1;
        else if (column->type.kind == TYPE_VECTOR)
            least += part->prefix ? part->prefix : column->type.length * sizeof(float);
        else if (type.family < MYSQL_DDL_TYPE_CHAR || type.family > MYSQL_DDL_TYPE_TEXT)
            doubt += FIXED_PART_BYTES;
        else
            least +=
                (part->prefix ? part->prefix : type.length) * mysql_charset_max_bytes(type.charset);
    }
    if (least > (has_engine(w->t, "myisam") ? MYISAM_KEY_BYTES : INNODB_KEY_BYTES))
        return NEED_YES;
    uint64_t safe = has_engine(w->t, "innodb") ? INNODB_KEY_BYTES : MYISAM_KEY_BYTES;
    return least + doubt <= safe ? NEED_NO : NEED_MAYBE;
}

/* An ALTER does nothing if IF EXISTS and IF NOT EXISTS leave none of its clauses. */
static bool may_keep_definition(const struct mysql_ddl *p)
{
    size_t conditional = 0;
    for (size_t i = 0; i < p->clause_count; i++)
        conditional += p->clauses[i].conditional;
    return p->rebuild == MYSQL_REBUILD_MAYBE || (conditional > 0 && conditional == p->clause_count);
}

/* The first `kept` indexes are the old table's. */
static void choose_hashes(struct key_rebuild *w, size_t kept)
{
    if (w->parsed->rebuild == MYSQL_REBUILD_NO || has_engine(w->t, "memory"))
        return;
    for (size_t i = 0; i < w->t->def.index_count; i++) {
        struct index *index = &w->t->def.indexes[i];
        if (!index->unique || (i >= kept && index->hash))
            continue;
        enum key_need need = needs_hash(w, index);
        /* A USING HASH outlives MEMORY, where information_schema shows it for every index. */
        bool may_stay = i < kept && (has_engine(w->old, "memory") ||
                                     (index->hash && may_keep_definition(w->parsed)));
        if (need == NEED_MAYBE || (need == NEED_NO && may_stay))
            w->t->hashes_unsure = true;
        index->hash = need == NEED_YES;
    }
}

const char *mysql_ddl_rebuild_keys(const struct mysql_ddl *p, const struct mysql_table *old,
                                   const char *const *former, struct mysql_table *t)
{
    struct key_rebuild w = { p, &p->lexer.dialect, old, former, t, NULL };
    keep_primary(&w);
    for (size_t i = 0; i < old->def.index_count; i++)
        keep_index(&w, &old->def.indexes[i]);
    size_t kept = t->def.index_count;
    for (size_t i = 0; i < p->clause_count; i++)
        apply_clause(&w, &p->clauses[i]);
    extend_primary(&w);
    choose_hashes(&w, kept);
    mysql_table_derive(t, p->in->server);
    return w.error;
}
