/* poll.h: follows the archives, poll after poll, and gives out each committed transaction once. */
#pragma once

#include "source/dm8/logminer/archives.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/logminer/start_search.h"
#include "source/stats.h"

struct dm8_poll {
    /* Set by the user, who zeroes the rest. */
    struct dm8_session *server;
    struct spool *spool;
    enum dm8_keep keep;
    uint64_t window_bytes;
    uint64_t limit;         /* the last SCN to mine, or 0 */
    struct dm8_position at; /* moves past each commit before it is visited. Freed with the miner */
    dm8_visit_commit *visit;
    /* May be NULL. Is asked before a bare commit that may have had rows, all of them purged. If it
     * returns true, that commit passes, and so do all like it that have been logged by now. */
    dm8_visit_commit *accept;
    /* May be NULL. Sees the rows of each poll's first run, after a NULL one. */
    dm8_visit_row *tap;
    void *arg;
    struct source_stats *progress; /* may be NULL. Is told of each sign of life */

    /* After a poll. */
    struct dm8_archives archives;
    uint64_t scanned;          /* the last SCN mined, or 0 */
    struct dm8_open_txn *open; /* oldest first */
    size_t open_count;
    uint64_t polls;    /* begun so far */
    uint64_t earliest; /* the first SCN of any second run, or 0 */
    bool by_scn;       /* the server has failed to find transactions by XID: see remine.h */

    struct dm8_start_search search;
    uint64_t missing_scn;
    bool warned_of_bare;
    uint64_t stamp;
    bool saw_gap;
    int64_t next_open_txn_check_ms;
};

enum dm8_poll_result {
    DM8_POLL_FAILED,
    DM8_POLL_IDLE,      /* there was nothing new */
    DM8_POLL_CAUGHT_UP, /* with the archives as they were listed, or with the limit */
    DM8_POLL_BEHIND,
};

/* After a failure the miner can only be freed. */
MUST_CHECK enum dm8_poll_result dm8_poll_once(struct dm8_poll *m, struct error *err);
/* Polls until it is no longer behind. */
MUST_CHECK bool dm8_poll_catch_up(struct dm8_poll *m, struct error *err);
/* Polls until it has mined all up to the limit, which the archives may take a while to reach. */
MUST_CHECK bool dm8_poll_reach_limit(struct dm8_poll *m, struct error *err);
void dm8_poll_free(struct dm8_poll *m);
