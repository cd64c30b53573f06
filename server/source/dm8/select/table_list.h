/* table_list.h: which tables a snapshot can be requested for. */
#pragma once

#include "source/dm8/session.h"
#include "source/table_reader.h"

/* Rows are counted only in the tables that the filter wants. */
MUST_CHECK bool dm8_list_tables(struct dm8_session *s, const struct filter *filter,
                                void (*visit)(void *arg, const struct listed_table *table),
                                void *arg, struct error *err);
/* Has the server check the account and the condition, which may be NULL, and reads no row. */
MUST_CHECK bool dm8_validate_select(struct dm8_session *s, struct table_name name,
                                    const char *where, struct error *err);
