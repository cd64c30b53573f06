/* parse_table.h: the parts of CREATE TABLE and ALTER TABLE, for parser.c.
 *
 * Each function adds to d, and returns false with t at what it does not understand. */
#pragma once

#include "source/dm8/ddl/ast.h"
#include "source/dm8/ddl/lexer.h"

/* The columns and constraints of a new table, in their parentheses. */
bool dm8_parse_create(struct dm8_ddl *d, struct dm8_lexer *t);
/* All that follows the table's name. */
bool dm8_parse_alter(struct dm8_ddl *d, struct dm8_lexer *t);
/* The name that follows RENAME TO. */
bool dm8_parse_new_name(struct dm8_ddl *d, struct dm8_lexer *t);
/* What follows TRUNCATE PARTITION or DROP PARTITION and its name, or TRUNCATE TABLE and its name.
 */
void dm8_parse_removal(struct dm8_ddl *d, struct dm8_lexer *t);
