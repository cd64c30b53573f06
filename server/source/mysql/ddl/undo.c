/* undo.c: derives the history before a statement from the history after it.
 *
 * A table is known before a statement only if all the definitions that the statement could have
 * turned into the later one decode rows alike. What does not affect rows may become unknown while
 * the table stays known: its default character set, whether a new key's columns were nullable, and
 * which indexes were hashes.
 *
 * Undoing may leave a table that did not exist yet, as for CREATE TABLE IF NOT EXISTS. That is
 * harmless: the table has no rows in the binlog, and undoing whatever freed its name replaces
 * it. */

#include "base/text.h"
#include "source/mysql/ddl/apply.h"
#include "source/mysql/ddl/charset_names.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"

struct ddl_undo_state {
    const struct mysql_ddl *parsed;
    struct history *h;
    const struct mysql_server_info *server;
    const char *reason;
};

/* The record is dropped first, so that the unknown table does not inherit column ids that were
 * assigned later. */
static void set_unknown(const struct ddl_undo_state *state, struct table_name name)
{
    mysql_table_drop(state->h, state->server, name);
    mysql_table_store_unknown(state->h, state->server, name, TABLE_UNKNOWN, state->reason);
}

static bool names_primary(const struct mysql_clause *c)
{
    return c->name && mysql_name_equal(c->name, "PRIMARY");
}

static bool is_reversible(const struct mysql_clause *c)
{
    switch (c->kind) {
    case MYSQL_CLAUSE_CHANGE_COLUMN:
    case MYSQL_CLAUSE_DROP_COLUMN:
        return false;
    case MYSQL_CLAUSE_ADD_COLUMN:
    case MYSQL_CLAUSE_RENAME_COLUMN:
        return !c->conditional;
    case MYSQL_CLAUSE_ADD_INDEX:
        return !(c->conditional && names_primary(c));
    case MYSQL_CLAUSE_DROP_INDEX:
    case MYSQL_CLAUSE_DROP_CONSTRAINT:
        return !names_primary(c);
    default:
        return true;
    }
}

static void undo_keys(struct mysql_table *t, const struct mysql_clause *c)
{
    if (c->kind == MYSQL_CLAUSE_ADD_PERIOD) {
        for (size_t i = 0; i < c->part_count && c->parts[i].column; i++) {
            struct column *column = mysql_table_column(t, c->parts[i].column);
            if (column)
                column->nullable_unsure = true;
        }
    } else if (c->kind == MYSQL_CLAUSE_ADD_INDEX && names_primary(c)) {
        for (size_t i = 0; i < t->def.column_count; i++) {
            t->def.columns[i].nullable_unsure |= t->def.columns[i].key;
            t->def.columns[i].key = false;
        }
    }
}

/* Any unique index that was there before a rebuild may have been a hash. So the names and parts
 * of indexes no longer matter, and only whether there was a unique one does. */
static void undo_indexes(struct mysql_table *t, const struct mysql_ddl *p)
{
    size_t unique = 0, added = 0;
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        added +=
            c->kind == MYSQL_CLAUSE_ADD_INDEX && c->unique && !c->conditional && !names_primary(c);
        t->hashes_unsure |=
            c->kind == MYSQL_CLAUSE_DROP_INDEX || c->kind == MYSQL_CLAUSE_DROP_CONSTRAINT;
    }
    while (t->def.index_count > 0) {
        unique += t->def.indexes[0].unique;
        table_remove_index(&t->def, &t->def.indexes[0]);
    }
    t->hashes_unsure |= unique > added;
}

/* All columns are found by their new names before any gets its old one, since names may swap. */
static bool undo_columns(struct mysql_table *t, const struct mysql_ddl *p)
{
    size_t count_after = t->def.column_count;
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (c->kind != MYSQL_CLAUSE_ADD_COLUMN && c->kind != MYSQL_CLAUSE_RENAME_COLUMN)
            continue;
        struct column *column = mysql_table_column(t, c->new_name);
        /* A column added under a renamed one's old name can replace that one in the key. */
        if (!column || (c->kind == MYSQL_CLAUSE_ADD_COLUMN && column->key && !column->origin))
            return false;
        if (c->kind == MYSQL_CLAUSE_ADD_COLUMN)
            table_remove_column(&t->def, column);
    }
    table_release_ids(&t->def, count_after - t->def.column_count);
    for (size_t i = 0; i < t->def.column_count; i++) {
        struct column *column = &t->def.columns[i];
        for (size_t k = 0; k < p->clause_count; k++) {
            const struct mysql_clause *c = &p->clauses[k];
            if (c->kind == MYSQL_CLAUSE_RENAME_COLUMN &&
                mysql_name_equal(c->new_name, column->name)) {
                text_replace(&column->name, c->name);
                break;
            }
        }
    }
    return t->def.column_count > 0;
}

