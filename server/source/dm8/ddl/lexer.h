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

/* Block comments nest only with NESTED_C_STYLE_COMMENT=1, and the log does not have its value. */
enum dm8_nesting {
    DM8_NESTING_UNKNOWN, /* a comment inside another breaks the text */
    DM8_NESTING_OFF,
    DM8_NESTING_ON,
};

/* A copy of it is a bookmark. */
struct dm8_lexer {
    struct input rest;
    struct dm8_syntax syntax;
    enum dm8_nesting nesting;
    enum dm8_token_kind kind; /* of the token in hand */
    struct span text;
    bool broken; /* what follows cannot be read for certain, as after an unclosed quote */
};

struct dm8_lexer dm8_lexer_init(struct span sql, struct dm8_syntax syntax);
void dm8_lexer_next(struct dm8_lexer *t);
/* phrases is like "ADD|PRIMARY KEY|(": words and marks between blanks, choices between bars.
 * In a phrase, @ stands for a name, 0 for a number, ' for a string, and () for parentheses with
 * all that is in them. A word that ends in _ stands for any that begins so. Takes the first choice
 * that the text goes on with, and says whether there was one. */
bool dm8_lexer_take(struct dm8_lexer *t, const char *phrases);
/* Takes such choices for as long as there are any. */
void dm8_lexer_take_all(struct dm8_lexer *t, const char *phrases);
/* As dm8_lexer_take, but takes nothing. */
bool dm8_lexer_at(const struct dm8_lexer *t, const char *phrases);
/* Takes a name and returns it as the catalog spells it, for the caller to free. Else NULL. */
char *dm8_lexer_name(struct dm8_lexer *t);
/* The same for [SCHEMA.]NAME. Replaces *schema only if there is one. */
char *dm8_lexer_qualified(struct dm8_lexer *t, char **schema);
/* Takes one token, or all up to the matching parenthesis. */
void dm8_lexer_skip(struct dm8_lexer *t);
