/* mysql_describe.h: queries for the current table definitions of a MySQL or MariaDB server. */
#pragma once

#include "db/mysql_session.h"
#include "schema/filter.h"
#include "schema/table.h"

/* A condition that leaves out the schemas whose rows the server computes as they are read. No
 * binlog, snapshot or comparison has those. For the other system schemas, see
 * filter_is_system_schema. */
#define MYSQL_IS_STORED_SCHEMA(column)                                                             \
    "CAST(" column " AS BINARY) NOT IN ('information_schema', 'performance_schema')"

typedef bool mysql_visit_table(void *arg, struct table_name name, uint64_t estimate,
                               struct error *err);
/* Visits the tables that the account can see. Views are not tables. The estimate of a table's rows
 * is 0 unless with_estimates is set, which makes the server open each table. */
MUST_CHECK bool mysql_list_tables(struct mysql_session *s, bool with_estimates,
                                  mysql_visit_table *visit, void *arg, struct error *err);
/* Sets *hidden if mysql_list_tables would leave the table out although it exists, or with
 * name.table NULL some table of the schema. */
MUST_CHECK bool mysql_hides_table(struct mysql_session *s, struct table_name name, bool *hidden,
                                  struct error *err);

/* Adds the table's columns to t, each with its type, collation and nullability. */
MUST_CHECK bool mysql_describe_columns(struct mysql_session *s, struct table_name name,
                                       struct table *t, struct error *err);
/* Replaces the indexes of t by the server's, and corrects the nullability of their columns. The
 * primary key comes first, or else the index that the binlog uses in its place. */
MUST_CHECK bool mysql_describe_indexes(struct mysql_session *s, struct table_name name,
                                       struct table *t, struct error *err);
/* *rows is 0 if the server has no estimate. */
MUST_CHECK bool mysql_describe_estimate(struct mysql_session *s, struct table_name name,
                                        uint64_t *rows, struct error *err);

enum mysql_presence {
    MYSQL_PRESENCE_FOUND,
    MYSQL_PRESENCE_MISSING,
    MYSQL_PRESENCE_DENIED, /* the account may not even ask */
    MYSQL_PRESENCE_BUSY,   /* DDL locked the name for longer than lock_wait_timeout */
};

/* Sets *presence for a table, or for a database if name.table is NULL. Waits for any DDL that is
 * changing it. Fails only if the connection does. */
MUST_CHECK bool mysql_describe_presence(struct mysql_session *s, struct table_name name,
                                        enum mysql_presence *presence, struct error *err);

/* Whether the last query failed because the server refused it, and not because the connection
 * broke. */
bool mysql_describe_was_refused(const struct mysql_session *s);
/* Appends `schema`.`table`. */
void mysql_describe_add_name(struct buf *sql, struct table_name name);
/* Appends a condition on TABLE_SCHEMA and TABLE_NAME that one table meets. */
void mysql_describe_add_condition(struct buf *sql, struct table_name name);
