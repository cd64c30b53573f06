/* select_value.h: what SELECT gives for a column, to the value that the binlog would give.
 *
 * The session's results are not converted to any character set, and a TIMESTAMP comes in UTC. A
 * cell is the server's text, or a string's own bytes, and is followed by a zero byte. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* Appends the expression whose text loses nothing of the column's value. */
void mysql_select_value_add_sql(struct buf *sql, const struct mysql_select_column *c);
/* For any cell but a NULL. The text is borrowed from the cell or from c. JSON stays as printed. */
MUST_CHECK bool mysql_select_value_decode(struct mysql_select_column *c, struct span cell,
                                          const struct mysql_value_format *format,
                                          struct entry_value *out, struct error *err);

/* Reads a TIMESTAMP as seconds since 1970. Fails on the zero date. */
MUST_CHECK bool mysql_select_value_read_time(struct span text, int64_t *seconds);
/* Appends the TIMESTAMP that is that many seconds after 1970, with the fraction that text has. */
void mysql_select_value_add_time(struct buf *out, struct span text, int64_t seconds);
