/* schema.h: every table's definition at the reader's position, stored in the schema history. */
#pragma once

#include "base/error.h"
#include "schema/history.h"
#include "source/dm8/ddl/table.h"

struct dm8_schema;

/* An empty set, with no history. */
struct dm8_schema *dm8_schema_new(struct dm8_syntax syntax);
/* Whether history has been filled by this source. */
bool dm8_schema_stored(const struct history *history);
/* Loads the tables from history, or returns NULL on failure. Later changes are written to
 * history too, until dm8_schema_detach(). */
struct dm8_schema *dm8_schema_load(struct history *history, struct dm8_syntax syntax,
                                   struct error *err);
void dm8_schema_detach(struct dm8_schema *tables);
void dm8_schema_free(struct dm8_schema *tables);
/* Drops all tables and overrides, and makes dm8_schema_stored() true. position is as for
 * undo_log_leave(). */
void dm8_schema_reset(struct dm8_schema *tables, const char *position);
struct dm8_syntax dm8_schema_syntax(const struct dm8_schema *tables);
/* A number that differs after any change. A table that was looked up is valid until it changes. */
uint64_t dm8_schema_version(const struct dm8_schema *tables);

const struct dm8_table *dm8_schema_get(const struct dm8_schema *tables, uint64_t id);
const struct dm8_table *dm8_schema_find(const struct dm8_schema *tables, const char *schema,
                                        const char *name);
/* Visits each table, in no useful order. */
void dm8_schema_each(const struct dm8_schema *tables,
                     void (*visit)(void *arg, const struct dm8_table *t), void *arg);
/* Takes ownership of t, which replaces any table of the same id or the same name. */
void dm8_schema_put(struct dm8_schema *tables, struct dm8_table *t);
/* As dm8_schema_put(), for a definition that no DDL has led to, such as the catalog's. t gets the
 * ids that table_inherit_ids() takes from the table that it replaces. */
void dm8_schema_replace(struct dm8_schema *tables, struct dm8_table *t);
/* Has each table inherit its ids from the same table in former. */
void dm8_schema_inherit_ids(struct dm8_schema *tables, const struct dm8_schema *former);
void dm8_schema_drop(struct dm8_schema *tables, uint64_t id);
void dm8_schema_drop_namespace(struct dm8_schema *tables, const char *schema);

/* Appends to the write batch `changes` an override: t is the definition for commits from scn on. */
void dm8_schema_add_override(struct buf *changes, const struct dm8_table *t, uint64_t scn);
/* Records, for the undo log, that t was read from the catalog for the commit at scn. */
void dm8_schema_record_catalog_read(struct dm8_schema *tables, const struct dm8_table *t,
                                    uint64_t scn);
/* If key and value record a catalog read for a commit later than `after`, adds an override that
 * gives that commit the same definition again. */
void dm8_schema_replay_catalog_read(struct dm8_schema *tables, struct span key, struct span value,
                                    uint64_t after);
/* Drops the records of catalog reads for commits before that SCN. */
void dm8_schema_prune_catalog_reads(struct history *history, uint64_t before);
/* Applies the overrides that are due before a commit at scn. */
void dm8_schema_apply_overrides(struct dm8_schema *tables, uint64_t scn);
