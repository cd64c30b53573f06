/* apply.h: applies a statement to the schema history, or undoes it. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Returns NULL, or a message about the first table that became unknown. The caller frees it. */
char *mysql_ddl_apply(const struct mysql_ddl *p, struct history *h);
/* A table whose earlier definition cannot be derived becomes TABLE_UNKNOWN, with reason. */
void mysql_ddl_undo(const struct mysql_ddl *p, struct history *h, const char *reason);
