/* selftest_fixture.h: one trial after another, each with new scratch tables and a new reader of them.
 *
 * The reader is the daemon's own, but is shown only the selftest's rows. So nothing that other
 * sessions do meanwhile can stop it. */
#pragma once

#include <signal.h>

#include "source/dm8/tools/selftest_rows.h"
#include "source/dm8/tools/selftest_copy.h"
#include "source/dm8/tools/pipeline.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/emit.h"

#define DM8_TRIAL_CREATE "CREATE TABLE @ (ID INT PRIMARY KEY, V ?);"
/* The least of them, since one destination that is up to date is enough. */
#define DM8_TRIAL_FLUSH_BUFFER                                                                     \
    "SELECT MIN(ARCH_FLUSH_BUF_SIZE) FROM V$DM_ARCH_INI WHERE ARCH_TYPE = 'LOCAL'"

struct dm8_trial {
    /* Of the whole selftest. */
    struct dm8_report *report;
    struct instance_settings settings;
    struct dm8_server reader;
    struct dm8_scratch scratch;
    struct zone *zone;
    const volatile sig_atomic_t *interrupted;
    bool codes[256]; /* seen in the selftest's rows */
    size_t fragments, cut_characters;
    int stalls; /* how often dm8_trial_await has given up */

    /* Of the trial in hand. */
    uint64_t first_scn, last_scn; /* the latter is the server's at the last dm8_trial_await */
    struct dm8_archives archives;
    struct dm8_excerpt excerpt;
    struct map bare_commits; /* the XIDs of COMMITs without START that the reader is to see */
    struct dm8_mirror mirror;
    struct dm8_miner miner;
    struct dm8_outlet *outlet;
    struct dm8_tables *tables;
    struct dm8_publisher *publisher;
};

/* Each dm8_trial_begin is followed by dm8_trial_end, also after a failure. */
MUST_CHECK bool dm8_trial_begin(struct dm8_trial *t, const char *subject, struct error *err);
/* Reports the trial's rows, and drops its tables. Fails if no further trial can be made, or with
 * err as it is if good is false. */
MUST_CHECK bool dm8_trial_end(struct dm8_trial *t, bool good, struct error *err);

/* Mines a range, and throws its rows away. */
MUST_CHECK bool dm8_trial_fetch(struct dm8_trial *t, const struct dm8_archives *a, uint64_t from,
                                uint64_t to, struct error *err);
/* Waits until the archives hold all that has been written, for at most 30 seconds, or the
 * timeout of a call if that is less. */
MUST_CHECK bool dm8_trial_await(struct dm8_trial *t, struct error *err);
/* The same, and then mines the excerpt. */
MUST_CHECK bool dm8_trial_observe(struct dm8_trial *t, struct error *err);
/* The same, and then has the reader bring the mirror up to date. */
MUST_CHECK bool dm8_trial_mine(struct dm8_trial *t, struct error *err);
