/* lexer.h: a statement as tokens. Once the session has failed, every statement looks finished. */
#pragma once

#include "store.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_HEX,
    TOKEN_PARAMETER,
    TOKEN_SYMBOL,
};

struct token {
    enum token_kind kind;
    const char *text; /* without quotes; a word in upper case; a parameter's number */
    size_t size;
    const char *from, *to; /* in the statement */
};

struct lexer {
    struct session *s;
    const char *sql;
    const struct token *at;
    const struct value *parameters;
    size_t parameter_count;
};

struct lexer lex(struct session *s, const char *sql, size_t size);
const struct token *lex_peek(const struct lexer *l);
const struct token *lex_take(struct lexer *l);
bool lex_done(const struct lexer *l);
bool lex_refuse(struct lexer *l); /* a syntax error at the next token */
void lex_end(struct lexer *l);

/* A phrase is words and symbols with one space between them. A choice has "|" between phrases. */
bool lex_sees(const struct lexer *l, const char *choice);
bool lex_accept(struct lexer *l, const char *choice);
void lex_expect(struct lexer *l, const char *choice);

const char *lex_name(struct lexer *l);
const char *lex_qualified(struct lexer *l, const char **schema); /* by default the session's */
struct value lex_value(struct lexer *l);                         /* a literal or a parameter */
int64_t lex_integer(struct lexer *l);
const char *lex_string(struct lexer *l);

/* Skips to the first of stops, or closing parenthesis, that is not nested. Returns what it passed.
 */
const char *lex_skip(struct lexer *l, const char *stops);
