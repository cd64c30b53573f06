/* parser.h: parses a DDL statement, and applies it to a table or undoes it. */
#pragma once

#include "source/dm8/ddl/ast.h"

/* Fills d, for dm8_ddl_free(). It never fails: text that is not understood sets d->unparsed. */
void dm8_ddl_parse(struct dm8_ddl *d, struct span sql, struct dm8_syntax syntax);
/* Overwrites the password or key of each column's ENCRYPT clause with letters X. */
void dm8_ddl_mask_keys(struct buf *sql, struct dm8_syntax syntax);
void dm8_ddl_free(struct dm8_ddl *d);
/* Whether the unparsed part of d's text has that name. schema is "" for an unqualified name. */
bool dm8_ddl_mentions(const struct dm8_ddl *d, const char *schema, const char *name);

/* Applies a CREATE or an ALTER to t. If the result is not certain, t gets its right name and
 * becomes unknown. This function and the next are in ddl_apply.c. */
void dm8_ddl_apply(const struct dm8_ddl *d, struct dm8_table *t);
/* Undoes an ALTER on t, with the same rule for a result that is not certain. */
void dm8_ddl_undo(const struct dm8_ddl *d, struct dm8_table *t);
