/* undo.c: the history before a statement, from the history after it.
 *
 * A table is known before a statement only if every table that the statement could have turned
 * into the one after it has the same rows. What is lost without touching rows is marked as lost
 * and leaves the table known: its default character set, whether a new key's columns took NULL,
 * and which indexes were hashes.
 *
 * Going back may leave a table that did not exist yet, as CREATE TABLE IF NOT EXISTS does. That is
 * harmless: it has no rows in the log, and undoing whatever freed its name replaces it. */
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/apply.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/name.h"

struct work {
    const struct parsed *parsed;
    struct history *h;
    const struct server *server;
    const char *reason;
};

static void lose(const struct work *w, struct table_name name)
{
    table_store_unknown(w->h, w->server, name, TABLE_UNKNOWN, w->reason);
}

static bool names_primary(const struct clause *c)
{
    return c->name && name_equal(c->name, "PRIMARY");
}

static bool is_reversible(const struct clause *c)
{
    switch (c->kind) {
    case CLAUSE_CHANGE_COLUMN:
    case CLAUSE_DROP_COLUMN:
        return false;
    case CLAUSE_ADD_COLUMN:
    case CLAUSE_RENAME_COLUMN:
        return !c->conditional;
    case CLAUSE_ADD_INDEX:
        return !(c->conditional && names_primary(c));
    case CLAUSE_DROP_INDEX:
    case CLAUSE_DROP_CONSTRAINT:
        return !names_primary(c);
    default:
        return true;
    }
}

static void replace_text(char **text, const char *with)
{
    char *copy = xstrdup(with);
    free(*text);
    *text = copy;
}

static void undo_keys(struct table *t, const struct clause *c)
{
    if (c->kind == CLAUSE_ADD_PERIOD) {
        for (size_t i = 0; i < c->part_count && c->parts[i].column; i++) {
            struct column *column = table_column(t, c->parts[i].column);
            if (column)
                column->nullable_unsure = true;
        }
    } else if (c->kind == CLAUSE_ADD_INDEX && names_primary(c)) {
        for (size_t i = 0; i < t->column_count; i++) {
            t->columns[i].nullable_unsure |= t->columns[i].key;
            t->columns[i].key = false;
        }
    }
}

/* Any unique index that was there before a rebuild may have been a hash. So the names and parts
 * of indexes no longer matter, and only whether there was a unique one does. */
static void undo_indexes(struct table *t, const struct parsed *p)
{
    size_t unique = 0, added = 0;
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct clause *c = &p->clauses[i];
        added += c->kind == CLAUSE_ADD_INDEX && c->unique && !c->conditional && !names_primary(c);
        t->hashes_unsure |= c->kind == CLAUSE_DROP_INDEX || c->kind == CLAUSE_DROP_CONSTRAINT;
    }
    while (t->index_count > 0) {
        unique += t->indexes[0].unique;
        table_remove_index(t, &t->indexes[0]);
    }
    t->hashes_unsure |= unique > added;
}

/* All columns are found by their new names before any gets its old one, since names may swap. */
static bool undo_columns(struct table *t, const struct parsed *p)
{
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct clause *c = &p->clauses[i];
        if (c->kind != CLAUSE_ADD_COLUMN && c->kind != CLAUSE_RENAME_COLUMN)
            continue;
        struct column *column = table_column(t, c->new_name);
        /* A column that is added under a renamed one's old name can take its place in the key. */
        if (!column || (c->kind == CLAUSE_ADD_COLUMN && column->key && !column->origin))
            return false;
        if (c->kind == CLAUSE_ADD_COLUMN)
            table_remove_column(t, column);
    }
    for (size_t i = 0; i < t->column_count; i++) {
        struct column *column = &t->columns[i];
        for (size_t k = 0; k < p->clause_count; k++) {
            const struct clause *c = &p->clauses[k];
            if (c->kind == CLAUSE_RENAME_COLUMN && name_equal(c->new_name, column->name)) {
                replace_text(&column->name, c->name);
                break;
            }
        }
    }
    return t->column_count > 0;
}

