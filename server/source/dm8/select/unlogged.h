/* unlogged.h: gives changed rows the values that the redo lacks, by reading them back. */
#pragma once

#include "source/dm8/row/redo.h"
#include "source/dm8/row/table_cache.h"
#include "source/source.h"

/* The change that is being delivered. */
struct dm8_row_change {
    const struct dm8_commit *commit;
    const struct dm8_change *change;
    uint64_t ordinal; /* of the change in the commit */
    const struct dm8_table_plan *plan;
    struct dm8_redo *redo;
};

struct dm8_unlogged;
/* Borrows everything. Without a server, a gap is only reported. */
struct dm8_unlogged *dm8_unlogged_new(const struct source_context *context,
                                      struct dm8_session *server,
                                      struct dm8_table_cache *table_cache);
void dm8_unlogged_free(struct dm8_unlogged *g);
/* Call it before each commit. */
void dm8_unlogged_next_commit(struct dm8_unlogged *g);

/* Makes gaps of redo's inexact values, and takes out those that are not to be filled. Returns
 * whether any are left. */
bool dm8_unlogged_select(const struct dm8_unlogged *g, const struct dm8_table_plan *plan,
                         struct dm8_redo *redo);
/* Fills those that are left, and sets their `updated`. The values last until the next call. A row
 * that is gone keeps what the redo has. Fails if a value cannot be had. */
MUST_CHECK bool dm8_unlogged_fill(struct dm8_unlogged *g, const struct dm8_row_change *c,
                                  struct error *err);
/* The same for the row with the change's ROW_ID. Needs a server. */
MUST_CHECK bool dm8_unlogged_fill_by_row_id(struct dm8_unlogged *g, const struct dm8_row_change *c,
                                            bool *found, struct error *err);
/* Then fails if the before image has an inexact value and no exact key. A replay only warns. */
MUST_CHECK bool dm8_unlogged_validate_inexact(struct dm8_unlogged *g,
                                              const struct dm8_row_change *c, struct error *err);

/* For canalctl check: fails, with the remedy, if a change to the wanted table t will stop the
 * instance for want of a key. history has the field filters. */
MUST_CHECK bool dm8_unlogged_check(const struct source_context *context,
                                   const struct dm8_session *server, struct history *history,
                                   const struct dm8_table *t, struct error *err);
