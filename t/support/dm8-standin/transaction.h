/* transaction.h: a session's transaction, which lasts over many of SQLite's. */
#pragma once

#include "archive.h"

struct savepoint {
    const char *name;
    int32_t sequence;
    struct savepoint *earlier;
};

struct transaction {
    int64_t xid; /* 0 until its first record */
    int32_t sequence;
    int64_t commit_lsn; /* 0 until its commit is logged */
    bool used; /* with autocommit off, a statement has run since the last commit or rollback */
    struct savepoint *savepoints;
    struct pool pool;
};

/* All of these belong between db_begin and write_end, which keeps nothing after a failure. */
void write_end(struct session *s);

void transaction_start(struct session *s); /* unless it has started */
void transaction_start_unlogged(struct session *s);
void transaction_log_bare_commit(struct session *s, int64_t xid); /* 0: of a new XID */
void transaction_detach(struct session *s); /* it stays open in the log alone */
void transaction_log(struct session *s, struct record *record, const char *text);
void transaction_touch(struct session *s, int64_t table);
void transaction_log_commit(struct session *s, enum operation code); /* unless it is logged */
void transaction_commit(struct session *s, enum operation code);
void transaction_rollback(struct session *s);
void transaction_undo_after(struct session *s, int32_t sequence);
void transaction_savepoint(struct session *s, const char *name);
void transaction_rollback_to(struct session *s, const char *name);
void transaction_abort(struct session *s, int64_t xid, bool logged); /* any session's */

/* Drops what this session remembers of a transaction that no longer exists. */
void transaction_forget(struct session *s);
