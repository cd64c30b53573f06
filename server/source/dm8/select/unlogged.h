/* unlogged.h: completes changed rows by reading back their unlogged values: those that the redo
 * archive lacks or has inexactly, such as long LOBs, virtual columns and some floats.
 * dm8_redo.unlogged flags them. */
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
/* The arguments must outlive the result. session is NULL in a replay, where unlogged values are
 * only reported. */
struct dm8_unlogged *dm8_unlogged_new(const struct source_context *context,
                                      struct dm8_session *session,
                                      struct dm8_table_cache *table_cache);
void dm8_unlogged_free(struct dm8_unlogged *u);
/* Call it before each commit. */
void dm8_unlogged_next_commit(struct dm8_unlogged *u);

/* Flags redo's inexact values as unlogged, and unflags the columns that are not to be read back.
 * Returns whether any column is still flagged. */
bool dm8_unlogged_select(const struct dm8_unlogged *u, const struct dm8_table_plan *plan,
                         struct dm8_redo *redo);
/* Reads the flagged values into c->redo, and sets their `updated`. They are valid until the next
 * call. A row that no longer exists keeps what c->redo has. Fails if a value cannot be read. */
MUST_CHECK bool dm8_unlogged_fill(struct dm8_unlogged *u, const struct dm8_row_change *c,
                                  struct error *err);
/* Like dm8_unlogged_fill, but finds the row by c->change->row_id, and sets *found. Needs a
 * session. */
MUST_CHECK bool dm8_unlogged_fill_by_row_id(struct dm8_unlogged *u, const struct dm8_row_change *c,
                                            bool *found, struct error *err);
/* Call it after the values are filled. Fails if the before image has an inexact value and no exact
 * key. A replay only warns. */
MUST_CHECK bool dm8_unlogged_validate_inexact(struct dm8_unlogged *u,
                                              const struct dm8_row_change *c, struct error *err);

/* For canalctl check: fails, with the remedy, if a change to t will stop the instance for lack of a
 * key. The filter includes t. history has the field filters. */
MUST_CHECK bool dm8_unlogged_check(const struct source_context *context,
                                   const struct dm8_session *session, struct history *history,
                                   const struct dm8_table *t, struct error *err);
