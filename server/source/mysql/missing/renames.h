/* renames.h: finds a RENAME that gives a table which the filter excludes a name that it includes.
 * The table's rows were filtered out, so consumers lack them, unless it is empty or a shadow table
 * of the one that it replaces. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/missing/effects.h"

/* The excluded tables that have been created since the dump began, and not written since. Zero the
 * struct, and set conn_params. */
struct mysql_renames {
    const struct mysql_conn_params *conn_params;
    struct map unwritten; /* SCHEMA NUL TABLE; the values mean nothing */
    struct buf key;
};

/* Empties r->unwritten, and leaves r ready for use again. */
void mysql_renames_clear(struct mysql_renames *r);
/* Adds such renames in p to e->missing. Call it before p is applied to the history. */
MUST_CHECK bool mysql_renames_on_statement(struct mysql_renames *r, struct mysql_effects *e,
                                           const struct mysql_ddl *p, struct error *err);
/* Records that a table has been written. Call it with the body of each TABLE_MAP. */
void mysql_renames_on_table_map(struct mysql_renames *r, struct span body);
