/* fragments.h: joins the rows into which V$LOGMNR_CONTENTS splits a long statement. */
#pragma once

#include "source/dm8/logminer/contents.h"

/* Zero it before the first row. */
struct dm8_fragments {
    struct dm8_row row; /* the first fragment, and after the last one the whole statement */
    uint64_t count;     /* fragments so far of an unfinished statement, or 0 */
    struct buf text, rs_id;
};

/* Call with every mined row, in order. Sets *whole to the statement that row completes, which is
 * valid as long as row is, or to NULL if more fragments are to come. */
MUST_CHECK bool dm8_fragments_add(struct dm8_fragments *f, const struct dm8_row *row,
                                  const struct dm8_row **whole, struct error *err);
/* Call after the last row. Fails if a statement is unfinished. */
MUST_CHECK bool dm8_fragments_end(const struct dm8_fragments *f, struct error *err);
void dm8_fragments_free(struct dm8_fragments *f);
