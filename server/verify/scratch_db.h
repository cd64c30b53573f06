/* scratch_db.h: the scratch paper of a comparison, for all that can outgrow memory.
 *
 * It is a temporary SQLite database, which uses a file that has no name once its cache is full.
 * Its errors have the code SHEET_FAILED. */
#pragma once

#include "base/error.h"
#include "db/verify_table.h"

#define SHEET_FAILED "scratch-file"

struct sheet;
struct sheet *sheet_open(struct error *err);
void sheet_close(struct sheet *s);

/* The rows with one canonical key: the source's less the target's. All is well if both are zero. */
struct balance {
    int64_t rows;
    uint64_t digests;
};

/* A key that may differ. */
struct suspect {
    int64_t number;
    struct buf key;
    struct buf spelled[ROLES]; /* as each side had it; empty if it was not seen there */
    /* What the looks so far have seen. */
    unsigned looks, streak;
    uint64_t source_digest;
    struct buf stuck;
};

void suspect_free(struct suspect *s);

MUST_CHECK bool sheet_add_balance(struct sheet *s, struct span key, struct balance balance,
                                  const struct buf spelled[ROLES], struct error *err);
/* Sums the balances up, and makes a suspect of each key that is not even. They are numbered from
 * *first to *last, in the order of their keys. */
MUST_CHECK bool sheet_settle(struct sheet *s, int64_t *first, int64_t *last, struct error *err);

/* Reads the first suspect between two numbers. Its number is 0 if there is none. */
MUST_CHECK bool sheet_find(struct sheet *s, int64_t first, int64_t last, struct suspect *found,
                           struct error *err);
MUST_CHECK bool sheet_update(struct sheet *s, const struct suspect *suspect, struct error *err);
MUST_CHECK bool sheet_remove(struct sheet *s, const struct suspect *suspect, struct error *err);

/* Keys to send again. Those that the source lacks come back first. */
MUST_CHECK bool sheet_add_repair(struct sheet *s, size_t table, bool in_source, struct span key,
                                 struct error *err);
typedef bool sheet_visit_key(void *arg, struct span key, struct error *err);
MUST_CHECK bool sheet_repairs(struct sheet *s, size_t table, sheet_visit_key *visit, void *arg,
                              struct error *err);
