/* foreign_keys.h: the foreign keys in the schema history, and what DDL does to them.
 *
 * InnoDB carries out CASCADE and SET NULL below the binary log, so only the keys tell that a change
 * to a parent has changed a child. All names here are folded: see mysql_name_add_folded. */
#pragma once

#include "base/input.h"
#include "source/mysql/ddl/ast.h"

/* The parent of a key that was dropped before the catalog was read. It may have been any table. */
#define MYSQL_UNKNOWN_PARENT ((struct table_name){ "", "" })

/* A copy of the keys in which a table is the child or the parent, for mysql_foreign_keys_next. */
struct buf mysql_foreign_keys_load(const struct history *h, struct table_name name);
/* keys starts as a cursor over what was loaded, into which *key then points. */
bool mysql_foreign_keys_next(struct input *keys, struct mysql_foreign_key *key);

/* False only if no key has an action. */
bool mysql_foreign_keys_may_act(const struct history *h);

/* The rest is for dependencies.c and the catalog. */

/* Apply or undo the clauses of a CREATE TABLE or ALTER TABLE, but for a new name of the table. */
void mysql_foreign_keys_apply(const struct mysql_ddl *p, struct history *h,
                              struct table_name table);
void mysql_foreign_keys_undo(const struct mysql_ddl *p, struct history *h, struct table_name table);
void mysql_foreign_keys_rename(struct history *h, struct table_name from, struct table_name to);
/* Adds to a table the keys of another's own. */
void mysql_foreign_keys_copy(struct history *h, struct table_name from, struct table_name to);
/* Drops the table's own keys. Those that refer to it stay, for the next table of its name. */
void mysql_foreign_keys_drop(struct history *h, struct table_name table);
/* Gives the table the keys of its own that `seen` has. With `exactly`, it loses all others. */
void mysql_foreign_keys_adopt(struct history *h, const struct history *seen,
                              struct table_name table, bool exactly);
void mysql_foreign_keys_clear(struct history *h);
