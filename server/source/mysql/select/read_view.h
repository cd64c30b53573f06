/* read_view.h: starts a consistent read, and tells which transactions of the binlog that read
 * shows. */
#pragma once

#include "base/map.h"
#include "source/mysql/binlog/files.h"
#include "source/table_reader.h"

/* A zeroed struct is ready for use. A position without a file is not known. */
struct mysql_read_view {
    struct binlog_pos seen_until;  /* the read shows every transaction before this */
    struct binlog_pos unseen_from; /* and none from here on */
    /* See mysql_watermark_xa_commits_late. If it is set, the read is certain to show an XA COMMIT
     * only before xa_seen_until, and only if its XID is not in prepared. */
    bool late_xa;
    struct binlog_pos xa_seen_until;
    struct map prepared; /* the set of the hashes of the XIDs that XA RECOVER listed */
};

/* Starts a transaction on s for reading the table, without a lock. Set seen_xa if the stream has
 * had an XA COMMIT: the prepared XA transactions are then listed too. */
MUST_CHECK bool mysql_read_view_open(struct mysql_read_view *v, struct mysql_session *s,
                                     struct table_name name, bool seen_xa, struct error *err);
void mysql_read_view_clear(struct mysql_read_view *v);
/* Returns whether the read shows the transaction that starts at pos. xa is from
 * mysql_recent_commits_current_xa. */
enum read_visibility mysql_read_view_shows(const struct mysql_read_view *v,
                                           const struct binlog_pos *pos, uint64_t xa);
