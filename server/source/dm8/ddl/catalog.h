/* catalog.h: the server's tables as they are now. */
#pragma once

#include "base/map.h"
#include "source/dm8/session.h"

#define DM8_NAME_NOT_UTF8 "its name, or that of a column, is not valid UTF-8"

/* Puts the table with this id, or every table for 0, into an empty map under the bytes of its id.
 * Clear the map with dm8_table_free. It takes several queries, between which DDL may run. */
MUST_CHECK bool dm8_catalog_read(struct dm8_session *s, uint64_t id, struct map *tables,
                                 struct error *err);
/* A copy of a name, to be freed. If a client has stored it in another encoding, the bytes that are
 * not UTF-8 are spelt \xXX, and dm8_catalog_read gives the table the doubt DM8_NAME_NOT_UTF8. */
char *dm8_catalog_name(struct span stored);
MUST_CHECK bool dm8_catalog_has_schema(struct dm8_session *s, const char *schema, bool *exists,
                                       struct error *err);
/* *id is 0 if there is no such table. */
MUST_CHECK bool dm8_catalog_find(struct dm8_session *s, const char *schema, const char *name,
                                 uint64_t *id, struct error *err);
/* Asks for what neither DDL nor a record in the old format tells: which columns are virtual, and
 * some types. *completed is a new table that has it, or NULL if there is nothing to add to t. */
MUST_CHECK bool dm8_catalog_complete(struct dm8_session *s, const struct dm8_table *t,
                                     struct dm8_table **completed, struct error *err);
/* Whether that would ask the server at all. */
bool dm8_catalog_may_add(const struct dm8_session *s, const struct dm8_table *t);
