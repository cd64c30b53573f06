/* select_keys.h: reads the rows that have given keys, many keys to a query. */
#pragma once

#include "source/dm8/select/select.h"

/* As dm8_select, for those of the selection's rows that have one of the keys. The selection has no
 * parameters. key has the indexes of the key's columns in its table, and keys lie side by side as
 * in struct table_reader_request. */
MUST_CHECK bool dm8_select_keys(struct dm8_session *server, const struct dm8_selection *selection,
                                const size_t *key, size_t key_count, struct span keys,
                                dm8_visit_selected *visit, void *arg, struct error *err);

enum dm8_key_test {
    DM8_KEY_UNTESTED, /* the table is empty or busy, or a query has failed */
    DM8_KEY_WORKS,
    DM8_KEY_FAILS,
};

/* Whether dm8_select_keys finds a row that is there. keys is a table of the key's columns alone. */
enum dm8_key_test dm8_test_key(struct dm8_session *server, const struct dm8_table *keys,
                               const size_t *key);
