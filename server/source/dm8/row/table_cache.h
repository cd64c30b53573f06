/* table_cache.h: which table a mined row belongs to, and how its rows are to be delivered. */
#pragma once

#include "base/map.h"
#include "protocol/entry.h"
#include "schema/filter.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/row/redo.h"
#include "source/dm8/session.h"

/* How the rows of one table are delivered. */
struct dm8_table_plan {
    const struct dm8_table *table;
    bool included;               /* the filter includes the table */
    struct entry_layout *layout; /* NULL unless the table is included and known */
    bool *hidden;                /* for each column, or NULL if the field filters hide none */
    bool may_be_inexact;         /* some column's type is one of inexact.h's, or a key is virtual */
    /* For each column, whether it is a DATE that has held a time. NULL if none has. */
    bool *promoted;
};

/* Sets plan->layout and plan->hidden from plan->table and the field filters in history. */
void dm8_table_plan_set_layout(struct dm8_table_plan *plan, struct history *history);
/* Describes column i of t for an entry. The result points into t. */
struct entry_column dm8_entry_column(const struct dm8_table *t, size_t i);

struct dm8_table_cache {
    /* The caller sets these, and zeroes the rest. */
    struct dm8_schema *tables;
    const struct filter *filter;
    struct history *history; /* has the field filters */
    struct emitter *emitter; /* for notes; may be NULL */
    /* The session that reads an unknown table's definition as of the position `at`. May be NULL. */
    struct dm8_session *session;
    const struct dm8_position *at;

    struct map by_id; /* table id -> struct dm8_table_plan */
    uint64_t version; /* the dm8_schema_version() for which by_id is valid */
};

/* Returns the plan for the table of `change`, or NULL on failure. The plan is valid until
 * cache->tables changes, which this call may cause. A table whose name is not known is called
 * "OBJ# n" and is included, since no filter can rule it out. */
const struct dm8_table_plan *dm8_table_cache_find(struct dm8_table_cache *cache,
                                                  const struct dm8_change *change,
                                                  struct error *err);
/* Whether t is such an "OBJ# n". */
bool dm8_table_is_unnamed(const struct dm8_table *t);
/* Whether dm8_table_cache_find() is sure not to change cache->tables for a row of the known
 * table t. */
bool dm8_table_cache_is_stable(const struct dm8_table_cache *cache, const struct dm8_table *t);
/* Call it if redo->any_promoted. Once a DATE column has held a time, its other values and its
 * NULLs get the same sqlType. Only the replay of a capture that lacks the server's
 * COMPATIBLE_MODE needs this. */
void dm8_table_cache_promote(struct dm8_table_cache *cache, const struct dm8_table_plan *plan,
                             const struct dm8_redo *redo);
void dm8_table_cache_free(struct dm8_table_cache *cache);
