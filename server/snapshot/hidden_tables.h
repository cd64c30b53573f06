/* hidden_tables.h: wanted tables that a source's list lacks, since the account may not see them. */
#pragma once

#include "snapshot/request.h"

struct hidden_tables {
    const struct filter *filter;
    struct table_name pattern; /* see fnmatch; it narrows the filter */
    struct span listed;        /* what the source lists, in the form of an order's tables */
    bool (*hides)(void *arg, struct table_name name, bool *hidden, struct error *err); /* scan.h */
    void *arg;
    /* Gets those that the filter spells out, so that they fail by name when they are read. */
    struct snapshot_request *order;
    struct error *warning;         /* gets a cause if there may be others, unless it has one */
    const char *subject, *command; /* for the warning: what may lack them, and what to do then */
};

MUST_CHECK bool hidden_tables_find(const struct hidden_tables *s, struct error *err);
