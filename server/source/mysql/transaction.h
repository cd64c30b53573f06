/* transaction.h: buffers the events of one transaction until its last event shows whether it
 * committed. As in binlog/boundary.h, a statement outside any transaction counts as one.
 *
 * A binlog holds work that was undone: a transaction that touched a temporary or non-transactional
 * table is logged with its ROLLBACK or ROLLBACK TO, a prepared one may be rolled back later, and a
 * crash can leave half of one. So nothing is decoded before the end has come. The events wait in
 * the spool as they are, which costs one copy. */
#pragma once

#include "source/mysql/binlog/walk.h"
#include "source/source.h"

enum binlog_txn_status {
    BINLOG_STATUS_COMMITTED,   /* also after a ROLLBACK, which leaves only what it cannot undo */
    BINLOG_STATUS_PREPARED,    /* it ended with XA PREPARE */
    BINLOG_STATUS_XA_COMMIT,   /* the statement that commits a prepared transaction */
    BINLOG_STATUS_XA_ROLLBACK, /* the statement that rolls one back */
};

struct binlog_txn {
    struct txn_buffer *buffer; /* a record for each event: its binlog_header, then its body */
    struct binlog_pos start;
    unsigned version; /* of the server that wrote the file */
    struct mysql_gtid gtid;
    struct buf xid;                /* as XA statements write it, with its leading blank */
    enum binlog_txn_status status; /* once the last event has been added */
    struct txn_buffer *undone;     /* the rolled-back statements, for missing/search.c */
    bool begun;                    /* false for a statement outside a transaction */
    bool changes_old_rows;         /* it has the rows of an UPDATE or a DELETE */

    /* For the message if memory runs out: the table of the largest statement, if that is large. */
    struct buf largest_table; /* SCHEMA NUL TABLE */
    uint64_t largest_bytes;

    uint64_t savepoint;     /* 1 + the latest savepoint's offset in buffer, or 0 */
    uint64_t savepoint_end; /* the offset just after that savepoint */
    bool has_statements;    /* binlog_txn_is_statement() is true of some event */
    unsigned map_count;     /* of the TABLE_MAP events that were added */
};

void binlog_txn_init(struct binlog_txn *txn, struct spool *spool);
void binlog_txn_clear(struct binlog_txn *txn);
/* Adds an event for which current->step.in_txn is set. The first event of a transaction replaces
 * what txn held. */
MUST_CHECK bool binlog_txn_add(struct binlog_txn *txn, const struct binlog_walk_event *current,
                               struct error *err);
/* Reads the event at *offset, and advances *offset to the next. Offsets run from 0 up to
 * txn_buffer_end(). The caller skips events of type BINLOG_NONE. The body is valid as
 * txn_buffer_view() says. */
MUST_CHECK bool binlog_txn_next(const struct binlog_txn *txn, uint64_t *offset,
                                struct binlog_event *event, struct error *err);

static inline bool binlog_txn_has_one_map(const struct binlog_txn *txn)
{
    return txn->map_count == 1;
}

/* As binlog_txn_next(), for txn->undone. */
MUST_CHECK bool binlog_txn_next_undone(const struct binlog_txn *txn, uint64_t *offset,
                                       struct binlog_event *event, struct error *err);
/* Whether the event holds a statement that does not merely control the transaction. */
bool binlog_txn_is_statement(const struct binlog_event *event);

/* If err says that memory ran out, adds the table of the largest statement. Returns false. */
bool binlog_txn_add_table_to_error(const struct binlog_txn *txn, struct error *err);

/* Identifies a transaction for emitter_begin(): by its GTID, or without one by its offset. */
struct binlog_txn_id {
    struct mysql_gtid_origin origin;
    uint64_t server_id, number, offset;
};

struct binlog_txn_id binlog_txn_id(const struct binlog_txn *txn);
/* Gets the GTID from id, the bytes of a binlog_txn_id. Returns false if id is empty or has none. */
bool binlog_txn_id_gtid(struct span id, struct mysql_gtid *gtid);
