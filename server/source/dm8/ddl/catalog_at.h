/* catalog_at.h: the tables as they stood at a position. */
#pragma once

#include "source/dm8/session.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/ddl/schema.h"

/* Finds the log's end, and puts the tables of that moment into ts, which is empty. */
MUST_CHECK bool dm8_past_now(struct dm8_server *s, struct dm8_position *end, struct dm8_tables *ts,
                             struct error *err);
/* The same for an earlier position. This reads all DDL that has been logged since, and sets
 * *undid if there is any. */
MUST_CHECK bool dm8_past_tables(struct dm8_server *s, const struct dm8_position *at,
                                struct dm8_tables *ts, bool *undid, struct error *err);
/* The same for one table, which the caller frees. *table is NULL if nothing is known of it. */
MUST_CHECK bool dm8_past_table(struct dm8_server *s, const struct dm8_position *at, uint64_t id,
                               struct dm8_table **table, struct error *err);

/* Statements that create, alter or drop tables, in the order of their commits. */
struct dm8_past_ddl {
    struct dm8_dialect dialect;
    struct dm8_statement *statements;
    size_t count;
};

/* Fills a zeroed list, which is to be freed after a failure too, from `at` up to the SCN end. */
MUST_CHECK bool dm8_past_ddl_read(struct dm8_past_ddl *past, struct dm8_server *s,
                                  const struct dm8_position *at, uint64_t end, struct error *err);
void dm8_past_ddl_free(struct dm8_past_ddl *past);
