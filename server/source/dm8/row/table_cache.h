/* table_cache.h: which table a mined row belongs to, and how its rows are to be delivered. */
#pragma once

#include "base/map.h"
#include "protocol/entry.h"
#include "schema/filter.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/row/redo.h"
#include "source/dm8/session.h"

struct dm8_table_plan {
    const struct dm8_table *table;
    bool wanted;
    struct entry_layout *layout; /* if the table is wanted and known */
    bool *hidden;                /* for each column, or NULL if the field filters hide none */
    bool may_be_inexact;         /* some column's type is one of inexact.h's, or a key is virtual */
    bool *promoted; /* for each column: a DATE that has held a time. Or NULL if there is none */
};

/* Sets layout and hidden from table, and from the field filters in history. */
void dm8_table_plan_set_layout(struct dm8_table_plan *plan, struct history *history);
/* Points into t. */
struct entry_column dm8_entry_column(const struct dm8_table *t, size_t i);

/* Whether the settings leave out all rows of that kind. */
static inline bool dm8_is_filtered(const struct filter_settings *f, enum entry_event event)
{
    return f->rows || (event == EVENT_INSERT && f->dml_insert) ||
           (event == EVENT_UPDATE && f->dml_update) || (event == EVENT_DELETE && f->dml_delete);
}

struct dm8_table_cache {
    /* Set by the user, who zeroes the rest. */
    struct dm8_schema *tables;
    const struct filter *filter;
    struct history *history; /* has the field filters */
    /* Where to ask for a table that is not known, as it stood at `at`. May be NULL. */
    struct dm8_session *server;
    const struct dm8_position *at;

    struct map by_id;
    uint64_t version;
};

/* The result lasts until the tables change, which this call may bring about. A table of which
 * nothing is known is called "OBJ# n" and is wanted, since no filter can rule it out. */
const struct dm8_table_plan *dm8_table_cache_find(struct dm8_table_cache *ts,
                                                  const struct dm8_change *change,
                                                  struct error *err);
/* Whether dm8_table_cache_find is sure to leave the tables as they are, for a row of the known t.
 */
bool dm8_table_cache_is_stable(const struct dm8_table_cache *ts, const struct dm8_table *t);
/* Once a DATE has held a time, its other values and its NULLs get the same sqlType. Only a capture
 * that does not give the server's mode needs this. */
void dm8_table_cache_promote(struct dm8_table_cache *ts, const struct dm8_table_plan *plan,
                             const struct dm8_redo *redo);
void dm8_table_cache_free(struct dm8_table_cache *ts);
