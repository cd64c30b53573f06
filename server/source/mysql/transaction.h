/* transaction.h: gathers the events of one group until its end shows what became of it.
 *
 * A log holds work that was undone: a transaction that touched a temporary or non-transactional
 * table is logged with its ROLLBACK or ROLLBACK TO, a prepared one may be rolled back later, and a
 * crash can leave half of one. So nothing is decoded before the end has come. The events wait in
 * the spool as they are, which costs one copy. */
#pragma once

#include "source/mysql/binlog/walk.h"
#include "source/source.h"

enum binlog_txn_status {
    BINLOG_STATUS_COMMITTED,
    BINLOG_STATUS_PREPARED,
    BINLOG_STATUS_XA_COMMIT, /* it is the statement that decides a prepared one */
    BINLOG_STATUS_XA_ROLLBACK,
};

struct binlog_txn {
    struct txn_buffer *buffer;
    struct binlog_pos start;
    unsigned version; /* of the server that wrote it */
    struct mysql_gtid gtid;
    struct buf xid;                /* as XA statements spell it, with its leading blank */
    enum binlog_txn_status status; /* once the last event has been added */
    struct txn_buffer *undone;     /* its statements that were rolled back */
    bool begun;                    /* it is a transaction, and not a statement outside one */
    bool changes_old_rows;         /* it has the rows of an UPDATE or a DELETE */

    /* For the message if memory runs out: the table of its largest statement, if that is large. */
    struct buf largest_table; /* SCHEMA NUL TABLE */
    uint64_t largest_bytes;

    uint64_t savepoint;     /* one more than the offset in hold of the latest, or 0 */
    uint64_t savepoint_end; /* the offset behind that */
    bool has_statements;
    unsigned map_count; /* of the TABLE_MAP events that were added */
};

void binlog_txn_init(struct binlog_txn *t, struct spool *spool);
void binlog_txn_clear(struct binlog_txn *t);
/* Adds a member of a group. The first one replaces what t held. */
MUST_CHECK bool binlog_txn_add(struct binlog_txn *t, const struct binlog_walk_event *seen,
                               struct error *err);
/* Reads the event at *offset, which starts at 0 and is short of txn_buffer_end. Events of type 0
 * are to be passed over. The body is valid as txn_buffer_view says. */
MUST_CHECK bool binlog_txn_next(const struct binlog_txn *t, uint64_t *offset,
                                struct binlog_event *event, struct error *err);

static inline bool binlog_txn_has_one_map(const struct binlog_txn *t)
{
    return t->map_count == 1;
}

/* As binlog_txn_next, for t->undone. */
MUST_CHECK bool binlog_txn_next_undone(const struct binlog_txn *t, uint64_t *offset,
                                       struct binlog_event *event, struct error *err);
/* Whether the event holds a statement that does not merely control the transaction. */
bool binlog_txn_is_statement(const struct binlog_event *event);

/* If err is for want of memory, adds the table of the largest statement. Returns false. */
bool binlog_txn_name_largest(const struct binlog_txn *t, struct error *err);

/* What tells a transaction from every other, for the sink. */
struct binlog_txn_id {
    struct mysql_gtid_origin origin;
    uint64_t server_id, number, offset;
};

struct binlog_txn_id binlog_txn_id(const struct binlog_txn *t);
/* Returns false if id is empty or has no GTID. */
bool binlog_txn_id_gtid(struct span id, struct mysql_gtid *gtid);
