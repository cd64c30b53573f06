/* table_selection.h: turns the names and patterns of canalctl snapshot into a list of tables,
 * and finds those that such a list lacks, for verify too. */
#pragma once

#include "snapshot/request.h"

/* Adds to request the source's tables that names stand for. With wildcards, a name may be a pattern
 * for fnmatch. If count is 0, it adds all tables that the filter includes. warning gets a cause if
 * the account may be unable to see some of them. */
MUST_CHECK bool table_selection_add(struct snapshot_request *request,
                                    const struct table_reader_ops *ops,
                                    struct table_reader *table_reader, const struct filter *filter,
                                    const struct table_name *names, size_t count, bool wildcards,
                                    struct error *warning, struct error *err);

struct hidden_tables {
    const struct filter *filter;
    struct table_name pattern; /* see fnmatch; it narrows the filter */
    struct span listed;        /* what the source lists, as in snapshot_request.tables */
    /* Has the meaning of table_reader_ops.hides, and is called with arg first. */
    bool (*hides)(void *arg, struct table_name name, bool *hidden, struct error *err);
    void *arg;
    /* Gets the hidden tables that the filter names literally, so that reading each fails with its
     * name. */
    struct snapshot_request *request;
    /* gets a cause if other tables may be hidden, unless it has one */
    struct error *warning;
    const char *subject, *command; /* for the warning: what may lack tables, and what to run then */
};

/* Finds tables that the filter includes, but that the source does not list because the account may
 * not see them. */
MUST_CHECK bool hidden_tables_find(const struct hidden_tables *s, struct error *err);
