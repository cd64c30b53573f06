/* selftest.h: tries the reader, and what it assumes, on a real server. */
#pragma once

#include "source/dm8/tools/selftest_report.h"

struct dm8_selftest {
    const struct instance_settings *reader, *writer;
    const char *schema;
    bool all; /* also the changes without rows, which can stop an instance whatever its filter */
};

/* Reports each finding, and fails if any is a failure. *ending says in fixed words how far it got.
 * A signal to end the program is put off until the scratch tables are dropped. */
MUST_CHECK bool dm8_selftest(const struct dm8_selftest *plan, struct dm8_report *report,
                             const char **ending, struct error *err);
