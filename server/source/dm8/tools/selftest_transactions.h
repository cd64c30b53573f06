/* selftest_transactions.h: the trials of when and how a transaction shows in the archives and
 * views. */
#pragma once

#include "source/dm8/tools/selftest_fixture.h"

/* Measures the time from a commit to its arrival in the archives. Fails if the scratch table cannot
 * be made, or the commit does not arrive, since then no trial that mines can be made. */
MUST_CHECK bool dm8_selftest_archiving(struct dm8_fixture *t, struct error *err);
/* Runs the other trials, and reports a result for each. Fails only if no further trial can be
 * made. */
MUST_CHECK bool dm8_selftest_transactions(struct dm8_fixture *t, struct error *err);
