/* parse_column.h: parses the definition of a column, an index or a constraint into clauses. */
#pragma once

#include "source/mysql/ddl/parser.h"

void definition_add(struct parsed *p, struct clause clause);

/* Reads a column's type, attributes and place. The caller has read its names. */
void definition_parse_column(struct parsed *p, struct clause column);
/* Reads an index's parts and options. The caller has read its name. */
void definition_parse_index(struct parsed *p, struct clause index);
/* Reads one element of a table: a column, index, constraint or period. Returns the event of an
 * ALTER TABLE that adds it, or EVENT_NONE if that is left to the next clause. */
enum entry_event definition_parse(struct parsed *p, bool conditional);

/* Passes all up to the comma or parenthesis that ends an element. */
void definition_skip(struct lexer *l);
/* Passes a literal, a name, a call or an expression in parentheses. */
void definition_skip_value(struct lexer *l);
/* Passes NAME = VALUE, as any option may be written, if that is next. */
bool definition_take_assignment(struct lexer *l);
