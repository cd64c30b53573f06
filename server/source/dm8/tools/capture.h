/* capture.h: canalctl dm8 capture: records the rows of V$LOGMNR_CONTENTS, and the table definitions
 * that they need, in a file that canalctl dm8 replay reads. */
#pragma once

#include "base/error.h"
#include "config/settings.h"

/* Captures the commits between the SCNs from and to, with all rows since their STARTs. If from or
 * to is 0, it is chosen from the newest archives. A path of - is standard output. */
MUST_CHECK bool dm8_capture(const struct instance_settings *settings, uint64_t from, uint64_t to,
                            const char *path, struct error *err);
