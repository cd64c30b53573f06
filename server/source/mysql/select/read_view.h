/* read_view.h: a consistent read, and where in the log the moment that it shows lies. */
#pragma once

#include "base/map.h"
#include "schema/filter.h"
#include "source/table_reader.h"
#include "source/mysql/binlog/files.h"

/* A zeroed one is ready for use. A place without a file is not known. */
struct read_view {
    struct log_place seen_until;  /* it shows every transaction before this */
    struct log_place unseen_from; /* and none from here on */
    /* See watermark_xa_commits_late. It then shows an XA COMMIT for certain only before
     * xa_seen_until, and if the transaction was no longer prepared. */
    bool late_xa;
    struct log_place xa_seen_until;
    struct map prepared; /* by hash; the values mean nothing */
};

/* Starts a transaction for reading the table, and takes no lock. With met_xa it also asks about XA
 * transactions. */
MUST_CHECK bool read_view_open(struct read_view *v, struct session *s, struct table_name name,
                               bool met_xa, struct error *err);
void read_view_clear(struct read_view *v);
/* For the transaction that starts at place. xa is from passage_current_xa. */
enum scan_visibility read_view_shows(const struct read_view *v, const struct log_place *place,
                                     uint64_t xa);
