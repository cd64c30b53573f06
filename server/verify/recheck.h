/* recheck.h: tells real differences from lag, by reading each candidate again on both sides.
 *
 * A candidate is cleared once the target has what the source has, or had at the previous
 * recheck. It differs if the target keeps one wrong value, or stays without the row, for a
 * number of rechecks in a row. The caller lets the stream catch up between two rechecks. */
#pragma once

#include "verify/scratch_db.h"
#include "verify/table_pair.h"

enum {
    RECHECK_SHOWN_BYTES = 64
};

struct verify_difference {
    enum verify_verdict verdict;
    const struct recheck_candidate *candidate;
    uint64_t rows[ROLES];
    const struct table_pair *const *shards; /* those that have the key */
    size_t shard_count;
    /* For VERDICT_DIFFERS. The tuples have the normalized values of the columns after the key,
     * cut just after RECHECK_SHOWN_BYTES. mismatches has an entry for each of those columns,
     * which is not 0 if it differs. */
    struct span values[ROLES];
    const uint64_t *mismatches;
    /* The key of each source row as it was read, tuple after tuple. Keys that differ there, such as
     * by trailing blanks, may have one normalized key. Empty unless the key is the table's own. */
    struct span source_keys;
};

struct recheck {
    struct table_pair *pair;
    struct scratch_db *scratch_db;
    unsigned repeats; /* how often a mismatch must be seen again to be reported */
    bool lagging;     /* the stream has not caught up, so no difference is certain */
    bool last;        /* candidates that stay undecided are reported as unsettled */
    bool (*report)(void *arg, struct table_pair *p, const struct verify_difference *d,
                   struct error *err);
    void *arg;
};

/* Rechecks the pair's candidates once. Each that is decided is removed from the scratch
 * database. If it differs, it is reported and counted in the pair's verdicts. */
MUST_CHECK bool recheck_candidates(const struct recheck *recheck, struct error *err);

struct key_location {
    struct recheck_candidate candidate; /* only its key and the source's text of it are used */
    const struct table_pair *shard;     /* the first that has the key, or NULL */
};

/* Finds in which of p's shards each key is now. A normalized key may be given several times. */
MUST_CHECK bool recheck_locate_keys(const struct table_pair *p, struct key_location *keys,
                                    size_t count, struct error *err);
