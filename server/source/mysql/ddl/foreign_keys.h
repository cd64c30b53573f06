/* foreign_keys.h: the foreign keys in the schema history, and what DDL does to them.
 *
 * InnoDB does not write the effects of CASCADE and SET NULL to the binlog, so only the keys show
 * that a change to a parent has changed a child. A table's own keys are those in which it is the
 * child. All names here are folded: see mysql_name_add_folded(). */
#pragma once

#include "base/input.h"
#include "source/mysql/ddl/ast.h"

/* The parent of a key that was dropped before the catalog was read. It may have been any table. */
#define MYSQL_UNKNOWN_PARENT ((struct table_name){ "", "" })

/* Returns a copy of the keys in which name is the child or the parent. The caller frees it. */
struct buf mysql_foreign_keys_load(const struct history *h, struct table_name name);
/* keys starts as an input over the result of mysql_foreign_keys_load(), into which *key then
 * points. Returns false at the end. */
bool mysql_foreign_keys_next(struct input *keys, struct mysql_foreign_key *key);

/* Returns false only if no key has a CASCADE or SET NULL action. */
bool mysql_foreign_keys_may_act(const struct history *h);

/* The rest is for dependencies.c and the catalog. */

/* These apply and undo the clauses of CREATE TABLE or ALTER TABLE, except a rename of the table. */
void mysql_foreign_keys_apply(const struct mysql_ddl *p, struct history *h,
                              struct table_name table);
void mysql_foreign_keys_undo(const struct mysql_ddl *p, struct history *h, struct table_name table);
void mysql_foreign_keys_rename(struct history *h, struct table_name from, struct table_name to);
/* Adds the own keys of from to the table to. */
void mysql_foreign_keys_copy(struct history *h, struct table_name from, struct table_name to);
/* Drops table's own keys. Those that refer to table stay, for the next table of that name. */
void mysql_foreign_keys_drop(struct history *h, struct table_name table);
/* Adds to h the own keys that table has in source. If exactly is set, removes its other own
 * keys. */
void mysql_foreign_keys_import(struct history *h, const struct history *source,
                               struct table_name table, bool exactly);
void mysql_foreign_keys_clear(struct history *h);
