/* parser.h: parses a DDL statement, and applies it to a table or undoes it. */
#pragma once

#include "source/dm8/ddl/ast.h"

/* Any text gives a result. */
void dm8_ddl_parse(struct dm8_ddl *d, struct span sql, struct dm8_syntax syntax);
/* Overwrites the password or key of each column's ENCRYPT clause with letters X. */
void dm8_ddl_mask_keys(struct buf *sql, struct dm8_syntax syntax);
void dm8_ddl_free(struct dm8_ddl *d);
/* Whether the unread part of the text has that name. schema is "" for a name without one. */
bool dm8_ddl_mentions(const struct dm8_ddl *d, const char *schema, const char *name);

/* Takes t from before a CREATE or an ALTER to after it. Where that cannot be done for certain,
 * t is left with its right name and in doubt. */
void dm8_ddl_apply(const struct dm8_ddl *d, struct dm8_table *t);
/* The same, from after an ALTER to before it. */
void dm8_ddl_undo(const struct dm8_ddl *d, struct dm8_table *t);
