/* locate.h: finds positions in a server's log. Each call replaces the contents of out.
 * A place that the log no longer has stops the instance with the code position-purged. */
#pragma once

#include "source/mysql/position.h"

MUST_CHECK bool mysql_locate_end(struct mysql_session *s, struct mysql_position *out,
                                 struct error *err);
/* The start of the transaction that holds the place, or the place itself if none does. */
MUST_CHECK bool mysql_locate_pos(struct mysql_session *s, const struct binlog_pos *pos,
                                 struct mysql_position *out, struct error *err);
/* The start of the first transaction that the log shows to have ended in or after that second. If
 * file is not NULL, the search begins there. */
MUST_CHECK bool mysql_locate_time(struct mysql_session *s, const char *file, int64_t time_ms,
                                  struct mysql_position *out, struct error *err);
/* The start of the first transaction that the set lacks. */
MUST_CHECK bool mysql_locate_gtids(struct mysql_session *s, const char *set,
                                   struct mysql_position *out, struct error *err);

/* What the log has at a place. */
struct binlog_pos_contents {
    struct binlog_header event; /* of a transaction; its size is 0 if none starts at the place */
    bool between;               /* no transaction has events on both sides of the place */
    uint32_t time_before;       /* if so, the time of the last one before it in its file, or 0 */
};

/* For a cursor of canal's: as mysql_locate_pos, but an event that ends its transaction counts as
 * done.
 */
MUST_CHECK bool mysql_locate_event(struct mysql_session *s, const struct binlog_pos *pos,
                                   struct mysql_position *out, struct binlog_pos_contents *contents,
                                   struct error *err);

/* If no rows precede the position in its file, sets at->last_rows from the files before it, back
 * to one that is missing or damaged. */
MUST_CHECK bool mysql_locate_last_rows(struct mysql_session *s, struct mysql_position *at,
                                       struct error *err);

/* The GTIDs that precede the oldest file. The caller frees the result. */
struct mysql_gtids *mysql_locate_purged(struct mysql_session *s, struct error *err);
/* On MariaDB, those that precede a place between two transactions; else an empty set. */
struct mysql_gtids *mysql_locate_gtids_before(struct mysql_session *s, const struct binlog_pos *pos,
                                              struct error *err);
/* When the file was begun. */
MUST_CHECK bool mysql_locate_created(struct mysql_session *s, const char *file, uint32_t *created,
                                     struct error *err);
/* Whether the server has executed all of set. If not, the error is transient. */
MUST_CHECK bool mysql_locate_executed(struct mysql_session *s, const struct mysql_gtids *set,
                                      struct error *err);
/* Whether the server's log still has every transaction that set lacks. */
MUST_CHECK bool mysql_locate_unpurged(struct mysql_session *s, struct mysql_gtids *set,
                                      struct error *err);
/* Whether the server's log has the place. */
MUST_CHECK bool mysql_locate_listed(struct mysql_session *s, const struct binlog_pos *pos,
                                    struct error *err);

static inline bool mysql_locate_found_gap(const struct error *err)
{
    return error_has_code(err, "position-purged");
}
