/* information_schema.h: what information_schema says of tables, at no particular place in the log. */
#pragma once

#include "source/mysql/ddl/table.h"
#include "db/mysql_session.h"

/* A condition that leaves out the schemas whose rows the server makes up as they are read. No log,
 * snapshot or comparison has those. For the other system schemas, see filter_is_system_schema. */
#define SQL_IS_STORED_SCHEMA(column)                                                               \
    "CAST(" column " AS BINARY) NOT IN ('information_schema', 'performance_schema')"

/* Stores every database and table that the account can see. One that the server lists and does not
 * describe in full is stored as unknown. */
MUST_CHECK bool describe_all(struct session *s, struct history *h, struct error *err);
/* Whether there may have been tables that describe_all could not see when it filled h. */
bool describe_was_partial(const struct history *h, const struct server *server);
/* Whether it had grants on single columns, so that a table in h may lack some. */
bool describe_had_column_grants(const struct history *h);
/* As describe_all, for one table. *table is the caller's, or NULL if the account sees no such
 * table. */
MUST_CHECK bool describe_table(struct session *s, struct table_name name, struct table **table,
                               struct error *err);

/* Sets a session up for these functions. Each query then waits for DDL for at most lock_seconds. */
MUST_CHECK bool describe_prepare(struct session *s, unsigned lock_seconds, struct error *err);
/* For tables that are read again and again: stores those that meet a condition on TABLE_SCHEMA and
 * TABLE_NAME, but opens none to look for hash indexes, and warns of nothing. */
MUST_CHECK bool describe_tables(struct session *s, const char *condition, struct history *h,
                                struct error *err);
/* Appends such a condition for one table. */
void describe_add_condition(struct buf *sql, struct table_name name);

/* By the server's clock, in seconds since 1970. */
struct change_time {
    int64_t seconds; /* of some change to the table's definition, or 0 if none is known */
    bool exact;      /* it is that of the last change */
    int64_t now;
};

MUST_CHECK bool describe_change_time(struct session *s, struct table_name name,
                                     struct change_time *time, struct error *err);

typedef bool describe_name_fn(void *arg, struct table_name name, struct error *err);
/* Lists the tables, in order of name. */
MUST_CHECK bool describe_names(struct session *s, describe_name_fn *visit, void *arg,
                               struct error *err);

enum presence {
    PRESENCE_FOUND,
    PRESENCE_MISSING,
    PRESENCE_DENIED, /* the account may not even ask */
    PRESENCE_BUSY,   /* DDL held the name for longer than lock_wait_timeout */
};

/* Asks for a table, or for a database if name.table is NULL. It waits for DDL that is changing it.
 */
MUST_CHECK bool describe_presence(struct session *s, struct table_name name,
                                  enum presence *presence, struct error *err);

/* Whether the last query failed because the server refused it, and not because the link broke. */
bool describe_was_refused(const struct session *s);
/* Appends `schema`.`table`. */
void describe_add_name(struct buf *sql, struct table_name name);
