/* hidden_tables.h: finds tables that the filter includes, but that the source does not list because
 * the account may not see them. For snapshots and verify. */
#pragma once

#include "snapshot/request.h"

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

MUST_CHECK bool hidden_tables_find(const struct hidden_tables *s, struct error *err);
