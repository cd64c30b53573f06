/* locate.h: finds positions in a server's binlog. Each call replaces the contents of out. A
 * position that has been purged is the fatal error position-purged. */
#pragma once

#include "source/mysql/position.h"

MUST_CHECK bool mysql_locate_end(struct mysql_session *s, struct mysql_position *out,
                                 struct error *err);
/* The start of the transaction that contains pos, or pos itself if none does. */
MUST_CHECK bool mysql_locate_pos(struct mysql_session *s, const struct binlog_pos *pos,
                                 struct mysql_position *out, struct error *err);
/* The start of the first transaction that the binlog shows to have ended in or after that second.
 * If file is not NULL, the search begins there. */
MUST_CHECK bool mysql_locate_time(struct mysql_session *s, const char *file, int64_t time_ms,
                                  struct mysql_position *out, struct error *err);
/* The start of the first transaction that the set lacks. */
MUST_CHECK bool mysql_locate_gtids(struct mysql_session *s, const char *set,
                                   struct mysql_position *out, struct error *err);

/* What the binlog has at a file and offset. */
struct binlog_pos_contents {
    struct binlog_header event; /* of a transaction; its size is 0 if no event starts there */
    bool between;               /* no transaction has events on both sides of the offset */
    uint32_t time_before;       /* if so, the time of the file's last transaction before it, or 0 */
};

/* For a cursor of canal's: as mysql_locate_pos(), but if the event at pos ends its transaction,
 * that transaction counts as done. */
MUST_CHECK bool mysql_locate_event(struct mysql_session *s, const struct binlog_pos *pos,
                                   struct mysql_position *out, struct binlog_pos_contents *contents,
                                   struct error *err);

/* If no rows precede `at` in its file, sets at->last_rows from the files before, back to one that
 * is missing or damaged. */
MUST_CHECK bool mysql_locate_last_rows(struct mysql_session *s, struct mysql_position *at,
                                       struct error *err);

/* The GTIDs that precede the oldest file. The caller frees the result. */
struct mysql_gtids *mysql_locate_purged(struct mysql_session *s, struct error *err);
/* For MariaDB only: the GTIDs before pos if that lies between two transactions, else an empty set.
 * The caller frees the result. */
struct mysql_gtids *mysql_locate_gtids_before(struct mysql_session *s, const struct binlog_pos *pos,
                                              struct error *err);
/* Sets *created to when the file was created. */
MUST_CHECK bool mysql_locate_created(struct mysql_session *s, const char *file, uint32_t *created,
                                     struct error *err);
/* Fails, with a transient error, unless the server has executed all of set. */
MUST_CHECK bool mysql_locate_executed(struct mysql_session *s, const struct mysql_gtids *set,
                                      struct error *err);
/* Fails unless the server's binlog still has every transaction that set lacks. */
MUST_CHECK bool mysql_locate_unpurged(struct mysql_session *s, struct mysql_gtids *set,
                                      struct error *err);
/* Fails unless the server's list of files covers pos. */
MUST_CHECK bool mysql_locate_listed(struct mysql_session *s, const struct binlog_pos *pos,
                                    struct error *err);

/* Whether err says that a position has been purged. */
static inline bool mysql_locate_found_gap(const struct error *err)
{
    return error_has_code(err, "position-purged");
}
