/* compare.h: the first pass over a pair, at each of the three depths. It finds the keys that may
 * differ, and recheck.h decides whether they do. */
#pragma once

#include "verify/scratch_db.h"
#include "verify/table_pair.h"

struct compare_pass {
    struct table_pair *pair;
    struct scratch_db *scratch_db;
    /* Called now and then with the number of rows that have been read. */
    void (*on_progress)(const struct table_pair *p, uint64_t rows);
};

/* Counts the rows on one side into the pair's rows[role]. */
MUST_CHECK bool compare_count(const struct compare_pass *pass, enum verify_role role,
                              struct error *err);
/* Makes candidates of `size` random keys of each side. The pair must have a key, and
 * compare_count must have counted both sides. */
MUST_CHECK bool compare_sample(const struct compare_pass *pass, uint64_t size, struct error *err);
/* Makes a candidate of each key whose rows differ, and counts the rows. */
MUST_CHECK bool compare_all(const struct compare_pass *pass, struct error *err);
