/* selftest_fixture.h: sets up and tears down each trial of the selftest, with new scratch tables
 * and a new reader of them.
 *
 * The reader is the daemon's own code, but is shown only the selftest's rows. So nothing that other
 * sessions do meanwhile can stop it. */
#pragma once

#include <signal.h>

#include "source/dm8/emit.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/settings.h"
#include "source/dm8/tools/pipeline.h"
#include "source/dm8/tools/selftest_copy.h"
#include "source/dm8/tools/selftest_rows.h"

#define DM8_FIXTURE_CREATE "CREATE TABLE @ (ID INT PRIMARY KEY, V ?);"
/* The smallest buffer of any archive destination, since one that is up to date is enough. */
#define DM8_FIXTURE_FLUSH_BUFFER                                                                   \
    "SELECT MIN(ARCH_FLUSH_BUF_SIZE) FROM V$DM_ARCH_INI WHERE ARCH_TYPE = 'LOCAL'"

struct dm8_fixture {
    /* Of the whole selftest. */
    struct dm8_report *report;
    struct instance_settings settings;
    struct dm8_settings dm8; /* settings.source_settings */
    struct dm8_session reader;
    struct dm8_scratch scratch;
    struct time_zone *zone;
    const volatile sig_atomic_t *interrupted;
    bool codes[256]; /* the OPERATION_CODEs seen in the selftest's rows */
    size_t fragments, cut_characters;
    int stalls; /* how often dm8_fixture_await has given up */

    /* Of the current trial. */
    uint64_t first_scn,
        last_scn; /* the server's LSN at dm8_fixture_begin, and at the last _await */
    struct dm8_archives archives;
    struct dm8_test_rows test_rows;
    struct map bare_commits; /* the XIDs of COMMITs without START that the reader is to see */
    struct dm8_copy copy;
    struct dm8_poll poller;
    struct dm8_pipeline *pipeline;
    struct dm8_schema *tables;
    struct dm8_emit *emit;
};

/* Each dm8_fixture_begin is followed by dm8_fixture_end, also after a failure. */
MUST_CHECK bool dm8_fixture_begin(struct dm8_fixture *t, const char *subject, struct error *err);
/* Reports the trial's rows, and drops its tables. Fails if no further trial can be made. If good is
 * false, it fails and leaves err unchanged. */
MUST_CHECK bool dm8_fixture_end(struct dm8_fixture *t, bool good, struct error *err);

/* Mines a range, and throws its rows away. */
MUST_CHECK bool dm8_fixture_fetch(struct dm8_fixture *t, const struct dm8_archives *a,
                                  uint64_t from, uint64_t to, struct error *err);
/* Waits until the archives hold all that has been written, for at most 30 seconds, or the
 * timeout of a call if that is less. */
MUST_CHECK bool dm8_fixture_await(struct dm8_fixture *t, struct error *err);
/* dm8_fixture_await, and then mines the trial's rows into t->test_rows. */
MUST_CHECK bool dm8_fixture_observe(struct dm8_fixture *t, struct error *err);
/* dm8_fixture_observe, and then has the reader bring t->copy up to date. */
MUST_CHECK bool dm8_fixture_mine(struct dm8_fixture *t, struct error *err);
