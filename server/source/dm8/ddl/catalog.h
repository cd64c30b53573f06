/* catalog.h: the server's tables as they are now. */
#pragma once

#include "base/map.h"
#include "source/dm8/session.h"

#define DM8_NAME_NOT_UTF8 "its name, or that of a column, is not valid UTF-8"

/* Puts the table with this id, or every table for 0, into an empty map under the bytes of its id.
 * Clear the map with dm8_table_free. It takes several queries, between which DDL may run. */
MUST_CHECK bool dm8_catalog_read(struct dm8_session *s, uint64_t id, struct map *tables,
                                 struct error *err);
/* Returns a copy of a name, for the caller to free. If a client has stored it in another
 * encoding, the bytes that are not UTF-8 are written as \xXX, and dm8_catalog_read() makes the
 * table unknown with the reason DM8_NAME_NOT_UTF8. */
char *dm8_catalog_name(struct span stored);
MUST_CHECK bool dm8_catalog_has_schema(struct dm8_session *s, const char *schema, bool *exists,
                                       struct error *err);
/* *id is 0 if there is no such table. */
MUST_CHECK bool dm8_catalog_find(struct dm8_session *s, const char *schema, const char *name,
                                 uint64_t *id, struct error *err);
/* Reads from the catalog what neither DDL nor a record in the old format gives: which columns
 * are virtual, and some types. *completed is a new copy of t with those, or NULL if there is
 * nothing to add. */
MUST_CHECK bool dm8_catalog_complete(struct dm8_session *s, const struct dm8_table *t,
                                     struct dm8_table **completed, struct error *err);
/* Whether dm8_catalog_complete() would query the server for t. */
bool dm8_catalog_may_add(const struct dm8_session *s, const struct dm8_table *t);
