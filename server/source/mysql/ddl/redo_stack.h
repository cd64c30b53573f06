/* redo_stack.h: keeps what is known after each undone statement, until reading passes it again. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Call it before the statement is undone. */
void mysql_redo_stack_push(const struct mysql_ddl *p, struct history *h);
/* Call it after the statement is applied. Returns whether it put any record back. */
bool mysql_redo_stack_pop(const struct mysql_ddl *p, struct history *h);
/* Call it when columns have got their ids other than by DDL, as from table_inherit_ids(). The ids
 * in the saved definitions are then out of date, and each inherits its own when it is popped. */
void mysql_redo_stack_note_new_ids(struct history *h);
