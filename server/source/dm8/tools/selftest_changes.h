/* selftest_changes.h: the trials that write, mine, and compare the reader's copy with the table. */
#pragma once

#include "source/dm8/tools/selftest_fixture.h"

/* Reports a finding for each. Fails only if no further trial can be made. */
MUST_CHECK bool dm8_selftest_changes(struct dm8_fixture *t, bool with_rowless, struct error *err);
