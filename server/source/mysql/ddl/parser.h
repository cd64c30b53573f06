/* parser.h: parses a logged statement.
 *
 *     text --> lexer.c --> parser.c, parse_table.c, parse_column.c --> struct mysql_ddl
 *
 * apply.c then makes the history after the statement, and undo.c the history before it. */
#pragma once

#include "source/mysql/ddl/ast.h"

/* in must outlive p. Always fills p: p->lexer.at.error says if the text was not understood. */
void mysql_ddl_parse(struct mysql_ddl *p, const struct mysql_statement_input *in);
void mysql_ddl_free(struct mysql_ddl *p);
