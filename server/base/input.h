/* input.h: the one way to read bytes from outside. A read that falls short consumes nothing. */
#pragma once

#include <endian.h>

#include "protocol/buf.h"

struct input {
    const uint8_t *at;
    size_t left;
};

static inline struct input input_over(struct span bytes)
{
    return (struct input){ bytes.data, bytes.size };
}

static inline struct span input_rest(const struct input *c)
{
    return (struct span){ c->at, c->left };
}

static inline MUST_CHECK bool input_skip(struct input *c, uint64_t size)
{
    if (size > c->left)
        return false;
    c->at += size;
    c->left -= size;
    return true;
}

static inline MUST_CHECK bool input_span(struct input *c, uint64_t size, struct span *out)
{
    *out = (struct span){ c->at, size };
    return input_skip(c, size);
}

/* An unsigned integer of up to 8 bytes, least significant first. */
static inline MUST_CHECK bool input_le(struct input *c, size_t width, uint64_t *out)
{
    *out = 0;
    if (width > sizeof *out || width > c->left)
        return false;
    uint64_t value = 0;
    if (__builtin_constant_p(width) && (width == 4 || width == 8)) {
        memcpy(&value, c->at, width);
        value = le64toh(value);
    } else if (__builtin_constant_p(width) && width > 4) {
        uint32_t low, high; /* they overlap */
        memcpy(&low, c->at, sizeof low);
        memcpy(&high, c->at + width - sizeof high, sizeof high);
        value = le32toh(low) | (uint64_t)le32toh(high) << 8 * (width - sizeof high);
    } else {
        for (size_t i = 0; i < width; i++)
            value |= (uint64_t)c->at[i] << (8 * i);
    }
    *out = value;
    return input_skip(c, width);
}

/* The same, most significant first. */
static inline MUST_CHECK bool input_be(struct input *c, size_t width, uint64_t *out)
{
    *out = 0;
    if (width > sizeof *out || width > c->left)
        return false;
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | c->at[i];
    *out = value;
    return input_skip(c, width);
}

/* Bytes that follow their own count, which is width bytes, least significant first. */
static inline MUST_CHECK bool input_counted(struct input *c, size_t width, struct span *out)
{
    struct input ahead = *c;
    uint64_t size;
    if (!input_le(&ahead, width, &size) || !input_span(&ahead, size, out))
        return false;
    *c = ahead;
    return true;
}

/* MySQL's length-encoded integer. */
static inline MUST_CHECK bool input_packed(struct input *c, uint64_t *out)
{
    struct input ahead = *c;
    if (!input_le(&ahead, 1, out) || *out == 251 || *out == 255)
        return false;
    if (*out > 251 && !input_le(&ahead, *out == 252 ? 2 : *out == 253 ? 3 : 8, out))
        return false;
    *c = ahead;
    return true;
}

/* Takes the next byte if it is the expected one, and returns whether it was. */
static inline bool input_accept(struct input *c, char expected)
{
    return c->left > 0 && *c->at == (uint8_t)expected && input_skip(c, 1);
}

/* The writing side of input_le. */
static inline void buf_add_le(struct buf *b, size_t width, uint64_t value)
{
    value = htole64(value);
    buf_add(b, &value, width);
}

/* The writing side of input_counted. */
static inline void buf_add_counted(struct buf *b, size_t width, struct span bytes)
{
    buf_add_le(b, width, bytes.size);
    buf_add_span(b, bytes);
}
