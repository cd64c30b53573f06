/* cascade.h: the tables that a TRUNCATE ... CASCADE has emptied along with its own. */
#pragma once

#include "source/dm8/ddl/catalog_at.h"

/* What the server has told, kept so that a series of TRUNCATEs mines the backlog only once. A
 * zeroed one is empty. */
struct dm8_cascades {
    uint64_t until;             /* it serves the TRUNCATEs up to this SCN */
    struct buf foreign_keys;    /* each is two ids: of a table, and of the one it refers to */
    struct dm8_ddl_range later; /* from the first of those TRUNCATEs on */
};

void dm8_cascades_clear(struct dm8_cascades *c);

/* ts are the tables at scn, where the table id was truncated. Sets *told, and if that is true
 * appends to ids, as uint64_t, each other table of ts that referred to it or may have, also through
 * others. TRUNCATEs must come in the log's order. */
MUST_CHECK bool dm8_cascade_find(struct dm8_cascades *c, struct dm8_session *s,
                                 const struct dm8_schema *ts, uint64_t id, uint64_t scn,
                                 struct buf *ids, bool *told, struct error *err);
