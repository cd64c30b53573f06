/* parent_rows.h: finds the logged rows that can set off a foreign key's action on a wanted table:
 * those of a parent, wanted or not, in which a referenced value is deleted or replaced.
 * Any row of a MERGE table counts too. */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/missing/effects.h"

struct mysql_parent_rows;
struct mysql_parent_rows *mysql_parent_rows_new(void);
void mysql_parent_rows_free(struct mysql_parent_rows *p);

/* Call it whenever the effects have been cleared. */
void mysql_parent_rows_begin(struct mysql_parent_rows *p);
/* Takes a transaction's TABLE_MAP and rows events in their order, and adds to e. */
MUST_CHECK bool mysql_parent_rows_take(struct mysql_parent_rows *p,
                                       const struct binlog_event *event, struct mysql_effects *e,
                                       struct error *err);
