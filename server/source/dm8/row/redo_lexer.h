/* redo_lexer.h: the smallest steps of reading SQL_REDO. For redo.c and literal.c alone. */
#pragma once

#include <stdlib.h>

#include "base/input.h"

struct scanner {
    struct cursor in;
    struct buf *scratch; /* for unescaped text. It has room for all of in, and so never moves */
};

/* The next byte, or 0 at the end. */
static inline uint8_t scan_peek(const struct scanner *s)
{
    return s->in.left > 0 ? *s->in.at : 0;
}

static inline void scan_step(struct scanner *s, size_t size)
{
    if (!cursor_skip(&s->in, size))
        abort();
}

static inline uint8_t scan_peek_token(struct scanner *s)
{
    uint8_t c;
    while ((c = scan_peek(s)) == ' ' || (c >= '\t' && c <= '\r'))
        scan_step(s, 1);
    return c;
}

static inline bool scan_mark(struct scanner *s, uint8_t c)
{
    return scan_peek_token(s) == c && cursor_skip(&s->in, 1);
}

static inline bool scan_is_digit(uint8_t c)
{
    return c >= '0' && c <= '9';
}

static inline uint8_t scan_upper(uint8_t c)
{
    return c >= 'a' && c <= 'z' ? c ^ 0x20 : c;
}

static inline bool scan_keyword(struct scanner *s, const char *word)
{
    size_t size = strlen(word);
    scan_peek_token(s);
    if (s->in.left < size)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (scan_upper(s->in.at[i]) != (uint8_t)word[i])
            return false;
    }
    uint8_t next = s->in.left > size ? scan_upper(s->in.at[size]) : 0;
    return !(next >= 'A' && next <= 'Z') && next != '_' && cursor_skip(&s->in, size);
}

static inline size_t scan_digits(struct scanner *s)
{
    size_t count = 0;
    while (count < s->in.left && scan_is_digit(s->in.at[count]))
        count++;
    scan_step(s, count);
    return count;
}

static inline struct span scan_since(const struct scanner *s, const uint8_t *start)
{
    return (struct span){ start, (size_t)(s->in.at - start) };
}

static inline struct span scan_scratch_since(const struct scanner *s, size_t start)
{
    return (struct span){ s->scratch->data + start, s->scratch->size - start };
}

/* Text between quotes, in which a quote is doubled. */
static inline bool scan_quoted(struct scanner *s, uint8_t quote, struct span *text)
{
    if (!scan_mark(s, quote))
        return false;
    for (size_t start = s->scratch->size;;) {
        const uint8_t *end = memchr(s->in.at, quote, s->in.left);
        if (!end || !cursor_span(&s->in, (size_t)(end - s->in.at), text))
            return false;
        scan_step(s, 1);
        bool doubled = scan_peek(s) == quote;
        if (!doubled && s->scratch->size == start)
            return true;
        buf_add(s->scratch, text->data, text->size + doubled);
        if (!doubled) {
            *text = scan_scratch_since(s, start);
            return true;
        }
        scan_step(s, 1);
    }
}
