/* mangle.h: corrupts text, in the same ways on every run. */
#pragma once

#include "protocol/alloc.h"
#include "protocol/buf.h"

static inline size_t mangle_below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

/* The caller frees the data, which has no room to spare, so that a sanitizer sees any overrun. */
static inline struct span mangle(const char *text)
{
    static const char special[] = "'\"(),;.=-/*\\ 0179xE\n\xe6";
    struct buf b = { 0 };
    buf_add_text(&b, text);
    for (size_t edits = 1 + mangle_below(3); edits > 0 && b.size > 0; edits--) {
        size_t at = mangle_below(b.size), way = mangle_below(16);
        size_t gone = 1 + mangle_below(b.size - at < 8 ? b.size - at : 8);
        if (way == 0) {
            b.size = at;
        } else if (way < 6) {
            b.size -= gone;
            memmove(b.data + at, b.data + at + gone, b.size - at);
        } else {
            b.data[at] = way < 8 ? (uint8_t)mangle_below(256)
                                 : (uint8_t)special[mangle_below(sizeof special)];
        }
    }
    uint8_t *exact = memcpy(xmalloc(b.size + (b.size == 0)), buf_span(&b).data, b.size);
    struct span result = { exact, b.size };
    buf_free(&b);
    return result;
}
