/* partition.h: partitions on one column. They are only names for ranges or lists of its values. */
#pragma once

#include "catalog.h"

void partition_define(struct lexer *l, struct standin_table *t); /* after PARTITION BY */

/* Carries out a partition clause of ALTER TABLE if one is next. The table that the log names for
 * the statement may become another. */
bool partition_alter(struct lexer *l, const struct standin_table *t, struct standin_table *logged);
void partition_truncate(struct lexer *l, const struct standin_table *t); /* after PARTITION */
