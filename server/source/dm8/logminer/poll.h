/* poll.h: follows the archives, poll after poll, and visits each committed transaction once. */
#pragma once

#include "source/dm8/logminer/archives.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/logminer/start_search.h"
#include "source/stats.h"

struct dm8_poll {
    /* Set by the caller, who zeroes the rest. */
    struct dm8_session *session;
    struct spool *spool;
    enum dm8_keep keep;
    uint64_t run_bytes;     /* about how many bytes of archives one poll may mine */
    uint64_t limit;         /* the last SCN to mine, or 0 */
    struct dm8_position at; /* moves past each commit before visit. dm8_poll_free frees it */
    dm8_visit_commit *visit;
    /* May be NULL. Called before a bare commit (see struct dm8_commit) that may have had rows, all
     * of them purged. If it returns true, that commit is treated as empty, and so is every bare
     * commit that the server has logged by now. */
    dm8_visit_commit *accept_bare;
    /* May be NULL. Called with NULL before each poll's first run, and then with that run's rows. */
    dm8_visit_row *tap;
    void *arg;
    struct source_stats *stats; /* may be NULL. Gets contact_ms and received_bytes */

    /* For the caller to read after a poll. */
    struct dm8_archives archives;
    uint64_t scanned;          /* the last SCN mined, or 0 */
    struct dm8_open_txn *open; /* oldest first */
    size_t open_count;
    uint64_t polls;    /* begun so far */
    uint64_t earliest; /* the first SCN of any second run, or 0 */
    bool by_scn;       /* the server has failed to find transactions by XID: see refetch.h */

    /* Private. */
    struct dm8_start_search search;
    uint64_t missing_scn;
    bool warned_of_bare;
    uint64_t stamp; /* dm8_archives_stamp at the last poll */
    bool saw_gap;
    int64_t next_open_txn_check_ms;
};

enum dm8_poll_result {
    DM8_POLL_FAILED,
    DM8_POLL_IDLE,      /* there was nothing new */
    DM8_POLL_CAUGHT_UP, /* with the archives as they were listed, or with the limit */
    DM8_POLL_BEHIND,
};

/* Lists the archives, mines what is new, and calls poller->visit for each commit. After
 * DM8_POLL_FAILED, poller can only be freed. */
MUST_CHECK enum dm8_poll_result dm8_poll_once(struct dm8_poll *poller, struct error *err);
/* Polls until the result is no longer DM8_POLL_BEHIND. */
MUST_CHECK bool dm8_poll_catch_up(struct dm8_poll *poller, struct error *err);
/* Polls until everything up to poller->limit is mined, and waits for the archives to reach that
 * SCN. */
MUST_CHECK bool dm8_poll_reach_limit(struct dm8_poll *poller, struct error *err);
void dm8_poll_free(struct dm8_poll *poller);
