/* charset_names.h: the names and widths of the servers' character sets, as DDL uses them. */
#pragma once

#include "source/mysql/ddl/lexer.h"

/* Returns the server's name for the character set name, which is in lower case, or NULL if the set
 * is not known. The result may be name itself. */
const char *mysql_charset_canonical_name(const struct mysql_syntax *d, const char *name);
/* Returns the size of charset's widest character, or 0 if charset is NULL or not known. */
unsigned mysql_charset_max_bytes(const char *charset);
/* charset may be NULL in these two. */
bool mysql_charset_name_is_binary(const char *charset);
bool mysql_charset_name_is_utf8(const char *charset);
/* Whether even an ASCII character takes several bytes. */
bool mysql_charset_name_is_wide(const char *charset);

/* Reads CHARACTER SET or COLLATE and its value. Returns false if neither is next. Sets *charset, to
 * "default" for the word DEFAULT, unless the clause is a collation that implies no character
 * set. */
bool mysql_parse_charset(struct mysql_lexer *l, const char **charset);
