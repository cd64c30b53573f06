/* mysql_describe.h: what a MySQL or MariaDB server says of its tables now. */
#pragma once

#include "db/mysql_session.h"
#include "schema/filter.h"

/* A condition that leaves out the schemas whose rows the server makes up as they are read. No log,
 * snapshot or comparison has those. For the other system schemas, see filter_is_system_schema. */
#define MYSQL_IS_STORED_SCHEMA(column)                                                             \
    "CAST(" column " AS BINARY) NOT IN ('information_schema', 'performance_schema')"

enum mysql_presence {
    MYSQL_PRESENCE_FOUND,
    MYSQL_PRESENCE_MISSING,
    MYSQL_PRESENCE_DENIED, /* the account may not even ask */
    MYSQL_PRESENCE_BUSY,   /* DDL held the name for longer than lock_wait_timeout */
};

/* Asks for a table, or for a database if name.table is NULL. It waits for DDL that is changing it.
 */
MUST_CHECK bool mysql_describe_presence(struct mysql_session *s, struct table_name name,
                                        enum mysql_presence *presence, struct error *err);

/* Whether the last query failed because the server refused it, and not because the connection
 * broke. */
bool mysql_describe_was_refused(const struct mysql_session *s);
/* Appends `schema`.`table`. */
void mysql_describe_add_name(struct buf *sql, struct table_name name);
/* Appends a condition on TABLE_SCHEMA and TABLE_NAME that one table meets. */
void mysql_describe_add_condition(struct buf *sql, struct table_name name);
