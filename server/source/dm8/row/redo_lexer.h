/* redo_lexer.h: the tokens of SQL_REDO, for the files of this folder.
 *
 * The functions are inline because they run for every value of every row. One that returns bool
 * consumes its token and returns true, or returns false if that token does not come next. */
#pragma once

#include <stdlib.h>

#include "base/input.h"

struct dm8_redo_lexer {
    struct input in;
    /* For unescaped text. It has room for the whole input, so spans into it stay valid. */
    struct buf *scratch;
};

/* The next byte, or 0 at the end. */
static inline uint8_t dm8_lex_peek(const struct dm8_redo_lexer *s)
{
    return s->in.left > 0 ? *s->in.at : 0;
}

static inline void dm8_lex_step(struct dm8_redo_lexer *s, size_t size)
{
    if (!input_skip(&s->in, size))
        abort();
}

/* Skips white space, and then acts as dm8_lex_peek(). */
static inline uint8_t dm8_lex_peek_token(struct dm8_redo_lexer *s)
{
    uint8_t c;
    while ((c = dm8_lex_peek(s)) == ' ' || (c >= '\t' && c <= '\r'))
        dm8_lex_step(s, 1);
    return c;
}

static inline bool dm8_lex_punct(struct dm8_redo_lexer *s, uint8_t c)
{
    return dm8_lex_peek_token(s) == c && input_skip(&s->in, 1);
}

static inline bool dm8_lex_is_digit(uint8_t c)
{
    return c >= '0' && c <= '9';
}

static inline uint8_t dm8_lex_upper(uint8_t c)
{
    return c >= 'a' && c <= 'z' ? c ^ 0x20 : c;
}

/* word is in upper case, and matches text in any case. */
static inline bool dm8_lex_keyword(struct dm8_redo_lexer *s, const char *word)
{
    size_t size = strlen(word);
    dm8_lex_peek_token(s);
    if (s->in.left < size)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (dm8_lex_upper(s->in.at[i]) != (uint8_t)word[i])
            return false;
    }
    uint8_t next = s->in.left > size ? dm8_lex_upper(s->in.at[size]) : 0;
    return !(next >= 'A' && next <= 'Z') && next != '_' && input_skip(&s->in, size);
}

/* Consumes a run of digits, and returns its length. */
static inline size_t dm8_lex_digits(struct dm8_redo_lexer *s)
{
    size_t count = 0;
    while (count < s->in.left && dm8_lex_is_digit(s->in.at[count]))
        count++;
    dm8_lex_step(s, count);
    return count;
}

static inline struct span dm8_lex_since(const struct dm8_redo_lexer *s, const uint8_t *start)
{
    return (struct span){ start, (size_t)(s->in.at - start) };
}

static inline struct span dm8_lex_scratch_since(const struct dm8_redo_lexer *s, size_t start)
{
    return (struct span){ s->scratch->data + start, s->scratch->size - start };
}

/* Text between quotes, in which a quote is doubled. */
static inline bool dm8_lex_quoted(struct dm8_redo_lexer *s, uint8_t quote, struct span *text)
{
    if (!dm8_lex_punct(s, quote))
        return false;
    for (size_t start = s->scratch->size;;) {
        const uint8_t *end = memchr(s->in.at, quote, s->in.left);
        if (!end || !input_span(&s->in, (size_t)(end - s->in.at), text))
            return false;
        dm8_lex_step(s, 1);
        bool doubled = dm8_lex_peek(s) == quote;
        if (!doubled && s->scratch->size == start)
            return true;
        buf_add(s->scratch, text->data, text->size + doubled);
        if (!doubled) {
            *text = dm8_lex_scratch_since(s, start);
            return true;
        }
        dm8_lex_step(s, 1);
    }
}
