/* server_generated.h: tells a CREATE TABLE that the server wrote from one that a client sent. */
#pragma once

#include "source/mysql/binlog/query.h"

enum wording {
    WORDING_CLIENT,
    WORDING_EITHER,
    WORDING_SERVER,
};

/* For CREATE TABLE ... SELECT, and for a copy of a temporary table, the server logs a definition
 * of its own. That is UTF-8 and has backslash escapes, whatever the event says of the session. */
enum wording wording_of(struct span sql);
/* Whether the server's definition may have left out the table's default character set. */
bool wording_hides_charset(const struct query *query);
