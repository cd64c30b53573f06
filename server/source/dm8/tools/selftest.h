/* selftest.h: canalctl dm8 selftest: tests the reader, and what it assumes of DM8, on a real
 * server. Each test is called a trial, as in the report. */
#pragma once

#include "source/dm8/tools/selftest_report.h"

struct dm8_selftest {
    const struct instance_settings *reader, *writer;
    const char *schema;
    bool all; /* also the changes without rows, which can stop an instance whatever its filter */
};

/* Adds each trial's result to report, and fails if any trial failed. Sets *ending to a constant
 * text that says how far it got. A signal to end the program is deferred until the scratch tables
 * are dropped. */
MUST_CHECK bool dm8_selftest(const struct dm8_selftest *plan, struct dm8_report *report,
                             const char **ending, struct error *err);
