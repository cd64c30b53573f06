/* parse_table.h: the parts of CREATE TABLE and ALTER TABLE, for parser.c.
 *
 * Each function adds to d, and returns false with lex at what it does not understand. */
#pragma once

#include "source/dm8/ddl/ast.h"
#include "source/dm8/ddl/lexer.h"

/* The columns and constraints of a new table, in their parentheses. */
bool dm8_parse_create(struct dm8_ddl *d, struct dm8_lexer *lex);
/* All that follows the table's name. */
bool dm8_parse_alter(struct dm8_ddl *d, struct dm8_lexer *lex);
/* The name that follows RENAME TO. */
bool dm8_parse_new_name(struct dm8_ddl *d, struct dm8_lexer *lex);
/* What follows TRUNCATE PARTITION or DROP PARTITION and its name, or TRUNCATE TABLE and its name.
 */
void dm8_parse_removal(struct dm8_ddl *d, struct dm8_lexer *lex);
