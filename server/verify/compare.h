/* compare.h: the first pass over a pair, at each of the three depths. It finds suspects; look.h
 * judges them. */
#pragma once

#include "verify/table_pair.h"
#include "verify/scratch_db.h"

struct sweep {
    struct pair *pair;
    struct sheet *sheet;
    /* Told now and then how many of the source's rows are behind. */
    void (*advance)(const struct pair *p, uint64_t rows);
};

/* Sets the pair's number of rows on that side. */
MUST_CHECK bool sweep_count(const struct sweep *s, enum role role, struct error *err);
/* Makes suspects of that many random keys of each side. The pair has a key, and has been counted
 * to have more rows than that on a side. */
MUST_CHECK bool sweep_sample(const struct sweep *s, uint64_t size, struct error *err);
/* Makes a suspect of each key whose rows differ, and counts the rows. */
MUST_CHECK bool sweep_all(const struct sweep *s, struct error *err);
