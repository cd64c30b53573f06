/* parent_rows.h: finds the logged rows that can set off a foreign key's action on a table that the
 * filter includes. They are the rows of a parent, included or not, in which a referenced value is
 * deleted or replaced. Any row of a MERGE table counts too. */
#pragma once

#include "source/mysql/binlog/event.h"
#include "source/mysql/missing/effects.h"

struct mysql_parent_rows;
struct mysql_parent_rows *mysql_parent_rows_new(void);
void mysql_parent_rows_free(struct mysql_parent_rows *p);

/* Begins a pass over a transaction. Call it whenever the effects have been cleared. */
void mysql_parent_rows_begin(struct mysql_parent_rows *p);
/* Adds an event's effects to e. Call it for a transaction's TABLE_MAP and rows events, in order. */
MUST_CHECK bool mysql_parent_rows_on_event(struct mysql_parent_rows *p,
                                           const struct binlog_event *event,
                                           struct mysql_effects *e, struct error *err);
