/* renames.h: a RENAME that gives an unwanted table a wanted name. Its rows were filtered out, so
 * consumers lack them, unless it is empty or a migration's copy of the table that it replaces. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/missing/effects.h"

/* The unwanted tables that have been created since the dump began, and not written since. Set the
 * route in a zeroed one. */
struct mysql_renames {
    const struct mysql_conn_params *conn_params;
    struct map unwritten; /* SCHEMA NUL TABLE; the values mean nothing */
    struct buf key;
};

/* Forgets them all, and leaves r ready for use again. */
void mysql_renames_clear(struct mysql_renames *r);
/* Adds to e->missing. Call it before the statement is applied to the history. */
MUST_CHECK bool mysql_renames_take_statement(struct mysql_renames *r, struct mysql_effects *e,
                                             const struct mysql_ddl *p, struct error *err);
/* For the body of each TABLE_MAP. */
void mysql_renames_take_map(struct mysql_renames *r, struct span body);
