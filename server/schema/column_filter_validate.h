/* column_filter_validate.h: finds the names in a field filter that are misspelt, or out of date in
 * a way that no DDL has shown. Each would let a column through that was meant to be hidden, so the
 * errors are fatal. canald-columns(7) has the rule. */
#pragma once

#include "base/map.h"
#include "schema/column_filter.h"

typedef void column_filter_visit_fn(void *arg, const struct column_filter_table *table);

/* All tables of a source, whether or not the filter includes them. */
struct column_filter_catalog {
    void (*each)(const void *source, column_filter_visit_fn *visit, void *arg);
    const void *source;
};

/* Records which of the listed tables and columns exist, and validates each table that the filter
 * includes. Shadow tables may be left over from long ago, so they are validated only when they have
 * rows to deliver. */
MUST_CHECK bool column_filter_validate_all(struct history *h,
                                           const struct filter_settings *settings,
                                           const struct filter *filter,
                                           struct column_filter_catalog catalog, struct error *err);
/* Validates a table whose rows are about to be delivered. */
MUST_CHECK bool column_filter_validate(struct history *h, const struct column_filter_table *table,
                                       struct error *err);

/* A table that no DDL has made may be one with a field filter that was renamed without logging. If
 * so, this appends to changes (base/write_batch.h) a record that gives it the former table's items.
 * copy has the history's records, and is altered. existing has all the source's tables, from
 * column_filter_add_existing. */
void column_filter_inherit(struct history *copy, const struct column_filter_table *table,
                           const struct map *existing, struct buf *changes);
void column_filter_add_existing(struct map *existing, struct table_name name);
