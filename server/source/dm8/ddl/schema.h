/* schema.h: every table's structure at the reader's position, kept in step with the history. */
#pragma once

#include "base/error.h"
#include "schema/history.h"
#include "source/dm8/ddl/table.h"

struct dm8_tables;

/* An empty set, with no history. */
struct dm8_tables *dm8_tables_new(struct dm8_dialect dialect);
/* Whether history has been filled by this source. */
bool dm8_tables_stored(const struct history *history);
/* Changes go to history as well, unless the tables are detached. */
struct dm8_tables *dm8_tables_load(struct history *history, struct dm8_dialect dialect,
                                   struct error *err);
void dm8_tables_detach(struct dm8_tables *ts);
void dm8_tables_free(struct dm8_tables *ts);
/* Forgets everything, and marks the history as filled. position is as for undo_log_leave. */
void dm8_tables_reset(struct dm8_tables *ts, const char *position);
struct dm8_dialect dm8_tables_dialect(const struct dm8_tables *ts);
/* A number that differs after any change. A table that was looked up lasts as long as it does. */
uint64_t dm8_tables_version(const struct dm8_tables *ts);

const struct dm8_table *dm8_tables_get(const struct dm8_tables *ts, uint64_t id);
const struct dm8_table *dm8_tables_find(const struct dm8_tables *ts, const char *schema,
                                        const char *name);
/* Visits each table, in no useful order. */
void dm8_tables_each(const struct dm8_tables *ts,
                     void (*visit)(void *arg, const struct dm8_table *t), void *arg);
/* Takes over t, which replaces any table of the same id or the same name. */
void dm8_tables_put(struct dm8_tables *ts, struct dm8_table *t);
void dm8_tables_drop(struct dm8_tables *ts, uint64_t id);
void dm8_tables_drop_schema(struct dm8_tables *ts, const char *schema);

/* Appends to changes an operator's order that t is to hold for commits from scn on. */
void dm8_tables_order(struct buf *changes, const struct dm8_table *t, uint64_t scn);
/* Notes, for the undo log, that t was taken from the catalog for the commit at scn. */
void dm8_tables_note_taken(struct dm8_tables *ts, const struct dm8_table *t, uint64_t scn);
/* If a record is such a note, for a commit later than `after`, makes an order of it. */
void dm8_tables_repeat_taken(struct dm8_tables *ts, struct span key, struct span value,
                             uint64_t after);
void dm8_tables_forget_taken(struct history *history, uint64_t before);
/* Carries out the orders that are due before a commit at scn. */
void dm8_tables_reach(struct dm8_tables *ts, uint64_t scn);
