/* recheck.h: tells damage from lag, by reading each candidate again on both sides.
 *
 * A candidate is cleared once the target holds what the source holds, or held at the recheck
 * before. It differs if the target keeps one wrong value, or stays without the row, for a number of
 * rechecks in a row. So the caller lets the stream catch up between two rechecks. */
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
    /* For VERDICT_DIFFERS. The tuples have the normalized values of the columns after the key, cut
     * just after RECHECK_SHOWN_BYTES. wrong has an entry for each of those that is not 0 if it
     * differs. */
    struct span values[ROLES];
    const uint64_t *wrong;
};

struct recheck {
    struct table_pair *pair;
    struct scratch_db *scratch_db;
    unsigned repeats; /* the rechecks after the first that it takes */
    bool lagging;     /* the stream has not caught up, so this recheck can only clear */
    bool last;        /* what it leaves is unsettled */
    bool (*report)(void *arg, struct table_pair *p, const struct verify_difference *d,
                   struct error *err);
    void *arg;
};

/* Takes each candidate that it decides out of the scratch database, and counts it in the pair. */
MUST_CHECK bool recheck_candidates(const struct recheck *l, struct error *err);

struct key_location {
    struct recheck_candidate candidate; /* only its key and the source's text of it are used */
    const struct table_pair *shard;     /* the first that has the key, or NULL */
};

/* Finds in which of p's shards each key is now. */
MUST_CHECK bool recheck_locate_keys(const struct table_pair *p, struct key_location *keys,
                                    size_t count, struct error *err);
