/* where.h: validates the --where condition of canalctl snapshot and verify. Any thread. */
#pragma once

#include "base/error.h"

/* Whether text, put between brackets, stays one expression that takes no lock and writes no file.
 * Its syntax is left to the server. With `escapes`, a backslash in a string is an escape. */
MUST_CHECK bool where_validate(const char *text, bool escapes, struct error *err);
