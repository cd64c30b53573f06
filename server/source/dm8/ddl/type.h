/* type.h: the logical type of a DM8 column. */
#pragma once

#include "schema/type.h"

/* Replaces all of type. text is as the catalog or DDL has it, in any case. It is copied, and may
 * point into type. A text that is not understood, or is empty, gives TYPE_UNKNOWN. */
void dm8_type_parse(struct type *type, const char *text);

/* Whether the first word of a type's text is one of words, which have blanks between them. */
bool dm8_type_starts_with(const char *text, const char *words);
