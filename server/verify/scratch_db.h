/* scratch_db.h: the digests, candidates and keys to repair of a comparison, which can outgrow
 * memory.
 *
 * They are in a temporary SQLite database, which spills to an unnamed file once its cache is
 * full. Its errors have the code SCRATCH_DB_FAILED. */
#pragma once

#include "base/error.h"
#include "verify/normalize.h"

#define SCRATCH_DB_FAILED "scratch-file"

struct scratch_db;
struct scratch_db *scratch_db_open(struct error *err);
void scratch_db_close(struct scratch_db *s);

/* The number of rows with one normalized key, and the sum of their digests: the source's less
 * the target's. The sides agree if both are zero. */
struct key_digest {
    int64_t rows;
    uint64_t digests;
};

/* A key that may differ. */
struct recheck_candidate {
    int64_t number;
    struct buf key;
    struct buf key_text[ROLES]; /* as each side had it; empty if it was not seen there */
    /* What the rechecks so far have seen. */
    unsigned rechecks, repeats;
    uint64_t source_digest;
    struct buf mismatches; /* see update_mismatches in recheck.c */
};

void recheck_candidate_free(struct recheck_candidate *s);

MUST_CHECK bool scratch_db_add_digest(struct scratch_db *s, struct span key,
                                      struct key_digest digest, const struct buf key_text[ROLES],
                                      struct error *err);
/* Sums the digests up, and makes a candidate of each key whose sum is not zero. They are
 * numbered from *first to *last, in the order of their keys. Sets *ambiguous_keys if a side had
 * one key in two texts, and never clears it. */
MUST_CHECK bool scratch_db_make_candidates(struct scratch_db *s, int64_t *first, int64_t *last,
                                           bool *ambiguous_keys, struct error *err);

/* Reads the first candidate with a number from first to last. found->number is 0 if there is
 * none. */
MUST_CHECK bool scratch_db_find(struct scratch_db *s, int64_t first, int64_t last,
                                struct recheck_candidate *found, struct error *err);
MUST_CHECK bool scratch_db_update(struct scratch_db *s, const struct recheck_candidate *candidate,
                                  struct error *err);
MUST_CHECK bool scratch_db_remove(struct scratch_db *s, const struct recheck_candidate *candidate,
                                  struct error *err);

/* Stores a key to repair. scratch_db_repairs visits those that are not in_source first. */
MUST_CHECK bool scratch_db_add_repair(struct scratch_db *s, size_t table, bool in_source,
                                      struct span key, struct error *err);
typedef bool scratch_db_visit_key(void *arg, struct span key, struct error *err);
MUST_CHECK bool scratch_db_repairs(struct scratch_db *s, size_t table, scratch_db_visit_key *visit,
                                   void *arg, struct error *err);
