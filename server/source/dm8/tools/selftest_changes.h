/* selftest_changes.h: the trials that write, mine, and compare the reader's copy with the table. */
#pragma once

#include "source/dm8/tools/selftest_fixture.h"

/* Runs these trials, and reports a result for each. with_rowless adds the changes whose rows the
 * redo may lack. Fails only if no further trial can be made. */
MUST_CHECK bool dm8_selftest_changes(struct dm8_fixture *t, bool with_rowless, struct error *err);
