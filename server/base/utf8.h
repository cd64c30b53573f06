/* utf8.h: checking and writing UTF-8, as strictly as protobuf readers demand it. */
#pragma once

#include "protocol/buf.h"

/* The size of the well-formed character that starts text, or 0. */
size_t utf8_decode(struct span text, uint32_t *code_point);
bool utf8_valid(struct span text);
void utf8_add(struct buf *b, uint32_t code_point);
/* Appends text with U+FFFD for each byte that is not part of a character. */
void utf8_add_repaired(struct buf *b, struct span text);
/* Appends canal's form of binary data: the code point U+00XX for each byte XX. */
void utf8_add_binary(struct buf *b, struct span bytes);
/* Appends text for a log or a terminal: controls and stray bytes become \n, \t or \xXX. */
void utf8_add_printable(struct buf *b, struct span text);
/* Appends a form of UTF-8 text that is the same for every mix of upper and lower case. */
void utf8_add_folded(struct buf *out, struct span text);
void utf8_add_lower(struct buf *b, const char *text);
/* Whether the two are the same in lower case. */
bool utf8_equal_caseless(const char *a, const char *b);

/* Looks at every byte in wide steps, of which the last may overlap the one before. */
static inline bool utf8_is_ascii(struct span text)
{
    uint64_t __attribute__((vector_size(16))) seen = { 0 }, block;
    if (text.size >= sizeof block) {
        for (size_t at = 0; at < text.size - sizeof block; at += sizeof block) {
            memcpy(&block, text.data + at, sizeof block);
            seen |= block;
        }
        memcpy(&block, text.data + text.size - sizeof block, sizeof block);
        seen |= block;
        return ((seen[0] | seen[1]) & 0x8080808080808080U) == 0;
    }
    uint64_t first = 0, last = 0;
    if (text.size >= sizeof first) {
        memcpy(&first, text.data, sizeof first);
        memcpy(&last, text.data + text.size - sizeof last, sizeof last);
    } else {
        for (size_t at = 0; at < text.size; at++)
            first |= text.data[at];
    }
    return ((first | last) & 0x8080808080808080U) == 0;
}
