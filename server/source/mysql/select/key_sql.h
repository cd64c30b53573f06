/* key_sql.h: the values of keys, back into SQL. Text and bytes are written in hex, and whatever
 * else is not of its type's form becomes NULL, which equals nothing. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* Appends a condition for the rows that lie after a key, or up to it and including it, in the order
 * of the outline's key. cells has each column's cell (cell.h) after its size. */
void literal_add_after(struct buf *sql, const struct outline *o, struct span cells);
void literal_add_up_to(struct buf *sql, const struct outline *o, struct span cells);
/* Appends a condition for the rows with the keys of a scan_request. */
void literal_add_keys(struct buf *sql, const struct outline *o, const struct style *style,
                      struct span keys);

/* scan_ops.respell */
MUST_CHECK bool literal_respell(struct outline_column *c, const struct style *style,
                                struct span given, struct buf *text, struct error *err);
