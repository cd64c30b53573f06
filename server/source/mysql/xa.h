/* xa.h: XA transactions between their prepare and their commit or rollback.
 *
 * They do not hold the cursor back. If a commit comes for one that was prepared before a restart or
 * the first start, the binlog is searched backwards, a file at a time, until its prepare is found.
 * All transactions that are undecided in those files are kept, so no file is read twice. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "db/mysql_server_info.h"
#include "source/mysql/transaction.h"

/* The prepared transactions. A zeroed struct has none. */
struct mysql_xa {
    struct map by_xid;
    TAILQ_HEAD(prepared_queue, prepared_txn) by_age; /* valid while by_xid is not empty */
    /* The binlog has been searched from here on. It has no file before the first search. */
    struct binlog_pos searched;
    /* The xids that were prepared before `searched` and decided after it. The values are unused. */
    struct map decided;
};

/* Moves the events of txn, which was prepared at `time`, into xa, and leaves txn empty. */
void mysql_xa_keep(struct mysql_xa *xa, const struct source_context *context,
                   struct binlog_txn *txn, uint32_t time);
/* Returns the prepared transaction that commit, an XA COMMIT, decides, or NULL with err set. The
 * transaction stays in xa. */
const struct binlog_txn *mysql_xa_find(struct mysql_xa *xa, const struct source_context *context,
                                       const struct mysql_server_info *server,
                                       const struct mysql_conn_params *conn_params,
                                       const struct binlog_txn *commit, struct error *err);
/* Discards a transaction that has been committed or rolled back. */
void mysql_xa_remove(struct mysql_xa *xa, const struct source_context *context, struct span xid);
/* Call it for each new connection, which may lead to another server's binlog. */
void mysql_xa_reset_search(struct mysql_xa *xa);
void mysql_xa_clear(struct mysql_xa *xa, const struct source_context *context);
