/* select_keys.h: reads the rows that have given keys, many keys to a query. */
#pragma once

#include "source/dm8/select/select.h"

/* Like dm8_select, but reads only the rows that have one of keys, which has the form of
 * table_reader_request.keys. key has the indexes of the key's columns in selection->table.
 * selection must have no parameters. */
MUST_CHECK bool dm8_select_keys(struct dm8_session *session, const struct dm8_selection *selection,
                                const size_t *key, size_t key_count, struct span keys,
                                dm8_visit_selected *visit, void *arg, struct error *err);

enum dm8_key_test {
    DM8_KEY_UNTESTED, /* the table is empty or busy, or a query has failed */
    DM8_KEY_WORKS,
    DM8_KEY_FAILS,
};

/* Tests whether dm8_select_keys finds a row that is known to exist. key_table has only the key's
 * columns, and key has their indexes in it. */
enum dm8_key_test dm8_test_key(struct dm8_session *session, const struct dm8_table *key_table,
                               const size_t *key);
