/* lexer.h: reads the text of DDL, as a client wrote it, one token at a time. */
#pragma once

#include "base/input.h"
#include "source/dm8/ddl/table.h"

enum dm8_token_kind {
    DM8_TOKEN_END, /* also the semicolons that end the text */
    DM8_TOKEN_WORD,
    DM8_TOKEN_QUOTED, /* a name in double quotes or backticks */
    DM8_TOKEN_STRING,
    DM8_TOKEN_PUNCT,
    /* A blank or a separator outside ASCII, as Chinese keyboards type them. The manual allows none
     * in a bare name, and does not say what a server makes of them. It matches no phrase. */
    DM8_TOKEN_FULL_WIDTH,
};

/* Block comments nest only with NESTED_C_STYLE_COMMENT=1, whose value is not in the redo. */
enum dm8_nesting {
    DM8_NESTING_UNKNOWN, /* a comment inside another sets `broken` */
    DM8_NESTING_OFF,
    DM8_NESTING_ON,
};

/* Copy a lexer to look ahead or to go back. It owns no memory. */
struct dm8_lexer {
    struct input rest;
    struct dm8_syntax syntax;
    enum dm8_nesting nesting;
    enum dm8_token_kind kind; /* of the current token */
    struct span text;
    bool broken; /* what follows cannot be read for certain, as after an unclosed quote */
};

struct dm8_lexer dm8_lexer_init(struct span sql, struct dm8_syntax syntax);
void dm8_lexer_next(struct dm8_lexer *lex);
/* Consumes the first of `phrases` that comes next, and returns whether there was one.
 *
 * phrases is like "ADD|PRIMARY KEY|(": blanks separate tokens, and bars separate alternatives. @
 * stands for a name, 0 for a number, ' for a string, and () for parentheses with their contents.
 * A word that ends in _ stands for any word with that prefix. */
bool dm8_lexer_accept(struct dm8_lexer *lex, const char *phrases);
/* Repeats dm8_lexer_accept() until it fails. */
void dm8_lexer_accept_all(struct dm8_lexer *lex, const char *phrases);
/* As dm8_lexer_accept(), but consumes nothing. */
bool dm8_lexer_at(const struct dm8_lexer *lex, const char *phrases);
/* Consumes a name and returns it as the catalog stores it, for the caller to free. Returns NULL
 * if no name comes next. */
char *dm8_lexer_name(struct dm8_lexer *lex);
/* As dm8_lexer_name(), for [SCHEMA.]NAME. Replaces *schema only if the text has a schema. */
char *dm8_lexer_qualified(struct dm8_lexer *lex, char **schema);
/* Skips one token or, at an opening parenthesis, everything through the matching one. */
void dm8_lexer_skip(struct dm8_lexer *lex);
