/* charset_names.h: the names and widths of the servers' character sets, as DDL uses them. */
#pragma once

#include "source/mysql/ddl/lexer.h"

/* The server's own spelling of a lower-case name, or NULL if it is not known. It may be name
 * itself. */
const char *mysql_charset_canonical_name(const struct mysql_syntax *d, const char *name);
/* The bytes in its widest character, or 0 if it is not known. */
unsigned mysql_charset_max_bytes(const char *charset);
/* Whether a column holds bytes. charset may be NULL. */
bool mysql_charset_name_is_binary(const char *charset);
bool mysql_charset_name_is_utf8(const char *charset);
/* Whether even an ASCII character takes several bytes. */
bool mysql_charset_name_is_wide(const char *charset);

/* Reads CHARACTER SET or COLLATE and its value, if one is next. Sets *charset, to "default" for
 * the word DEFAULT, unless the clause is a collation that implies no character set. */
bool mysql_parse_charset(struct mysql_lexer *l, const char **charset);
