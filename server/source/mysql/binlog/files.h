/* files.h: positions in a server's binlog, and the SQL statements that list its files. */
#pragma once

#include "db/mysql_session.h"

struct binlog_pos {
    char file[256];
    uint64_t offset;
};

/* Negative, zero or positive, as a lies before, at or after b. */
int binlog_pos_compare(const struct binlog_pos *a, const struct binlog_pos *b);

/* Runs SHOW MASTER STATUS. If the binlog is on, row gets the file, the offset, binlog-do-db and
 * binlog-ignore-db. */
MUST_CHECK bool binlog_status(struct mysql_session *s, mysql_session_row_fn *row, void *arg,
                              struct error *err);
/* The end of the binlog. It lies between two transactions, the last of which a SELECT may not see
 * yet. */
MUST_CHECK bool binlog_end(struct mysql_session *s, struct binlog_pos *end, struct error *err);
/* The end of each file, oldest first, without files that the server lists but cannot find. The
 * caller frees the result. */
struct binlog_pos *binlog_list_files(struct mysql_session *s, size_t *count, struct error *err);
/* The start of the oldest file. *follows_removed says that older ones were removed without a purge.
 */
MUST_CHECK bool binlog_oldest_file(struct mysql_session *s, struct binlog_pos *start,
                                   bool *follows_removed, struct error *err);
/* Whether file is the first that its server wrote, so that nothing can have been purged before it.
 */
bool binlog_file_is_first(const char *file);
/* Gives err the remedy for files that are missing before the one with that number, in the series of
 * file. Returns false. */
bool binlog_hint_missing_files(struct mysql_session *s, const char *file, uint64_t number,
                               struct error *err);
/* Returns false if file is empty, too long, or has a zero byte. */
MUST_CHECK bool binlog_pos_set(struct binlog_pos *pos, struct span file, uint64_t offset);
/* Whether file is an older one of the same series as later. */
bool binlog_file_precedes(const char *file, const char *later);
/* 12 for bin.000012. */
uint64_t binlog_file_number(const char *file);
