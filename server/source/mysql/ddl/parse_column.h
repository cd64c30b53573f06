/* parse_column.h: parses the definition of a column, an index or a constraint into clauses. */
#pragma once

#include "source/mysql/ddl/ast.h"

void mysql_ddl_add_clause(struct mysql_ddl *p, struct mysql_clause clause);

/* Reads a column's type, attributes and position. The caller has read its names. */
void mysql_parse_column(struct mysql_ddl *p, struct mysql_clause column);
/* Reads an index's parts and options. The caller has read its name. */
void mysql_parse_index(struct mysql_ddl *p, struct mysql_clause index);
/* Reads one element of a table: a column, index, constraint or period. Returns the event of an
 * ALTER TABLE that adds it, or EVENT_NONE if that is left to the next clause. */
enum entry_event mysql_parse_element(struct mysql_ddl *p, bool conditional);

/* Skips to the comma or parenthesis that ends an element. */
void mysql_parse_skip_element(struct mysql_lexer *l);
/* Skips NAME = VALUE, as any option may be written. Returns false if that is not next. */
bool mysql_parse_assignment(struct mysql_lexer *l);
