/* ddl_range.h: the statements in a range of the binlog that may change a table or a database. */
#pragma once

#include "source/mysql/binlog/files.h"
#include "source/mysql/ddl/statement.h"

struct mysql_ddl_range_entry {
    uint64_t offset;           /* where its event starts */
    struct binlog_query query; /* its spans point into bytes */
    struct span sql;           /* as UTF-8 */
    struct buf bytes;
    char file[];
};

/* A zeroed range is empty. The entries are in the binlog's order. */
struct mysql_ddl_range {
    struct mysql_ddl_range_entry **entries;
    size_t count;
};

/* Appends the statements that start in [from, to). */
MUST_CHECK bool mysql_ddl_range_read(struct mysql_ddl_range *range, const struct mysql_session *s,
                                     const struct binlog_pos *from, const struct binlog_pos *to,
                                     struct error *err);
typedef void mysql_ddl_range_fn(const struct mysql_ddl_range *range,
                                const struct mysql_server_info *server, struct history *h);
/* Calls visit with the statements in [from, to), newest file first. Each call gets those of one
 * binlog file, to bound the memory. */
MUST_CHECK bool mysql_ddl_range_each_file_back(struct mysql_session *s,
                                               const struct binlog_pos *from,
                                               const struct binlog_pos *to,
                                               mysql_ddl_range_fn *visit, struct history *h,
                                               struct error *err);
/* Frees the entries, and leaves range empty. */
void mysql_ddl_range_clear(struct mysql_ddl_range *range);

struct binlog_pos mysql_ddl_range_pos(const struct mysql_ddl_range_entry *e);
/* The result is valid as long as e and server are. */
struct mysql_statement_input mysql_ddl_range_input(const struct mysql_ddl_range_entry *e,
                                                   const struct mysql_server_info *server);

/* Calls visit for each table that the statement names, and with a NULL name.table for a database.
 * Also applies the statement to h, unless h is NULL. */
void mysql_ddl_range_apply(const struct mysql_ddl_range_entry *e,
                           const struct mysql_server_info *server, struct history *h,
                           void (*visit)(void *arg, struct table_name name), void *arg);
