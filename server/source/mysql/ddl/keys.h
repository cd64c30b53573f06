/* keys.h: the primary key and the indexes of a table after CREATE TABLE or ALTER TABLE. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Adds the keys to t, which has its new columns. old_names has, for each of those, the name that
 * the indexes of old use for it. Returns NULL, or why the keys cannot be determined. */
const char *mysql_ddl_rebuild_keys(const struct mysql_ddl *p, const struct mysql_table *old,
                                   const char *const *old_names, struct mysql_table *t);
