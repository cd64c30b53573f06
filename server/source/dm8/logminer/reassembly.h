/* reassembly.h: gathers the rows of one mining run into committed transactions.
 *
 * A row reads as undone only in a run that also holds the rollback. So a transaction's rows are
 * taken only from a run that holds both its START and its COMMIT, where their flags are final. One
 * that commits in this run but began earlier is partial: it keeps its place in the order of
 * commits, and a second run supplies all its rows. */
#pragma once

#include "source/dm8/logminer/contents.h"
#include "source/dm8/position.h"
#include "source/spool.h"

enum dm8_keep {
    DM8_KEEP_ALL,
    DM8_KEEP_DDL, /* only transactions with DDL, each taken to start at its first statement */
    DM8_KEEP_NOTHING,
};

/* A transaction that has not ended. */
struct dm8_open_txn {
    uint64_t xid;
    uint64_t start, last; /* the SCNs of the first and the last of its rows that have been seen */
    bool has_start;       /* the first is its START */
    uint64_t bytes;       /* about what it costs to fetch those rows */
    uint64_t carried;     /* into so many windows */
    int64_t since;        /* see moment.h */
    uint64_t gone_at;     /* an LSN by which the server had forgotten it, or 0 */
};

/* A transaction whose rows are to be mined again. */
struct dm8_partial_txn {
    uint64_t xid;
    uint64_t start;  /* the SCN of its START, or 0 if that is not known */
    uint64_t last;   /* no row of it is later, but for the COMMIT */
    uint64_t commit; /* 0 if it is open */
    bool bare;
};

/* Where in its transaction a change is kept. A zeroed one is the first. */
struct dm8_change_offset {
    uint64_t block, offset;
};

/* One statement, with its fragments joined. */
struct dm8_change {
    int64_t code;
    uint64_t scn, object;
    uint32_t revision;  /* see struct dm8_row */
    struct span owner;  /* for DDL */
    struct span row_id; /* for the rest; empty unless it names a row */
    struct span text;
    struct dm8_change_offset place;
};

struct dm8_commit {
    uint64_t scn, xid;
    uint64_t restart; /* the oldest start of a transaction that had not ended, or else scn */
    int64_t time;     /* see moment.h */
    bool has_rows, has_ddl;
    bool has_others;           /* rows that are no INSERT, DELETE or UPDATE, such as LOB writes */
    bool bare;                 /* neither its START nor any row has been found */
    bool ends_scn;             /* it is the last commit at scn, as a later SCN has been mined */
    struct txn_buffer *buffer; /* the changes of a big one */
    struct span block;         /* of a small one */
    struct dm8_reassembly *reassembly;
    uint64_t next; /* where that keeps the next commit */
};

/* These return false, with err set, to end the visit. */
typedef bool dm8_visit_change(void *arg, const struct dm8_change *change, struct error *err);
typedef bool dm8_visit_commit(void *arg, const struct dm8_commit *commit, struct error *err);

MUST_CHECK bool dm8_commit_each(const struct dm8_commit *c, dm8_visit_change *visit, void *arg,
                                struct error *err);

MUST_CHECK bool dm8_commit_each_from(const struct dm8_commit *c, struct dm8_change_offset from,
                                     dm8_visit_change *visit, void *arg, struct error *err);
/* Visits in advance the commits that dm8_reassembly_each will visit after c. */
MUST_CHECK bool dm8_commit_each_later(const struct dm8_commit *c, dm8_visit_commit *visit,
                                      void *arg, struct error *err);

/* Sets the stop for a commit whose START cannot be found. Returns false. */
bool dm8_commit_lacks_start(const struct dm8_commit *c, struct error *err);

/* A spool that never moves to disk, for windows that keep little. */
struct spool *dm8_memory_spool(void);

struct dm8_reassembly;
/* Commits that done covers are dropped. done must not change until the window is closed. */
struct dm8_reassembly *dm8_reassembly_new(struct spool *spool, const struct dm8_position *done,
                                          enum dm8_keep keep);
void dm8_reassembly_free(struct dm8_reassembly *w);
/* Before the first row: earlier runs have covered the log before `from`, and found its last hole at
 * missing_scn, unless that is 0. Rows before `from` are ignored, but for those mined again. */
void dm8_reassembly_resume(struct dm8_reassembly *w, uint64_t from, uint64_t missing_scn);
/* Before the first row: a transaction that an earlier run left open. again says that this run
 * mines it again from its START. */
void dm8_reassembly_carry(struct dm8_reassembly *w, const struct dm8_open_txn *open, bool again);
/* A dm8_visit_row. */
MUST_CHECK bool dm8_reassembly_add(void *reassembly, const struct dm8_row *row, struct error *err);
MUST_CHECK bool dm8_reassembly_close(struct dm8_reassembly *w, struct error *err);

/* The rest is for a closed window. */

/* The partial transactions, but for bare commits that the position proves to be empty. The caller
 * may change the array, which stays the window's. */
size_t dm8_reassembly_partials(struct dm8_reassembly *w, struct dm8_partial_txn **partials);
/* Before each second run that is to supply the rows of p. */
void dm8_reassembly_expect(struct dm8_reassembly *w, const struct dm8_partial_txn *p);
/* Instead of that: p has a START, which has been purged. */
void dm8_reassembly_lose(struct dm8_reassembly *w, const struct dm8_partial_txn *p);
/* A dm8_visit_row for a second run, which ignores the rows that are not expected. */
MUST_CHECK bool dm8_reassembly_refill(void *reassembly, const struct dm8_row *row,
                                      struct error *err);
MUST_CHECK bool dm8_reassembly_end_refill(struct dm8_reassembly *w, struct error *err);
/* How many of the transactions that were to be mined again, in any run, have shown no START. */
size_t dm8_reassembly_starts_due(const struct dm8_reassembly *w);
/* The SCN of the last hole in the log, or 0. */
uint64_t dm8_reassembly_missing_scn(const struct dm8_reassembly *w);
/* Visits the transactions in commit order, and fails on reaching what the run cannot vouch for.
 * Whether a bare one is empty is for visit to judge. */
MUST_CHECK bool dm8_reassembly_each(struct dm8_reassembly *w, dm8_visit_commit *visit, void *arg,
                                    struct error *err);
/* Replaces *open, which the caller frees, with the open transactions, oldest first. */
size_t dm8_reassembly_open_txns(const struct dm8_reassembly *w, struct dm8_open_txn **open);
