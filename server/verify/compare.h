/* compare.h: the first pass over a pair, at each of the three depths. It finds the keys that may
 * differ, and recheck.h decides whether they do. */
#pragma once

#include "verify/scratch_db.h"
#include "verify/table_pair.h"

struct compare_pass {
    struct table_pair *pair;
    struct scratch_db *scratch_db;
    /* Told now and then how many of the source's rows are behind. */
    void (*advance)(const struct table_pair *p, uint64_t rows);
};

/* Sets the pair's number of rows on that side. */
MUST_CHECK bool compare_count(const struct compare_pass *s, enum verify_role role,
                              struct error *err);
/* Makes candidates of that many random keys of each side. The pair has a key, and has been counted
 * to have more rows than that on a side. */
MUST_CHECK bool compare_sample(const struct compare_pass *s, uint64_t size, struct error *err);
/* Makes a candidate of each key whose rows differ, and counts the rows. */
MUST_CHECK bool compare_all(const struct compare_pass *s, struct error *err);
