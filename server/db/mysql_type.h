/* mysql_type.h: the logical type of a MySQL or MariaDB column. */
#pragma once

#include "schema/type.h"

/* Replaces all of type. text is as information_schema.COLUMNS.COLUMN_TYPE has it, and charset is
 * CHARACTER_SET_NAME or NULL. Both are copied, and may point into type. A text that is not
 * understood gives TYPE_UNKNOWN. */
void mysql_type_parse(struct type *type, const char *text, const char *charset);
