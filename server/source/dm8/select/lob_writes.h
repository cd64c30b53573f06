/* lob_writes.h: finds the rows that the LOB writes of one transaction have changed. A LOB write is
 * a run of redo records that changes a LOB outside any INSERT or UPDATE statement. */
#pragma once

#include "source/dm8/select/unlogged.h"
#include "source/missing_rows.h"

struct dm8_lob_writes;
/* The arguments must outlive the result. session is NULL in a replay. */
struct dm8_lob_writes *dm8_lob_writes_new(const struct source_context *context,
                                          struct dm8_session *session,
                                          struct dm8_table_cache *table_cache);
void dm8_lob_writes_free(struct dm8_lob_writes *w);

/* Call it before any change of commit is delivered. Adds to missing the writes whose rows cannot be
 * identified. */
MUST_CHECK bool dm8_lob_writes_collect(struct dm8_lob_writes *w, const struct dm8_commit *commit,
                                       struct missing_rows *missing, struct error *err);

/* For an INSERT or an UPDATE: flags as unlogged the LOBs in c->redo that a write to the same row
 * has changed. */
void dm8_lob_writes_set_unlogged(struct dm8_lob_writes *w, const struct dm8_row_change *c);

/* Whether the LOB record with that ordinal is to be delivered as an UPDATE. */
bool dm8_lob_writes_is_update(const struct dm8_lob_writes *w, uint64_t ordinal);
/* Sets c->redo for a record for which dm8_lob_writes_is_update is true. Returns whether c->redo has
 * the row's key. If not, the record has a ROW_ID. */
bool dm8_lob_writes_parse(struct dm8_lob_writes *w, const struct dm8_row_change *c);
