/* catalog_at.h: the tables as they stood at a position. */
#pragma once

#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/session.h"

/* Finds the log's end, and puts the tables of that moment into ts, which is empty. */
MUST_CHECK bool dm8_catalog_at_end(struct dm8_session *s, struct dm8_position *end,
                                   struct dm8_schema *ts, struct error *err);
/* The same for an earlier position. This reads all DDL that has been logged since, and sets
 * *undid if there is any. */
MUST_CHECK bool dm8_catalog_at(struct dm8_session *s, const struct dm8_position *at,
                               struct dm8_schema *ts, bool *undid, struct error *err);
/* The same for one table, which the caller frees. *table is NULL if nothing is known of it. */
MUST_CHECK bool dm8_catalog_table_at(struct dm8_session *s, const struct dm8_position *at,
                                     uint64_t id, struct dm8_table **table, struct error *err);

/* Statements that create, alter or drop tables, in the order of their commits. */
struct dm8_ddl_range {
    struct dm8_syntax syntax;
    struct dm8_ddl_event *statements;
    size_t count;
};

/* Fills a zeroed list, which is to be freed after a failure too, from `at` up to the SCN end. */
MUST_CHECK bool dm8_ddl_range_read(struct dm8_ddl_range *past, struct dm8_session *s,
                                   const struct dm8_position *at, uint64_t end, struct error *err);
void dm8_ddl_range_free(struct dm8_ddl_range *past);
