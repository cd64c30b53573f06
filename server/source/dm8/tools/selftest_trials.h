/* selftest_trials.h: the three groups of trials that the selftest runs. */
#pragma once

#include "source/dm8/tools/selftest_fixture.h"

/* selftest_server.c: the trials of the driver, and of the server's views, calls and error numbers.
 * They need no scratch table and no new archives. */

/* Reports the versions and the settings, as far as the account can read them. */
void dm8_selftest_describe_server(struct dm8_fixture *t);
/* Runs these trials, and reports a result for each. Fails if the archives cannot be listed. */
MUST_CHECK bool dm8_selftest_server(struct dm8_fixture *t, struct error *err);

/* selftest_transactions.c: the trials of when and how a transaction shows in the archives and
 * views. */

/* Measures the time from a commit to its arrival in the archives. Fails if the scratch table cannot
 * be made, or the commit does not arrive, since then no trial that mines can be made. */
MUST_CHECK bool dm8_selftest_archiving(struct dm8_fixture *t, struct error *err);
/* Runs the other trials, and reports a result for each. Fails only if no further trial can be
 * made. */
MUST_CHECK bool dm8_selftest_transactions(struct dm8_fixture *t, struct error *err);

/* selftest_changes.c: the trials that write, mine, and compare the reader's copy with the table. */

/* Runs these trials, and reports a result for each. with_rowless adds the changes whose rows the
 * redo may lack. Fails only if no further trial can be made. */
MUST_CHECK bool dm8_selftest_changes(struct dm8_fixture *t, bool with_rowless, struct error *err);
