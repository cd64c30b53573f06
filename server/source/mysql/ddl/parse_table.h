/* parse_table.h: parses what follows the table's name in DDL, into a statement's clauses and options. */
#pragma once

#include "source/mysql/ddl/parser.h"

/* Reads [schema.]table, and appends it to the statement's tables unless it is missing. */
void clause_add_table(struct parsed *p);
/* Passes MariaDB's WAIT n or NOWAIT. */
void clause_skip_wait(struct lexer *l);

/* The definitions and options of CREATE TABLE, up to a query if it has one. */
void clause_parse_create(struct parsed *p);
/* The clauses of ALTER TABLE. Sets the statement's event. */
void clause_parse_alter(struct parsed *p);
