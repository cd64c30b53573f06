/* watermark.h: whether a SELECT can see what the reader has read. */
#pragma once

#include "source/mysql/position.h"

enum {
    MYSQL_WATERMARK_XIDS = 64
};

/* What the stream has passed, beside its position. A zeroed one is a fresh stream's. */
struct mysql_recent_commits {
    uint64_t transactions;
    uint64_t xids[MYSQL_WATERMARK_XIDS]; /* hashes of the latest XA transactions to commit, or 0 */
    size_t next_xid;
    uint64_t last_xa; /* the count of transactions at the latest of those, or 0 */
};

/* xid is as struct binlog_txn has it. */
void mysql_recent_commits_commit_xa(struct mysql_recent_commits *p, struct span xid);
void mysql_recent_commits_prepare_xa(struct mysql_recent_commits *p, struct span xid);
/* The hash of the XA transaction that the latest transaction commits, or 0. */
uint64_t mysql_recent_commits_current_xa(const struct mysql_recent_commits *p);

/* A zeroed one is ready for use. */
struct mysql_watermark {
    struct binlog_pos pos;
    struct buf gtids; /* MySQL's; may be empty */
    uint64_t transactions;
    struct binlog_pos committed; /* up to which all is known to be visible; may have no file */
    /* MySQL: a position at or after the watermark, how many events after it have been listed, and
     * how many transactions those begin. */
    struct binlog_pos target;
    uint64_t listed, followers;
};

void mysql_watermark_set(struct mysql_watermark *w, const struct mysql_position *at,
                         const struct mysql_recent_commits *p);
MUST_CHECK bool mysql_watermark_visible(struct mysql_watermark *w, struct mysql_recent_commits *p,
                                        struct mysql_session *s, bool *visible, struct error *err);
/* Whether the server counts an XA COMMIT as done before a SELECT can see it. */
bool mysql_watermark_xa_commits_late(const struct mysql_server_info *server);
/* For a row of XA RECOVER: the hash that struct mysql_recent_commits has for that transaction. */
MUST_CHECK bool mysql_watermark_hash_xid(const struct span *cells, size_t count, uint64_t *hash,
                                         struct error *err);
/* For a row of MySQL's SHOW BINLOG EVENTS. */
bool mysql_watermark_begins_transaction(const struct span *cells);
