/* uuid_key.h: whether a MariaDB column of type UUID can bound a range of rows.
 *
 * The server refuses some UUIDs as text, but takes them as 16 bytes, as from UNHEX(MD5(...)). It
 * then shows such a row with another value, which does not find the row and sorts elsewhere than
 * the row does. A read in ranges of that column passes over rows. */
#pragma once

#include "db/mysql_session.h"

/* Sets *usable unless one of the table's first 100,000 rows has such a value. */
MUST_CHECK bool mysql_uuid_key_test(struct mysql_session *s, const char *schema, const char *table,
                                    const char *column, bool *usable, struct error *err);
