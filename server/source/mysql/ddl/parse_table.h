/* parse_table.h: parses what follows the table's name in DDL, into a statement's clauses and
 * options. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* Reads [schema.]table, and appends it to the statement's tables unless it is missing. */
void mysql_parse_table_name(struct mysql_ddl *p);
/* Skips MariaDB's WAIT n or NOWAIT. */
void mysql_parse_skip_wait(struct mysql_lexer *l);

/* Reads the definitions and options of CREATE TABLE, up to its query if it has one. */
void mysql_parse_create_table(struct mysql_ddl *p);
/* Reads the clauses of ALTER TABLE, and sets p->event. */
void mysql_parse_alter_table(struct mysql_ddl *p);
