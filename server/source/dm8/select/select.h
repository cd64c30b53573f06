/* select.h: reads a table's rows, with each value as the redo would give it. */
#pragma once

#include "db/keyset.h"
#include "protocol/entry.h"
#include "source/dm8/session.h"

enum {
    /* The size of the largest LOB that is stored in its row: the default of LOB_MAX_INROW_LEN. */
    DM8_DEFAULT_IN_ROW_BYTES = 900,
};

/* One SELECT of all the columns of table. A member that is zero has no effect. */
struct dm8_selection {
    const struct dm8_table *table;
    const size_t *order; /* indexes of the columns to sort by: never NULL, and no LOB */
    size_t order_count;
    bool descending;
    struct span after, up_to; /* resume keys that bound the rows; see keyset_add_range */
    const char *where;
    const struct odbc_param *parameters; /* of where */
    size_t parameter_count;
    uint64_t limit;
    uint64_t as_of;      /* an SCN; needs flashback */
    size_t lob_limit;    /* a longer LOB is absent */
    const bool *skipped; /* for each column: not read, and absent. Never one of order */
};

/* Returns the parameter with which value is compared with c. It borrows value. */
struct odbc_param dm8_parameter_for(const struct column *c, struct span value);

/* Gets a value for each column, with `updated` set, and the row's values of dm8_selection.order as
 * a key for db/keyset.h. Both are valid only during the call, which must not use the session.
 * Returns false to end the SELECT early, which is no error. */
typedef bool dm8_visit_selected(void *arg, const struct entry_value *row, struct span resume_key);

MUST_CHECK bool dm8_select(struct dm8_session *s, const struct dm8_selection *selection,
                           dm8_visit_selected *visit, void *arg, struct error *err);
/* Sets the error for a LOB that is longer than canald.limit.inflated.bytes. Returns false. */
bool dm8_refuse_long_value(const struct instance_settings *s, const char *column,
                           struct error *err);
/* Replaces the indexes of t with that of its primary key, in the server's order of columns, and
 * sets *key by the rule of db/key.h. */
MUST_CHECK bool dm8_choose_key(struct dm8_session *s, struct dm8_table *t,
                               const struct db_key_needs *needs, struct db_key *key,
                               struct error *err);
/* Adds a part to k for each of columns, which are indexes of columns of t. */
void dm8_keyset_add_parts(struct keyset *k, const struct dm8_table *t, const size_t *columns,
                          size_t count);
