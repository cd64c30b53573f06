/* ddl_range.h: the statements in a stretch of the log that may change a table or a database. */
#pragma once

#include "source/mysql/ddl/statement.h"
#include "source/mysql/binlog/files.h"

struct journal_entry {
    uint64_t offset;    /* where its event starts */
    struct query query; /* its spans point into bytes */
    struct span sql;    /* as UTF-8 */
    struct buf bytes;
    char file[];
};

/* A zeroed journal is empty. The entries are in the log's order. */
struct journal {
    struct journal_entry **entries;
    size_t count;
};

/* Appends the statements that start in [from, to). */
MUST_CHECK bool journal_read(struct journal *j, const struct session *s,
                             const struct log_place *from, const struct log_place *to,
                             struct error *err);
typedef void journal_fn(const struct journal *j, const struct server *server, struct history *h);
/* Visits the statements in [from, to) a log file at a time, to bound the memory, newest file first.
 */
MUST_CHECK bool journal_each_file_back(struct session *s, const struct log_place *from,
                                       const struct log_place *to, journal_fn *visit,
                                       struct history *h, struct error *err);
/* Leaves j empty. */
void journal_clear(struct journal *j);

struct log_place journal_place(const struct journal_entry *e);
/* Valid as long as e and server are. */
struct statement_input journal_input(const struct journal_entry *e, const struct server *server);

/* Calls visit for each table that the statement names, and with a NULL table for a database. Also
 * applies the statement to h, unless that is NULL. */
void journal_apply(const struct journal_entry *e, const struct server *server, struct history *h,
                   void (*visit)(void *arg, struct table_name name), void *arg);
