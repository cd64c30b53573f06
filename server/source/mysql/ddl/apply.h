/* apply.h: moves the schema history over a statement, in either direction. */
#pragma once

#include "source/mysql/ddl/parser.h"

/* Returns NULL, or a sentence that the caller frees, about a table that became unknown. */
char *apply_forward(const struct parsed *p, struct history *h);
/* What cannot be worked out becomes unknown, for the given reason. */
void apply_backward(const struct parsed *p, struct history *h, const char *reason);
