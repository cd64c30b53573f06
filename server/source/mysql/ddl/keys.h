/* keys.h: the primary key and the indexes of a table after CREATE TABLE or ALTER TABLE. */
#pragma once

#include "source/mysql/ddl/parser.h"

/* Completes t, which has its new columns. former holds, for each of them, the name by which the
 * indexes of old would know it. Returns NULL, or why the key cannot be told. */
const char *keys_rebuild(const struct parsed *p, const struct table *old, const char *const *former,
                         struct table *t);
