/* capture.h: records what a server's mining view shows. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

/* Captures the commits from one SCN to another, with the rows from their starts on. A bound of 0
 * is chosen from the newest archives. A path of - is standard output. */
MUST_CHECK bool dm8_capture(const struct instance_settings *settings, uint64_t from, uint64_t to,
                            const char *path, struct error *err);
