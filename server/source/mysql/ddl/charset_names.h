/* charset_names.h: the names and widths of the servers' character sets, as DDL uses them. */
#pragma once

#include "source/mysql/ddl/lexer.h"

/* The server's own spelling of a lower-case name, or NULL if it is not known. It may be name
 * itself. */
const char *encoding_name(const struct dialect *d, const char *name);
/* The bytes in its widest character, or 0 if it is not known. */
unsigned encoding_width(const char *charset);
/* Whether a column holds bytes. charset may be NULL. */
bool encoding_is_binary(const char *charset);
bool encoding_is_utf8(const char *charset);
/* Whether even an ASCII character takes several bytes. */
bool encoding_is_wide(const char *charset);

/* Reads CHARACTER SET or COLLATE and its value, if one is next. Sets *charset, to "default" for
 * the word DEFAULT, unless the clause is a collation that implies no character set. */
bool encoding_take(struct lexer *l, const char **charset);
