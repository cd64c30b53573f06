/* reassembly.h: gathers the rows of one mining run into committed transactions.
 *
 * A row has ROLL_BACK set only in a run that also includes the rollback. So a transaction's rows
 * are used only from a run that includes both its START and its COMMIT, where that flag is final. A
 * transaction that commits in this run but began earlier is partial: it keeps its rank in the order
 * of commits, and a second run supplies all its rows.
 *
 * The calls come in this order: new, resume and carry, add for each row, close; then for each
 * second run expect, refill for each row, end_refill; and last each. */
#pragma once

#include "source/dm8/logminer/contents.h"
#include "source/dm8/position.h"
#include "source/spool.h"

/* Which changes are kept for the visitor of a commit. */
enum dm8_keep {
    DM8_KEEP_ALL,
    DM8_KEEP_DDL, /* only transactions with DDL, each taken to start at its first statement */
    DM8_KEEP_NOTHING,
};

/* A transaction that has not ended. */
struct dm8_open_txn {
    uint64_t xid;
    uint64_t start, last; /* the SCNs of the first and the last of its rows that have been seen */
    bool has_start;       /* the row at start is its START */
    uint64_t bytes;       /* about what it costs to fetch those rows */
    uint64_t carried;     /* how many polls it has been carried into */
    int64_t since;        /* the time of its first row, a local_ms: see dm8/datetime.h */
    uint64_t gone_at;     /* an LSN by which V$TRX had stopped listing it, or 0 */
};

/* A transaction whose rows are to be mined again. */
struct dm8_partial_txn {
    uint64_t xid;
    uint64_t start;  /* the SCN of its START, or 0 if that is not known */
    uint64_t last;   /* no row of it has a higher SCN, except the COMMIT */
    uint64_t commit; /* the SCN of its COMMIT, or 0 if it is open */
    bool bare;       /* see struct dm8_commit */
};

/* Where in its transaction a change is stored. The first change is at { 0, 0 }. */
struct dm8_change_offset {
    uint64_t block, in_block;
};

/* One statement, with its fragments joined. */
struct dm8_change {
    int64_t code;
    uint64_t scn, object;
    uint32_t revision;  /* see struct dm8_row */
    struct span owner;  /* for DDL */
    struct span row_id; /* for other changes; empty unless it names a row */
    struct span text;
    struct dm8_change_offset offset;
};

/* A committed transaction. dm8_commit_each gives its changes. */
struct dm8_commit {
    uint64_t scn, xid;
    uint64_t restart; /* the oldest start of a transaction that had not ended, or else scn */
    int64_t time;     /* a local_ms: see dm8/datetime.h */
    bool has_rows, has_ddl;
    bool has_others;           /* rows that are no INSERT, DELETE or UPDATE, such as LOB writes */
    bool bare;                 /* neither its START nor any row has been found */
    bool ends_scn;             /* it is the last commit at scn, as a later SCN has been mined */
    struct txn_buffer *buffer; /* the changes of a large transaction, or NULL */
    struct span block;         /* the changes of a small transaction */
    struct dm8_reassembly *reassembly;
    uint64_t next; /* the offset of the next commit in the reassembly's queue */
};

/* These return false, with err set, to end the visit. */
typedef bool dm8_visit_change(void *arg, const struct dm8_change *change, struct error *err);
typedef bool dm8_visit_commit(void *arg, const struct dm8_commit *commit, struct error *err);

MUST_CHECK bool dm8_commit_each(const struct dm8_commit *c, dm8_visit_change *visit, void *arg,
                                struct error *err);

/* Like dm8_commit_each, from the change at the offset `from` on. */
MUST_CHECK bool dm8_commit_each_from(const struct dm8_commit *c, struct dm8_change_offset from,
                                     dm8_visit_change *visit, void *arg, struct error *err);
/* Visits in advance the commits that dm8_reassembly_each will visit after c. */
MUST_CHECK bool dm8_commit_each_later(const struct dm8_commit *c, dm8_visit_commit *visit,
                                      void *arg, struct error *err);

/* Sets the fatal error for a commit whose START cannot be found. Returns false. */
bool dm8_commit_lacks_start(const struct dm8_commit *c, struct error *err);

/* A spool that never spills to disk, for reassemblies that keep little. */
struct spool *dm8_memory_spool(void);

struct dm8_reassembly;
/* Commits that the position `done` covers are dropped. done must not change before
 * dm8_reassembly_close. */
struct dm8_reassembly *dm8_reassembly_new(struct spool *spool, const struct dm8_position *done,
                                          enum dm8_keep keep);
void dm8_reassembly_free(struct dm8_reassembly *r);
/* Says that earlier runs have mined the SCNs before `from`, and found their last MISSING_SCN row at
 * missing_scn, or none if that is 0. Rows before `from` are ignored, except those of transactions
 * that are mined again. */
void dm8_reassembly_resume(struct dm8_reassembly *r, uint64_t from, uint64_t missing_scn);
/* Adds a transaction that an earlier run left open. again says that this run mines it again from
 * its START. */
void dm8_reassembly_carry(struct dm8_reassembly *r, const struct dm8_open_txn *open, bool again);
/* A dm8_visit_row for the first run. */
MUST_CHECK bool dm8_reassembly_add(void *reassembly, const struct dm8_row *row, struct error *err);
MUST_CHECK bool dm8_reassembly_close(struct dm8_reassembly *r, struct error *err);

/* The rest is for use after dm8_reassembly_close. */

/* Sets *partials to the partial transactions, except bare commits that the position proves to be
 * empty, and returns their number. The caller may change the array, which r still owns. */
size_t dm8_reassembly_partials(struct dm8_reassembly *r, struct dm8_partial_txn **partials);
/* Call before each second run that is to supply the rows of p. */
void dm8_reassembly_expect(struct dm8_reassembly *r, const struct dm8_partial_txn *p);
/* Call instead of dm8_reassembly_expect if p's START has been purged. */
void dm8_reassembly_set_purged(struct dm8_reassembly *r, const struct dm8_partial_txn *p);
/* A dm8_visit_row for a second run, which ignores the rows that are not expected. */
MUST_CHECK bool dm8_reassembly_refill(void *reassembly, const struct dm8_row *row,
                                      struct error *err);
MUST_CHECK bool dm8_reassembly_end_refill(struct dm8_reassembly *r, struct error *err);
/* How many of the transactions that were to be mined again, in any run, have shown no START. */
size_t dm8_reassembly_starts_due(const struct dm8_reassembly *r);
/* The SCN of the last MISSING_SCN row or row without an XID, or 0. */
uint64_t dm8_reassembly_missing_scn(const struct dm8_reassembly *r);
/* Visits the transactions in commit order, and fails at the first that may be incomplete. visit
 * must decide whether a bare commit is empty. */
MUST_CHECK bool dm8_reassembly_each(struct dm8_reassembly *r, dm8_visit_commit *visit, void *arg,
                                    struct error *err);
/* Reallocates *open, which the caller frees, to hold the open transactions, oldest first. Returns
 * their number. */
size_t dm8_reassembly_open_txns(const struct dm8_reassembly *r, struct dm8_open_txn **open);