/* Whether CONVERT TO, if the statement has it, found no column to convert. */
static bool converted_nothing(const struct mysql_table *t, const struct mysql_ddl *p)
{
    if (!p->convert_to)
        return true;
    if (mysql_charset_max_bytes(p->convert_to) == 0 || mysql_charset_name_is_binary(p->convert_to))
        return false;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (t->def.columns[i].type.charset)
            return false;
    }
    return true;
}

static bool undo_clauses(struct mysql_table *t, const struct mysql_ddl *p)
{
    mysql_table_remove_hidden(t);
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (!is_reversible(c))
            return false;
        undo_keys(t, c);
    }
    if (p->rebuild != MYSQL_REBUILD_NO)
        undo_indexes(t, p);
    if (!undo_columns(t, p) || !converted_nothing(t, p))
        return false;
    if (p->charset || p->convert_to)
        text_replace(&t->charset, NULL);
    if (p->engine)
        text_replace(&t->engine, NULL);
    if (p->adds_versioning || p->drops_versioning)
        t->versioned = p->drops_versioning;
    mysql_table_derive(t, p->in->server);
    return true;
}

static void undo_table_clauses(const struct ddl_undo_state *state, struct table_name name)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, name);
    if (t && t->def.state == TABLE_KNOWN) {
        if (undo_clauses(t, state->parsed))
            mysql_table_store(state->h, state->server, name, t);
        else
            set_unknown(state, name);
    }
    mysql_table_free(t);
}

static void undo_rename(const struct ddl_undo_state *state, struct table_name from,
                        struct table_name to)
{
    struct mysql_table *t = mysql_table_load(state->h, state->server, to);
    mysql_table_drop(state->h, state->server, to);
    if (t)
        mysql_table_store(state->h, state->server, from, t);
    else if (mysql_database_is_listed(state->h, state->server, to.schema))
        mysql_table_drop(state->h, state->server, from); /* a view */
    else
        set_unknown(state, from);
    mysql_table_free(t);
}

static void undo_alter(const struct ddl_undo_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME)
        undo_rename(state, p->tables[0], p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_FROM_PARTITION)
        mysql_table_drop(state->h, state->server, p->tables[1]);
    else if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION)
        set_unknown(state, p->tables[1]);
    undo_table_clauses(state, p->tables[0]);
}

static void undo_create(const struct ddl_undo_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (p->replaces)
        set_unknown(state, p->tables[0]);
    else if (!p->conditional)
        mysql_table_drop(state->h, state->server, p->tables[0]);
}

static void undo_database(const struct ddl_undo_state *state)
{
    const struct mysql_ddl *p = state->parsed;
    if (p->verb == MYSQL_DDL_DROP_DATABASE || p->replaces)
        mysql_database_set_lost(state->h, state->server, p->database);
    else if (p->verb == MYSQL_DDL_CREATE_DATABASE && !p->conditional)
        mysql_database_erase(state->h, state->server, p->database);
    else if (p->verb == MYSQL_DDL_ALTER_DATABASE && (p->charset || p->lexer.at.error) &&
             mysql_database_is_listed(state->h, state->server, p->database))
        mysql_database_store(state->h, state->server, p->database, NULL);
}

/* Whether no table that p names can be known before p. */
static bool is_irreversible(const struct mysql_ddl *p)
{
    bool renames = p->verb == MYSQL_DDL_RENAME || p->second == MYSQL_SECOND_TABLE_NEW_NAME;
    bool may_be_temporary = p->verb == MYSQL_DDL_ALTER && p->in->query->thread_specific;
    return p->lexer.at.error || p->verb == MYSQL_DDL_DROP || may_be_temporary ||
           (renames && p->conditional);
}

void mysql_ddl_undo(const struct mysql_ddl *p, struct history *h, const char *reason)
{
    const struct ddl_undo_state state = { p, h, p->in->server, reason };
    if (p->database) {
        undo_database(&state);
    } else if (p->verb == MYSQL_DDL_CREATE) {
        undo_create(&state);
    } else if (p->verb == MYSQL_DDL_ALTER && !is_irreversible(p)) {
        undo_alter(&state);
    } else {
        for (size_t i = p->table_count; i-- > 0;) {
            if (is_irreversible(p))
                set_unknown(&state, p->tables[i]);
            else if (p->verb == MYSQL_DDL_OPTIMIZE)
                undo_table_clauses(&state, p->tables[i]);
            else if (i % 2 == 1)
                undo_rename(&state, p->tables[i - 1], p->tables[i]);
        }
    }
}
