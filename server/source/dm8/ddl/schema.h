/* schema.h: every table's structure at the reader's position, kept in step with the history. */
#pragma once

#include "base/error.h"
#include "schema/history.h"
#include "source/dm8/ddl/table.h"

struct dm8_schema;

/* An empty set, with no history. */
struct dm8_schema *dm8_schema_new(struct dm8_syntax syntax);
/* Whether history has been filled by this source. */
bool dm8_schema_stored(const struct history *history);
/* Changes go to history as well, unless the tables are detached. */
struct dm8_schema *dm8_schema_load(struct history *history, struct dm8_syntax syntax,
                                   struct error *err);
void dm8_schema_detach(struct dm8_schema *ts);
void dm8_schema_free(struct dm8_schema *ts);
/* Forgets everything, and marks the history as filled. position is as for undo_log_leave. */
void dm8_schema_reset(struct dm8_schema *ts, const char *position);
struct dm8_syntax dm8_schema_syntax(const struct dm8_schema *ts);
/* A number that differs after any change. A table that was looked up lasts as long as it does. */
uint64_t dm8_schema_version(const struct dm8_schema *ts);

const struct dm8_table *dm8_schema_get(const struct dm8_schema *ts, uint64_t id);
const struct dm8_table *dm8_schema_find(const struct dm8_schema *ts, const char *schema,
                                        const char *name);
/* Visits each table, in no useful order. */
void dm8_schema_each(const struct dm8_schema *ts,
                     void (*visit)(void *arg, const struct dm8_table *t), void *arg);
/* Takes over t, which replaces any table of the same id or the same name. */
void dm8_schema_put(struct dm8_schema *ts, struct dm8_table *t);
/* As dm8_schema_put(), for a definition that no DDL has led to, such as the catalog's. t gets the
 * ids that table_inherit_ids() takes from the table that it replaces. */
void dm8_schema_replace(struct dm8_schema *ts, struct dm8_table *t);
/* Has each table inherit its ids from the same table in former. */
void dm8_schema_inherit_ids(struct dm8_schema *ts, const struct dm8_schema *former);
void dm8_schema_drop(struct dm8_schema *ts, uint64_t id);
void dm8_schema_drop_namespace(struct dm8_schema *ts, const char *schema);

/* Appends to changes an operator's order that t is to hold for commits from scn on. */
void dm8_schema_add_override(struct buf *changes, const struct dm8_table *t, uint64_t scn);
/* Notes, for the undo log, that t was taken from the catalog for the commit at scn. */
void dm8_schema_note_taken(struct dm8_schema *ts, const struct dm8_table *t, uint64_t scn);
/* If a record is such a note, for a commit later than `after`, makes an order of it. */
void dm8_schema_repeat_taken(struct dm8_schema *ts, struct span key, struct span value,
                             uint64_t after);
void dm8_schema_forget_taken(struct history *history, uint64_t before);
/* Carries out the orders that are due before a commit at scn. */
void dm8_schema_apply_overrides(struct dm8_schema *ts, uint64_t scn);
