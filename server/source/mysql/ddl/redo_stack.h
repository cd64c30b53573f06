/* redo_stack.h: saves the definitions that were known after each undone statement, and restores
 * them when the reader reaches that statement again. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Call this before p is undone. */
void mysql_redo_stack_push(const struct mysql_ddl *p, struct history *h);
/* Call this after p is applied. Returns whether it restored any record. */
bool mysql_redo_stack_pop(const struct mysql_ddl *p, struct history *h);
/* Call this when columns have got their ids other than by DDL, as from table_inherit_ids(). The ids
 * in the saved definitions are then out of date, so mysql_redo_stack_pop() has each definition
 * inherit those of the one that it replaces. */
void mysql_redo_stack_invalidate_ids(struct history *h);
