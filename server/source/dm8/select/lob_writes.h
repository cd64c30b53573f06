/* lob_writes.h: finds the rows that the LOB writes of one transaction have changed. */
#pragma once

#include "source/dm8/select/unlogged.h"
#include "source/missing_rows.h"

struct dm8_lob_writes;
/* Borrows everything. server may be NULL. */
struct dm8_lob_writes *dm8_lob_writes_new(const struct source_context *context,
                                          struct dm8_session *server,
                                          struct dm8_table_cache *table_cache);
void dm8_lob_writes_free(struct dm8_lob_writes *w);

/* Call it before any of a commit is delivered. Adds to missing the writes whose rows cannot be
 * told. */
MUST_CHECK bool dm8_lob_writes_collect(struct dm8_lob_writes *w, const struct dm8_commit *commit,
                                       struct missing_rows *missing, struct error *err);

/* For an INSERT or an UPDATE: makes gaps of the LOBs that a write to its row has changed. */
void dm8_lob_writes_set_unlogged(struct dm8_lob_writes *w, const struct dm8_row_change *c);

/* Whether the LOB record with that ordinal is to be delivered as an UPDATE. */
bool dm8_lob_writes_is_update(const struct dm8_lob_writes *w, uint64_t ordinal);
/* For one that is: sets c->redo. Returns whether that has the row's key; if not, it has a ROW_ID.
 */
bool dm8_lob_writes_parse(struct dm8_lob_writes *w, const struct dm8_row_change *c);
