/* table_list.h: which tables a snapshot can be requested for. */
#pragma once

#include "source/dm8/session.h"
#include "source/table_reader.h"

/* Implements table_reader_ops.list. Only tables that filter includes get an estimate of their
 * rows. */
MUST_CHECK bool dm8_list_tables(struct dm8_session *s, const struct filter *filter,
                                void (*visit)(void *arg, const struct listed_table *table),
                                void *arg, struct error *err);
/* Implements table_reader_ops.validate, and reads no row. where may be NULL. */
MUST_CHECK bool dm8_validate_select(struct dm8_session *s, struct table_name name,
                                    const char *where, struct error *err);
