/* parse_time.h: reads a time as an operator writes it. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Sets ms to the milliseconds since 1970. Accepts "2026-03-01 09:30[:00]", with a blank or a T, and
 * then Z, an offset such as +08:00, or nothing for the process's time zone; a date alone, for its
 * midnight; "2 hours ago"; or canal's milliseconds since 1970. A local time that a change of the
 * clocks skipped or repeated is refused. */
MUST_CHECK bool parse_time(const char *text, int64_t *ms, struct error *err);
