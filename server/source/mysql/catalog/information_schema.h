/* information_schema.h: reads table definitions from the source's catalog. They belong to no
 * particular position in the binlog; load.h ties them to one. */
#pragma once

#include "db/mysql_describe.h"
#include "source/mysql/ddl/table.h"

/* Stores in h every database and table that the account can see. A table that the server lists and
 * does not describe in full is stored as unknown. */
MUST_CHECK bool mysql_describe_all(struct mysql_session *s, struct history *h, struct error *err);
/* Whether there may have been tables that mysql_describe_all could not see when it filled h. */
bool mysql_describe_was_partial(const struct history *h, const struct mysql_server_info *server);
/* Whether the account then had grants on single columns, so that a table in h may lack some. */
bool mysql_describe_had_column_grants(const struct history *h);
/* As mysql_describe_all, for one table. The caller frees *table, which is NULL if the account sees
 * no such table. */
MUST_CHECK bool mysql_describe_table(struct mysql_session *s, struct table_name name,
                                     struct mysql_table **table, struct error *err);

/* Sets a session up for this header's functions. Each query then waits for DDL for at most
 * lock_seconds. */
MUST_CHECK bool mysql_describe_prepare(struct mysql_session *s, unsigned lock_seconds,
                                       struct error *err);
/* Stores in h the tables that meet an SQL condition on TABLE_SCHEMA and TABLE_NAME. It is meant for
 * repeated use, so it opens no table to look for hash indexes, and logs no warning. */
MUST_CHECK bool mysql_describe_tables(struct mysql_session *s, const char *condition,
                                      struct history *h, struct error *err);

/* When a table's definition was changed, by the server's clock, in seconds since 1970. */
struct mysql_change_time {
    int64_t seconds; /* of some change to the table's definition, or 0 if none is known */
    bool exact;      /* seconds is the time of the last change */
    int64_t now;
};

MUST_CHECK bool mysql_describe_change_time(struct mysql_session *s, struct table_name name,
                                           struct mysql_change_time *time, struct error *err);

typedef bool mysql_describe_name_fn(void *arg, struct table_name name, struct error *err);
/* Calls visit for each table, in order of name. */
MUST_CHECK bool mysql_describe_names(struct mysql_session *s, mysql_describe_name_fn *visit,
                                     void *arg, struct error *err);
