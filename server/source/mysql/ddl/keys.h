/* keys.h: the primary key and the indexes of a table after CREATE TABLE or ALTER TABLE. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Completes t, which has its new columns. former holds, for each of them, the name by which the
 * indexes of old would know it. Returns NULL, or why the key cannot be told. */
const char *mysql_ddl_rebuild_keys(const struct mysql_ddl *p, const struct mysql_table *old,
                                   const char *const *former, struct mysql_table *t);
