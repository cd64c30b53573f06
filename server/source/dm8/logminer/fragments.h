/* fragments.h: joins the rows into which the view cuts a long statement. */
#pragma once

#include "source/dm8/logminer/contents.h"

/* A zeroed one is ready. */
struct dm8_fragments {
    struct dm8_row row; /* the first, and in the end the whole */
    uint64_t count;
    struct buf text, rs_id;
};

/* Takes each mined row. *whole is the statement that it completes, valid as long as row is, or
 * NULL if more is to come. */
MUST_CHECK bool dm8_fragments_add(struct dm8_fragments *f, const struct dm8_row *row,
                                  const struct dm8_row **whole, struct error *err);
/* Fails if a statement is unfinished. */
MUST_CHECK bool dm8_fragments_end(const struct dm8_fragments *f, struct error *err);
void dm8_fragments_free(struct dm8_fragments *f);
