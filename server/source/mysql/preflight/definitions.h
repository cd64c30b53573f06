/* definitions.h: the check that foretells the stops which a table's structure causes. */
#pragma once

#include "source/mysql/preflight/checker.h"

/* Compares each wanted table of context->history, which is that of the cursor, with the catalog,
 * and looks for generated columns that cannot be read back. */
bool mysql_check_definitions(struct mysql_checker *c, struct error *err);
