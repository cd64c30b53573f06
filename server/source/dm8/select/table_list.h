/* table_list.h: which tables a snapshot can be ordered for. */
#pragma once

#include "source/table_reader.h"
#include "source/dm8/session.h"

/* Rows are counted only in the tables that the filter wants. */
MUST_CHECK bool dm8_roster_list(struct dm8_server *s, const struct filter *filter,
                                void (*visit)(void *arg, const struct scan_listed *table),
                                void *arg, struct error *err);
/* Has the server judge the account and the condition, which may be NULL, and reads no row. */
MUST_CHECK bool dm8_roster_try(struct dm8_server *s, struct table_name name, const char *where,
                               struct error *err);
