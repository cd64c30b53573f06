/* label.h: converts ENUM and SET labels from a statement's literals to their form in
 * COLUMN_TYPE. */
#pragma once

#include "source/mysql/ddl/lexer.h"

struct mysql_label {
    struct span value;
    bool raw; /* written in hex or bits: bytes of the column's character set, and not UTF-8 */
};

/* The character sets through which a literal passed on its way to the column. Each may be NULL. */
struct mysql_literal_charsets {
    const char *client, *connection;
};

/* Reads "(literal, ...)". The lexer owns the result. */
const struct mysql_label *mysql_label_parse_list(struct mysql_lexer *l, size_t *count);
/* Appends the list of labels for a column in charset. Returns false if the server's form of a label
 * cannot be determined. Characters beyond U+FFFF are kept, though information_schema shows question
 * marks for them. */
MUST_CHECK bool mysql_label_format_list(const struct mysql_label *labels, size_t count,
                                        const char *charset, struct mysql_literal_charsets charsets,
                                        const struct mysql_syntax *d, struct buf *out);
/* Appends UTF-8 text as it stands between the quotes of a type. */
void mysql_label_add_escaped(struct buf *out, struct span text);
