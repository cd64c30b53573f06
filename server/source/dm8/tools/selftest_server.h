/* selftest_server.h: the trials of the driver, and of the server's views, calls and error numbers.
 * They need no scratch table and no new archives. */
#pragma once

#include "source/dm8/tools/selftest_fixture.h"

/* Reports the versions and the settings, as far as the account can read them. */
void dm8_selftest_describe_server(struct dm8_fixture *t);
/* Runs these trials, and reports a result for each. Fails if the archives cannot be listed. */
MUST_CHECK bool dm8_selftest_server(struct dm8_fixture *t, struct error *err);
