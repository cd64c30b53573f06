/* unlogged.h: gives changed rows the values that the log lacks, by reading them back. */
#pragma once

#include "source/dm8/row/redo.h"
#include "source/dm8/row/table_cache.h"
#include "source/source.h"

/* The change that is being delivered. */
struct dm8_changed {
    const struct dm8_commit *commit;
    const struct dm8_change *change;
    uint64_t ordinal; /* of the change in the commit */
    const struct dm8_target *target;
    struct dm8_redo *redo;
};

struct dm8_gaps;
/* Borrows everything. Without a server, a gap is only reported. */
struct dm8_gaps *dm8_gaps_new(const struct source_context *context, struct dm8_server *server,
                              struct dm8_targets *targets);
void dm8_gaps_free(struct dm8_gaps *g);
/* Call it before each commit. */
void dm8_gaps_next_commit(struct dm8_gaps *g);

/* Makes gaps of redo's inexact values, and takes out those that are not to be filled. Returns
 * whether any are left. */
bool dm8_gaps_select(const struct dm8_gaps *g, const struct dm8_target *target,
                     struct dm8_redo *redo);
/* Fills those that are left, and sets their `updated`. The values last until the next call. A row
 * that is gone keeps what the log has. Fails if a value cannot be had. */
MUST_CHECK bool dm8_gaps_fill(struct dm8_gaps *g, const struct dm8_changed *c, struct error *err);
/* The same for the row with the change's ROW_ID. Needs a server. */
MUST_CHECK bool dm8_gaps_fill_by_row_id(struct dm8_gaps *g, const struct dm8_changed *c,
                                        bool *found, struct error *err);
/* Then fails if the before image has an inexact value and no exact key. A replay only warns. */
MUST_CHECK bool dm8_gaps_check_inexact(struct dm8_gaps *g, const struct dm8_changed *c,
                                       struct error *err);

/* For canalctl check: fails, with the remedy, if a change to the wanted table t will stop the
 * instance for want of a key. history has the field filters. */
MUST_CHECK bool dm8_gaps_check(const struct source_context *context,
                               const struct dm8_server *server, struct history *history,
                               const struct dm8_table *t, struct error *err);
