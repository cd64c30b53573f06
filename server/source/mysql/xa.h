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
struct prepared {
    struct map by_xid;
    TAILQ_HEAD(kept_queue, kept) by_age; /* valid while by_xid is not empty */
    struct log_place searched;           /* the log has been searched from here on, if at all */
    struct map decided; /* since then, and prepared before; the values mean nothing */
};

/* Takes over what t holds, and leaves t empty. */
void prepared_keep(struct prepared *p, const struct source_context *context, struct transaction *t,
                   uint32_t time);
/* The transaction that an XA COMMIT decides. It stays in p. */
const struct transaction *prepared_find(struct prepared *p, const struct source_context *context,
                                        const struct server *server, const struct route *route,
                                        const struct transaction *commit, struct error *err);
/* For a transaction that has been decided. */
void prepared_forget(struct prepared *p, const struct source_context *context, struct span xid);
/* For a new connection, which may lead to another log. */
void prepared_forget_search(struct prepared *p);
void prepared_clear(struct prepared *p, const struct source_context *context);
