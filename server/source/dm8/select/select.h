/* select.h: reads a table's rows, with each value as the redo would give it. */
#pragma once

#include "db/keyset.h"
#include "protocol/entry.h"
#include "source/dm8/session.h"

/* A zeroed member asks for nothing. */
struct dm8_selection {
    const struct dm8_table *table;
    const size_t *order; /* the columns to sort by, none of them ever NULL or a LOB */
    size_t order_count;
    bool descending;
    struct span after, through; /* resume keys, between which the rows lie */
    const char *where;
    const struct odbc_param *parameters; /* of where */
    size_t parameter_count;
    uint64_t limit;
    uint64_t as_of;      /* an SCN; needs flashback */
    size_t lob_limit;    /* a longer LOB is absent */
    const bool *skipped; /* for each column: it is absent, and not read. None of them is in order */
};

/* A value to compare the column with. */
struct odbc_param dm8_parameter_for(const struct column *c, struct span value);

/* row has an updated value for each column, and resume_key is its key for db/keyset.h. Both last
 * for the call, which must not use the server. Returns whether to go on. */
typedef bool dm8_visit_selected(void *arg, const struct entry_value *row, struct span resume_key);

MUST_CHECK bool dm8_select(struct dm8_session *s, const struct dm8_selection *selection,
                           dm8_visit_selected *visit, void *arg, struct error *err);
/* Sets the error for a LOB that is longer than canald.limit.inflated.bytes. Returns false. */
bool dm8_refuse_long_value(const struct instance_settings *s, const char *column,
                           struct error *err);
/* Gives t the index of its primary key, as the server has it, and applies the rule of db/key.h. */
MUST_CHECK bool dm8_choose_key(struct dm8_session *s, struct dm8_table *t,
                               const struct db_key_needs *needs, struct db_key *key,
                               struct error *err);
/* Adds a part to k for each of the columns of t that have those indexes. */
void dm8_keyset_add_parts(struct keyset *k, const struct dm8_table *t, const size_t *columns,
                          size_t count);