/* Whether CONVERT TO, if the statement has it, found no column to convert. */
static bool converted_nothing(const struct table *t, const struct parsed *p)
{
    if (!p->convert_to)
        return true;
    if (encoding_width(p->convert_to) == 0 || encoding_is_binary(p->convert_to))
        return false;
    for (size_t i = 0; i < t->column_count; i++) {
        if (t->columns[i].charset)
            return false;
    }
    return true;
}

static bool undo_clauses(struct table *t, const struct parsed *p)
{
    table_remove_hidden(t);
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct clause *c = &p->clauses[i];
        if (!is_reversible(c))
            return false;
        undo_keys(t, c);
    }
    if (p->rebuild != REBUILD_NO)
        undo_indexes(t, p);
    if (!undo_columns(t, p) || !converted_nothing(t, p))
        return false;
    if (p->charset || p->convert_to)
        replace_text(&t->charset, NULL);
    if (p->engine)
        replace_text(&t->engine, NULL);
    if (p->adds_versioning || p->drops_versioning)
        t->versioned = p->drops_versioning;
    table_derive(t, p->in->server);
    return true;
}

static void undo_reshaping(const struct work *w, struct table_name name)
{
    struct table *t = table_load(w->h, w->server, name);
    if (t && t->state == TABLE_KNOWN) {
        if (undo_clauses(t, w->parsed))
            table_store(w->h, w->server, name, t);
        else
            lose(w, name);
    }
    table_free(t);
}

static void undo_renaming(const struct work *w, struct table_name from, struct table_name to)
{
    struct table *t = table_load(w->h, w->server, to);
    table_drop(w->h, w->server, to);
    if (t)
        table_store(w->h, w->server, from, t);
    else if (database_is_listed(w->h, w->server, to.schema))
        table_drop(w->h, w->server, from); /* a view */
    else
        lose(w, from);
    table_free(t);
}

static void undo_alter(const struct work *w)
{
    const struct parsed *p = w->parsed;
    if (p->second == SECOND_NEW_NAME)
        undo_renaming(w, p->tables[0], p->tables[1]);
    else if (p->second == SECOND_FROM_PARTITION)
        table_drop(w->h, w->server, p->tables[1]);
    else if (p->second == SECOND_TO_PARTITION)
        lose(w, p->tables[1]);
    undo_reshaping(w, p->tables[0]);
}

static void undo_create(const struct work *w)
{
    const struct parsed *p = w->parsed;
    if (p->replaces)
        lose(w, p->tables[0]);
    else if (!p->conditional)
        table_drop(w->h, w->server, p->tables[0]);
}

static void undo_database(const struct work *w)
{
    const struct parsed *p = w->parsed;
    if (p->verb == VERB_DROP_DATABASE || p->replaces)
        database_lose(w->h, w->server, p->database);
    else if (p->verb == VERB_CREATE_DATABASE && !p->conditional)
        database_erase(w->h, w->server, p->database);
    else if (p->verb == VERB_ALTER_DATABASE && (p->charset || p->lexer.at.trouble) &&
             database_is_listed(w->h, w->server, p->database))
        database_store(w->h, w->server, p->database, NULL);
}

/* Whether nothing can be said about any table that the statement names. */
static bool loses_all(const struct parsed *p)
{
    bool renames = p->verb == VERB_RENAME || p->second == SECOND_NEW_NAME;
    bool may_be_temporary = p->verb == VERB_ALTER && p->in->query->thread_specific;
    return p->lexer.at.trouble || p->verb == VERB_DROP || may_be_temporary ||
           (renames && p->conditional);
}

void apply_backward(const struct parsed *p, struct history *h, const char *reason)
{
    const struct work w = { p, h, p->in->server, reason };
    if (p->database) {
        undo_database(&w);
    } else if (p->verb == VERB_CREATE) {
        undo_create(&w);
    } else if (p->verb == VERB_ALTER && !loses_all(p)) {
        undo_alter(&w);
    } else {
        for (size_t i = p->table_count; i-- > 0;) {
            if (loses_all(p))
                lose(&w, p->tables[i]);
            else if (p->verb == VERB_OPTIMIZE)
                undo_reshaping(&w, p->tables[i]);
            else if (i % 2 == 1)
                undo_renaming(&w, p->tables[i - 1], p->tables[i]);
        }
    }
}
