/* apply.h: moves the schema history over a statement, in either direction. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Returns NULL, or a sentence that the caller frees, about a table that became unknown. */
char *mysql_ddl_apply(const struct mysql_ddl *p, struct history *h);
/* What cannot be worked out becomes unknown, for the given reason. */
void mysql_ddl_undo(const struct mysql_ddl *p, struct history *h, const char *reason);
