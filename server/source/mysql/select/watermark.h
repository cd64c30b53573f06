/* watermark.h: tells whether a SELECT can see every transaction that the reader has read from the
 * binlog. */
#pragma once

#include "source/mysql/position.h"

enum {
    MYSQL_WATERMARK_XIDS = 64
};

/* The transactions that the reader has passed. A zeroed struct is that of a new stream. */
struct mysql_recent_commits {
    uint64_t transactions;
    uint64_t xids[MYSQL_WATERMARK_XIDS]; /* hashes of the latest XA transactions to commit, or 0 */
    size_t next_xid;
    uint64_t last_xa; /* the value of transactions at the latest XA COMMIT, or 0 */
};

/* Record an XA COMMIT and an XA PREPARE. xid has the form of binlog_txn.xid. */
void mysql_recent_commits_commit_xa(struct mysql_recent_commits *recent, struct span xid);
void mysql_recent_commits_prepare_xa(struct mysql_recent_commits *recent, struct span xid);
/* Returns the hash of the XID that the latest transaction commits, or 0 if it is no XA COMMIT. */
uint64_t mysql_recent_commits_current_xa(const struct mysql_recent_commits *recent);

/* The low watermark of a chunk. A zeroed struct is ready for use. */
struct mysql_watermark {
    struct binlog_pos pos;
    struct buf gtids; /* MySQL's executed set at pos; may be empty */
    uint64_t transactions;
    struct binlog_pos committed; /* all before it is known to be visible; may have no file */
    /* For MySQL without GTIDs: a position at or after pos, how many events after that position have
     * been listed, and how many transactions those events begin. */
    struct binlog_pos listed_from;
    uint64_t events_listed, later_transactions;
};

/* Sets w to the reader's position, at. */
void mysql_watermark_set(struct mysql_watermark *w, const struct mysql_position *at,
                         const struct mysql_recent_commits *recent);
/* Sets *visible to whether a SELECT on s would see every transaction up to w. Does not wait for
 * that. */
MUST_CHECK bool mysql_watermark_visible(struct mysql_watermark *w,
                                        struct mysql_recent_commits *recent,
                                        struct mysql_session *s, bool *visible, struct error *err);
/* Whether the server counts an XA COMMIT as done before a SELECT can see it. */
bool mysql_watermark_xa_commits_late(const struct mysql_server_info *server);
/* Sets *hash from a row of XA RECOVER, in the form of mysql_recent_commits.xids. */
MUST_CHECK bool mysql_watermark_hash_xid(const struct span *cells, size_t count, uint64_t *hash,
                                         struct error *err);
/* Whether a row of MySQL's SHOW BINLOG EVENTS is the first event of a transaction. */
bool mysql_watermark_begins_transaction(const struct span *cells);
