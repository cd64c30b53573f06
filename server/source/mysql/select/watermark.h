/* watermark.h: whether a SELECT can see what the reader has read. */
#pragma once

#include "source/mysql/position.h"

enum {
    WATERMARK_XIDS = 64
};

/* What the stream has passed, beside its position. A zeroed one is a fresh stream's. */
struct passage {
    uint64_t transactions;
    uint64_t xids[WATERMARK_XIDS]; /* hashes of the latest XA transactions to commit, or 0 */
    size_t next_xid;
    uint64_t last_xa; /* the count of transactions at the latest of those, or 0 */
};

/* xid is as struct transaction has it. */
void passage_commit_xa(struct passage *p, struct span xid);
void passage_prepare_xa(struct passage *p, struct span xid);
/* The hash of the XA transaction that the latest transaction commits, or 0. */
uint64_t passage_current_xa(const struct passage *p);

/* A zeroed one is ready for use. */
struct watermark {
    struct log_place place;
    struct buf gtids; /* MySQL's; may be empty */
    uint64_t transactions;
    struct log_place committed; /* up to which all is known to be visible; may have no file */
    /* MySQL: a place at or after the mark, how many events after it have been listed, and how many
     * transactions those begin. */
    struct log_place target;
    uint64_t listed, followers;
};

void watermark_set(struct watermark *w, const struct position *at, const struct passage *p);
MUST_CHECK bool watermark_visible(struct watermark *w, struct passage *p, struct session *s,
                                  bool *visible, struct error *err);
/* Whether the server counts an XA COMMIT as done before a SELECT can see it. */
bool watermark_xa_commits_late(const struct server *server);
/* For a row of XA RECOVER: the hash that a passage has for that transaction. */
MUST_CHECK bool watermark_hash_xid(const struct span *cells, size_t count, uint64_t *hash,
                                   struct error *err);
/* For a row of MySQL's SHOW BINLOG EVENTS. */
bool watermark_begins_transaction(const struct span *cells);
