/* ranges.h: one side's rows, in ranges of its own key order or by their keys.
 *
 * A range is all that lies after one key and up to another, by that side's own comparison. So the
 * ranges hold each row once, whatever the collation and even if the key is not unique there. Rows
 * with a NULL in the key are a last range. A table without a key is one range. They hold only the
 * rows that meet the pair's condition for that side. */
#pragma once

#include "verify/table_pair.h"

/* Set pair and role, and whole and is_recheck if need be. Zero the rest. */
struct ranges {
    const struct table_pair *pair;
    enum verify_role role;
    bool whole;              /* all rows are one range, as in a table without a key */
    bool is_recheck;         /* see ranges_find for what that does to the pair's conditions */
    struct buf after, up_to; /* keys as this side gives them; empty for no bound */
    enum {
        RANGES_NOT_STARTED,
        RANGES_BOUNDED,
        RANGES_TAIL,
        RANGES_NULLS,
        RANGES_ENDED
    } stage;
};

/* Whether an index may serve a range of the key on that side. If not, the server reads the whole
 * table for each range, so one range for all rows is far cheaper. */
bool ranges_can_use_index(const struct table_pair *p, enum verify_role role);
/* Moves r on to the next range, of about that many rows, or sets r->stage to RANGES_ENDED. */
MUST_CHECK bool ranges_next(struct ranges *r, uint64_t rows, struct error *err);
/* Visits the pair's columns of each row in the range. */
MUST_CHECK bool ranges_read(struct ranges *r, db_visit_row *visit, void *arg, struct error *err);
/* Adds the number of rows in the range to *total. */
MUST_CHECK bool ranges_count(struct ranges *r, uint64_t *total, struct error *err);
void ranges_free(struct ranges *r);
/* Fails if the side refuses the pair's condition. It reads no row. */
MUST_CHECK bool ranges_try_condition(const struct table_pair *p, enum verify_role role,
                                     struct error *err);

/* Visits the rows that have the keys, which follow one another in a tuple, and any others whose
 * keys the side treats as equal to them.
 *
 * If the source has a condition, neither side's applies here. A row may meet it on one side
 * only, and is then neither missing nor extra. A condition for the target alone does apply: it
 * tells this source's rows from those of others. */
MUST_CHECK bool ranges_find(const struct table_pair *p, enum verify_role role, struct span keys,
                            db_visit_row *visit, void *arg, struct error *err);
