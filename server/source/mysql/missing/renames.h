/* renames.h: a RENAME that gives an unwanted table a wanted name. Its rows were filtered out, so
 * consumers lack them, unless it is empty or a migration's copy of the table that it replaces. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/missing/effects.h"

/* The unwanted tables that have been created since the dump began, and not written since. Set the
 * route in a zeroed one. */
struct renames {
    const struct route *route;
    struct map unwritten; /* SCHEMA NUL TABLE; the values mean nothing */
    struct buf key;
};

/* Forgets them all, and leaves r ready for use again. */
void renames_clear(struct renames *r);
/* Adds to e->missing. Call it before the statement is applied to the history. */
MUST_CHECK bool renames_take_statement(struct renames *r, struct effects *e, const struct parsed *p,
                                       struct error *err);
/* For the body of each TABLE_MAP. */
void renames_take_map(struct renames *r, struct span body);
