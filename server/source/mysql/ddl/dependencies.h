/* dependencies.h: moves foreign keys, triggers and stored functions over a statement, in either
 * direction. They are what makes a change to one table change another. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Call it before the statement is applied to the history's tables. */
void mysql_dependencies_apply(const struct mysql_ddl *p, struct history *h);
/* Undo statements from the newest to the oldest. It needs no table of the history. */
void mysql_dependencies_undo(const struct mysql_statement_input *in, struct history *h);

/* Whether undoing has lost something about the table that the log before it may still hold. */
bool mysql_dependencies_were_lost(const struct history *h, struct table_name table);
/* Whether it has about any table, or about a trigger. */
bool mysql_dependencies_any_lost(const struct history *h);
void mysql_dependencies_forget_losses(struct history *h);

/* Rows that are logged for a MERGE table are those of the tables that it unites. */
bool mysql_engine_is_merge(const char *engine);
void mysql_dependencies_note_merge_table(struct history *h);
/* False only if there is no such table. */
bool mysql_dependencies_may_merge(const struct history *h);
