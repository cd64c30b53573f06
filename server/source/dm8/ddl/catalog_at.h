/* catalog_at.h: the tables as they stood at a position. */
#pragma once

#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/session.h"

/* Sets *end to the end of the redo, and fills the empty `tables` with the definitions at that
 * position. */
MUST_CHECK bool dm8_catalog_at_end(struct dm8_session *s, struct dm8_position *end,
                                   struct dm8_schema *tables, struct error *err);
/* Fills the empty `tables` with the definitions at `at`. Mines all DDL since then, and sets
 * *undid to whether there was any. */
MUST_CHECK bool dm8_catalog_at(struct dm8_session *s, const struct dm8_position *at,
                               struct dm8_schema *tables, bool *undid, struct error *err);
/* As dm8_catalog_at(), for one table, which the caller frees. *table is NULL if nothing is known
 * of it. */
MUST_CHECK bool dm8_catalog_table_at(struct dm8_session *s, const struct dm8_position *at,
                                     uint64_t id, struct dm8_table **table, struct error *err);

/* Statements that create, alter or drop tables, in the order of their commits. */
struct dm8_ddl_range {
    struct dm8_syntax syntax;
    struct dm8_ddl_event *statements;
    size_t count;
};

/* Fills the zeroed `range` with the DDL from `at` up to the SCN `end`. Free it after a failure
 * too. */
MUST_CHECK bool dm8_ddl_range_read(struct dm8_ddl_range *range, struct dm8_session *s,
                                   const struct dm8_position *at, uint64_t end, struct error *err);
void dm8_ddl_range_free(struct dm8_ddl_range *range);
