/* xa.h: XA transactions between their prepare and their commit or rollback.
 *
 * They do not hold the cursor back. If a commit comes for one that was prepared before a restart or
 * the first start, the log is read backwards, a file at a time, until that is found. All that are
 * undecided in those files are kept, so no file is read twice. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "db/mysql_server_info.h"
#include "source/mysql/transaction.h"

/* A zeroed one is empty. */
struct mysql_xa {
    struct map by_xid;
    TAILQ_HEAD(kept_queue, kept) by_age; /* valid while by_xid is not empty */
    struct binlog_pos searched;          /* the log has been searched from here on, if at all */
    struct map decided; /* since then, and prepared before; the values mean nothing */
};

/* Takes over what t holds, and leaves t empty. */
void mysql_xa_keep(struct mysql_xa *p, const struct source_context *context, struct binlog_txn *t,
                   uint32_t time);
/* The transaction that an XA COMMIT decides. It stays in p. */
const struct binlog_txn *mysql_xa_find(struct mysql_xa *p, const struct source_context *context,
                                       const struct mysql_server_info *server,
                                       const struct mysql_conn_params *conn_params,
                                       const struct binlog_txn *commit, struct error *err);
/* For a transaction that has been decided. */
void mysql_xa_forget(struct mysql_xa *p, const struct source_context *context, struct span xid);
/* For a new connection, which may lead to another log. */
void mysql_xa_forget_search(struct mysql_xa *p);
void mysql_xa_clear(struct mysql_xa *p, const struct source_context *context);
