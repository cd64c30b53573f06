/* cascade.h: the tables that a TRUNCATE ... CASCADE has emptied along with its own. */
#pragma once

#include "source/dm8/ddl/catalog_at.h"

/* A cache, so that a series of TRUNCATEs reads the foreign keys and mines the later DDL only
 * once. A zeroed one is empty. */
struct dm8_cascades {
    uint64_t until;             /* the cache is valid for TRUNCATEs up to this SCN */
    struct buf foreign_keys;    /* each is two ids: of a table, and of the one it refers to */
    struct dm8_ddl_range later; /* from the first of those TRUNCATEs on */
};

void dm8_cascades_clear(struct dm8_cascades *c);

/* The table `id` was truncated at scn, and `tables` is the schema at that SCN. Appends to ids,
 * as uint64_t, each other table that referred to it or may have, directly or through others.
 * *found is false, and ids is not to be used, if those tables cannot be determined. Call it for
 * TRUNCATEs in the order of their SCNs. */
MUST_CHECK bool dm8_cascade_find(struct dm8_cascades *c, struct dm8_session *s,
                                 const struct dm8_schema *tables, uint64_t id, uint64_t scn,
                                 struct buf *ids, bool *found, struct error *err);
