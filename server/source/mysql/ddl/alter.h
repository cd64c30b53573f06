/* alter.h: applies a statement's clauses to one table. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Returns the table that p's clauses make of old, which must be TABLE_KNOWN. If the result cannot
 * be determined, returns NULL and sets *error to the reason. database_charset may be NULL. */
struct mysql_table *mysql_ddl_alter_table(const struct mysql_ddl *p, const struct mysql_table *old,
                                          const char *database_charset, const char **error);
