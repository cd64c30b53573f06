/* transaction.h: gathers the events of one group until its end shows what became of it.
 *
 * A log holds work that was undone: a transaction that touched a temporary or non-transactional
 * table is logged with its ROLLBACK or ROLLBACK TO, a prepared one may be rolled back later, and a
 * crash can leave half of one. So nothing is decoded before the end has come. The events wait in
 * the spool as they are, which costs one copy. */
#pragma once

#include "source/mysql/binlog/walk.h"
#include "source/source.h"

enum outcome {
    OUTCOME_COMMITTED,
    OUTCOME_PREPARED,
    OUTCOME_XA_COMMIT, /* it is the statement that decides a prepared one */
    OUTCOME_XA_ROLLBACK,
};

struct transaction {
    struct hold *hold;
    struct log_place start;
    unsigned version; /* of the server that wrote it */
    struct gtid gtid;
    struct buf xid;        /* as XA statements spell it, with its leading blank */
    enum outcome outcome;  /* once the last event has been added */
    struct hold *undone;   /* its statements that were rolled back */
    bool begun;            /* it is a transaction, and not a statement outside one */
    bool changes_old_rows; /* it has the rows of an UPDATE or a DELETE */

    /* For the message if memory runs out: the table of its largest statement, if that is large. */
    struct buf largest_table; /* SCHEMA NUL TABLE */
    uint64_t largest_bytes;

    uint64_t savepoint;     /* one more than the offset in hold of the latest, or 0 */
    uint64_t savepoint_end; /* the offset behind that */
    bool has_statements;
    unsigned map_count; /* of the TABLE_MAP events that were added */
};

void transaction_init(struct transaction *t, struct spool *spool);
void transaction_clear(struct transaction *t);
/* Adds a member of a group. The first one replaces what t held. */
MUST_CHECK bool transaction_add(struct transaction *t, const struct scan_event *seen,
                                struct error *err);
/* Reads the event at *offset, which starts at 0 and is short of hold_end. Events of type 0 are to
 * be passed over. The body is valid as hold_view says. */
MUST_CHECK bool transaction_next(const struct transaction *t, uint64_t *offset,
                                 struct log_event *event, struct error *err);

static inline bool transaction_has_one_map(const struct transaction *t)
{
    return t->map_count == 1;
}

/* As transaction_next, for t->undone. */
MUST_CHECK bool transaction_next_undone(const struct transaction *t, uint64_t *offset,
                                        struct log_event *event, struct error *err);
/* Whether the event holds a statement that does not merely control the transaction. */
bool transaction_is_statement(const struct log_event *event);

/* If err is for want of memory, adds the table of the largest statement. Returns false. */
bool transaction_name_largest(const struct transaction *t, struct error *err);

/* What tells a transaction from every other, for the sink. */
struct transaction_id {
    struct gtid_origin origin;
    uint64_t server_id, number, offset;
};

struct transaction_id transaction_id(const struct transaction *t);
/* Returns false if id is empty or has no GTID. */
bool transaction_id_gtid(struct span id, struct gtid *gtid);
