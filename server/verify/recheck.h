/* recheck.h: tells damage from lag, by reading each suspect again on both sides.
 *
 * A suspect is cleared once the target holds what the source holds, or held at the look before.
 * It differs if the target keeps one wrong value, or stays without the row, for a number of looks
 * in a row. So the caller lets the stream catch up between two looks. */
#pragma once

#include "verify/table_pair.h"
#include "verify/scratch_db.h"

enum {
    LOOK_SHOWN_BYTES = 64
};

struct difference {
    enum verdict verdict;
    const struct suspect *suspect;
    uint64_t rows[ROLES];
    const struct pair *const *shards; /* those that have the key */
    size_t shard_count;
    /* For VERDICT_DIFFERS. The tuples have the canonical values of the columns after the key, cut
     * just after LOOK_SHOWN_BYTES. wrong has an entry for each of those that is not 0 if it
     * differs. */
    struct span values[ROLES];
    const uint64_t *wrong;
};

struct look {
    struct pair *pair;
    struct sheet *sheet;
    unsigned streak; /* the looks after the first that it takes */
    bool lagging;    /* the stream has not caught up, so this look can only clear */
    bool last;       /* what it leaves is unsettled */
    bool (*report)(void *arg, struct pair *p, const struct difference *d, struct error *err);
    void *arg;
};

/* Takes each suspect that it decides off the sheet, and counts it in the pair. */
MUST_CHECK bool look_again(const struct look *l, struct error *err);

struct key_location {
    struct suspect suspect;   /* only its key and the source's spelling are used */
    const struct pair *shard; /* the first that has the key, or NULL */
};

/* Finds in which of p's shards each key is now. */
MUST_CHECK bool look_locate(const struct pair *p, struct key_location *keys, size_t count,
                            struct error *err);
