/* narrow.h: copies the parts of an entry that is in wire form, less some columns or tables. The
 * result is what entry.h would have written without them. Each function appends to `to`, and
 * returns false if its input is broken. */
#pragma once

#include "protocol/entry.h"

typedef bool narrow_column_fn(void *arg, struct span name);

/* Copies the rows of e, from view_entry, with the columns for which keeps is true. */
MUST_CHECK bool narrow_rows(struct buf *to, const struct entry *e, narrow_column_fn *keeps,
                            void *arg);
/* The same for a routing field from entry_add_absent. */
MUST_CHECK bool narrow_absent(struct buf *to, struct span routing, narrow_column_fn *keeps,
                              void *arg);
/* Copies a routing field from entry_add_emptied, with the tables for which keeps is true. */
MUST_CHECK bool narrow_emptied(struct buf *to, struct span routing,
                               bool (*keeps)(void *arg, struct span schema, struct span table),
                               void *arg);
