/* server_columns.h: what the server says of a table's columns that the schema history does not. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/ddl/table.h"

struct mysql_server_columns {
    bool has_unknown;     /* it shows the account a column that the table lacks */
    bool hides_unknown;   /* it may have one that the account cannot see, and the table lacks */
    bool depends_on_zone; /* a virtual column is computed in the session's time zone */
};

/* Without a table, the columns that the server shows are the known ones. */
MUST_CHECK bool mysql_server_columns_read(struct mysql_server_columns *out, struct mysql_session *s,
                                          struct table_name name, const struct mysql_table *table,
                                          struct error *err);
/* Appends an expression for a TIMESTAMP column in UTC, whatever the session's time zone. */
void mysql_server_columns_add_utc(struct buf *sql, const char *column, unsigned decimals);
