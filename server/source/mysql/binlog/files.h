/* files.h: places in a server's binary log, and what SQL tells of its files. */
#pragma once

#include "db/mysql_session.h"

struct log_place {
    char file[256];
    uint64_t offset;
};

/* Negative, zero or positive, as a lies before, at or after b. */
int log_place_compare(const struct log_place *a, const struct log_place *b);

/* Gives row the file, the offset, binlog-do-db and binlog-ignore-db, if the log is on. */
MUST_CHECK bool logs_status(struct session *s, session_row_fn *row, void *arg, struct error *err);
/* The end of the log. It lies between two transactions, the last of which a SELECT may not see yet.
 */
MUST_CHECK bool logs_end(struct session *s, struct log_place *end, struct error *err);
/* The end of each file, oldest first, without files that the server lists but cannot find. The
 * caller frees the result. */
struct log_place *logs_list(struct session *s, size_t *count, struct error *err);
/* The start of the oldest file. *follows_removed says that older ones were removed without a purge.
 */
MUST_CHECK bool logs_oldest(struct session *s, struct log_place *start, bool *follows_removed,
                            struct error *err);
/* Whether file is the first that its server wrote, so that nothing can have been purged before it.
 */
bool logs_is_first(const char *file);
/* Gives err the remedy for files that are missing before the one with that number, in the series of
 * file. Returns false. */
bool logs_hint_at_missing(struct session *s, const char *file, uint64_t number, struct error *err);
/* Fails if the name does not fit. */
MUST_CHECK bool log_place_set(struct log_place *place, struct span file, uint64_t offset);
/* Whether file is an older one of the same series as later. */
bool logs_precedes(const char *file, const char *later);
/* 12 for bin.000012. */
uint64_t logs_file_number(const char *file);
