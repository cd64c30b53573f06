/* select_value.h: converts what SELECT gives for a column to the value that the binlog would give.
 *
 * The session does not convert results to any character set, and gives a TIMESTAMP in UTC. A cell
 * is one value of a result: the server's text, or a string's own bytes. A zero byte follows it. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* Appends the expression whose text loses nothing of the column's value. */
void mysql_select_value_add_sql(struct buf *sql, const struct mysql_select_column *c);
/* Sets out from cell, which is not SQL's NULL. out->text points into cell or c->scratch. JSON stays
 * as the server prints it; see select_json.h. */
MUST_CHECK bool mysql_select_value_decode(struct mysql_select_column *c, struct span cell,
                                          const struct mysql_value_format *format,
                                          struct entry_value *out, struct error *err);

/* Parses the text of a TIMESTAMP as seconds since 1970. Returns false for the zero date, or if text
 * is no date and time. */
MUST_CHECK bool mysql_select_value_parse_time(struct span text, int64_t *seconds);
/* Appends the text of the TIMESTAMP that is `seconds` after 1970, with the fraction that text
 * has. */
void mysql_select_value_add_time(struct buf *out, struct span text, int64_t seconds);
