/* server_generated.h: distinguishes a CREATE TABLE that the server wrote from a client's. */
#pragma once

#include "source/mysql/binlog/query.h"

enum mysql_create_author {
    MYSQL_AUTHOR_CLIENT,
    MYSQL_AUTHOR_EITHER,
    MYSQL_AUTHOR_SERVER,
};

/* For CREATE TABLE ... SELECT, and for a copy of a temporary table, the server logs a definition
 * of its own. That is UTF-8 and has backslash escapes, whatever the event says of the session. */
enum mysql_create_author mysql_create_author_of(struct span sql);
/* Whether the server's definition may have left out the table's default character set. */
bool mysql_create_hides_charset(const struct binlog_query *query);
