/* column_filter_ddl.h: applies DDL to the field filters' records, so that a hidden column stays
 * hidden.
 *
 * A source reports each statement as it is written, in the order in which they were logged. With
 * `backward` it reports them from the newest to the oldest, and the parts of each from the last to
 * the first. Going backward loses nothing that going forward has found. So after going forward to
 * the newest statement and back, a column is known by the names that it had and by those that it
 * will have. */
#pragma once

#include "schema/column_filter.h"

struct column_filter_ddl {
    struct history *history;
    bool backward;
    bool conditional; /* IF EXISTS or IF NOT EXISTS: the statement may have done nothing */
    /* If set, a call is appended here for column_filter_ddl_repeat, and has no other effect. */
    struct buf *calls;
};

/* A column is added if from is NULL, dropped if to is NULL, and else renamed. */
struct column_filter_change {
    const char *from, *to;
};

/* The changes happen at once, so two columns may swap names. */
void column_filter_ddl_alter(struct column_filter_ddl ddl, struct table_name table,
                             const struct column_filter_change *changes, size_t count);
void column_filter_ddl_create(struct column_filter_ddl ddl,
                              const struct column_filter_table *table);
/* The table `to` is made with the columns of `from`. */
void column_filter_ddl_create_like(struct column_filter_ddl ddl, struct table_name from,
                                   struct table_name to);
/* Rows go from one table that exists to another with the same columns. */
void column_filter_ddl_move_rows(struct column_filter_ddl ddl, struct table_name from,
                                 struct table_name to);
/* transient says that the same statement renames `to` again. */
void column_filter_ddl_rename(struct column_filter_ddl ddl, struct table_name from,
                              struct table_name to, bool transient);
/* With a NULL name.table, all tables of the schema are dropped. */
void column_filter_ddl_drop(struct column_filter_ddl ddl, struct table_name name);

/* Makes the calls that were appended to column_filter_ddl.calls going forward: in their order, or
 * with `backward` from the last to the first. Returns false if it has left out a malformed one.
 * The format is stored in the change log. X? is from name_list_add_optional:
 *
 *     size (4) | function (1) | conditional (1) | transient (1) | schema? | table? |
 *                second schema? | second table? | { from? | to? }...
 *
 * A column of a new table is a change that has only `to`. */
bool column_filter_ddl_repeat(struct history *h, struct span calls, bool backward);
