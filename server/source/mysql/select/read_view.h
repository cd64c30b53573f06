/* read_view.h: a consistent read, and where in the binlog the point in time that it shows lies. */
#pragma once

#include "base/map.h"
#include "schema/filter.h"
#include "source/mysql/binlog/files.h"
#include "source/table_reader.h"

/* A zeroed one is ready for use. A position without a file is not known. */
struct mysql_read_view {
    struct binlog_pos seen_until;  /* it shows every transaction before this */
    struct binlog_pos unseen_from; /* and none from here on */
    /* See mysql_watermark_xa_commits_late. It then shows an XA COMMIT for certain only before
     * xa_seen_until, and if the transaction was no longer prepared. */
    bool late_xa;
    struct binlog_pos xa_seen_until;
    struct map prepared; /* by hash; the values mean nothing */
};

/* Starts a transaction for reading the table, and takes no lock. With met_xa it also asks about XA
 * transactions. */
MUST_CHECK bool mysql_read_view_open(struct mysql_read_view *v, struct mysql_session *s,
                                     struct table_name name, bool met_xa, struct error *err);
void mysql_read_view_clear(struct mysql_read_view *v);
/* For the transaction that starts at pos. xa is from mysql_recent_commits_current_xa. */
enum read_visibility mysql_read_view_shows(const struct mysql_read_view *v,
                                           const struct binlog_pos *pos, uint64_t xa);
