/* mysql_select.h: the checks and SQL expressions for reading the rows of a MySQL or MariaDB
 * table exactly. Snapshots and db/mysql.h share them. */
#pragma once

#include "db/key.h"
#include "db/mysql_charset.h"
#include "db/mysql_describe.h"

/* Facts about a table's columns that its definition does not give. */
struct mysql_column_check {
    bool has_unknown;     /* the server shows a column that the definition lacks */
    bool hides_unknown;   /* a column that the definition lacks may be hidden from the account */
    bool depends_on_zone; /* a virtual column is computed in the session's time zone */
};

/* Fills *check by comparing the server's columns with the definition `known`. If that is NULL,
 * the columns that the server shows count as the known ones. */
MUST_CHECK bool mysql_check_columns(struct mysql_session *s, struct table_name name,
                                    const struct table *known, struct mysql_column_check *check,
                                    struct error *err);

/* Calls mysql_describe_indexes on t, and chooses among the indexes by the rule of db/key.h. */
MUST_CHECK bool mysql_choose_key(struct mysql_session *s, struct table_name name, struct table *t,
                                 const struct db_key_needs *needs, struct db_key *key,
                                 struct error *err);

/* The statement that puts a session in the server's time zone, or back in UTC. */
const char *mysql_time_zone_sql(bool in_server_zone);
/* Appends an expression for a TIMESTAMP column in UTC, whatever the session's time zone. */
void mysql_add_utc(struct buf *sql, const char *column, unsigned decimals);
/* Appends a literal for a UTF-8 text, in the character set and collation of a column's type.
 * Unless `actual` is NULL, the column stores the text's bytes in that character set, and not in
 * its own. */
void mysql_add_text_for(struct buf *sql, const struct type *type, struct span text,
                        const struct mysql_charset *actual);
