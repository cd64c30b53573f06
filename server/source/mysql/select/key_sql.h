/* key_sql.h: the values of keys, back into SQL. Text and bytes are written in hex, and whatever
 * else is not of its type's form becomes NULL, which equals nothing. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* Appends a condition for the rows that lie after a key, or up to it and including it, in the order
 * of the outline's key. cells has each column's cell (cell.h) after its size. */
void mysql_key_sql_add_after(struct buf *sql, const struct mysql_select_plan *o, struct span cells);
void mysql_key_sql_add_up_to(struct buf *sql, const struct mysql_select_plan *o, struct span cells);
/* Appends a condition for the rows with the keys of a scan_request. */
void mysql_key_sql_add_keys(struct buf *sql, const struct mysql_select_plan *o,
                            const struct mysql_value_format *format, struct span keys);

/* scan_ops.respell */
MUST_CHECK bool mysql_key_parse(struct mysql_select_column *c,
                                const struct mysql_value_format *format, struct span given,
                                struct buf *text, struct error *err);
