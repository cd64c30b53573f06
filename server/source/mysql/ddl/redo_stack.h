/* redo_stack.h: keeps what is known after each undone statement, until reading passes it again. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Call it before the statement is undone. */
void mysql_redo_stack_push(const struct mysql_ddl *p, struct history *h);
/* Call it after the statement is applied. Returns whether it put any record back. */
bool mysql_redo_stack_pop(const struct mysql_ddl *p, struct history *h);
