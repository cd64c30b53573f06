/* buf.h: borrowed bytes (span) and a growing buffer (buf). A zeroed one of either is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "protocol/attributes.h"

struct span {
    const uint8_t *data;
    size_t size;
};

/* Spans a string without its terminator. NULL gives a span whose data is NULL. */
static inline struct span span_of(const char *text)
{
    return (struct span){ (const uint8_t *)text, text ? strlen(text) : 0 };
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* The bytes from offset on. offset is at most bytes.size. */
static inline struct span span_from(struct span bytes, size_t offset)
{
    return (struct span){ bytes.data + offset, bytes.size - offset };
}

struct buf {
    uint8_t *data;
    size_t size, capacity;
};

void buf_grow(struct buf *b, size_t more);

/* As buf_reserve, but returns false if the memory cannot be had. */
MUST_CHECK bool buf_try_reserve(struct buf *b, size_t more);

/* Returns room for more bytes at the end. The caller adds what it wrote to b->size. */
static inline uint8_t *buf_reserve(struct buf *b, size_t more)
{
    if (more >= b->capacity - b->size)
        buf_grow(b, more);
    return b->data + b->size;
}

static inline void buf_add(struct buf *b, const void *bytes, size_t size)
{
    if (size > 0)
        memcpy(buf_reserve(b, size), bytes, size);
    b->size += size;
}

static inline void buf_add_byte(struct buf *b, uint8_t byte)
{
    *buf_reserve(b, 1) = byte;
    b->size++;
}

static inline void buf_add_span(struct buf *b, struct span bytes)
{
    buf_add(b, bytes.data, bytes.size);
}

static inline void buf_add_text(struct buf *b, const char *text)
{
    buf_add(b, text, strlen(text));
}

/* The contents. The span's data is never NULL. */
static inline struct span buf_span(const struct buf *b)
{
    return (struct span){ b->data ? b->data : (const uint8_t *)"", b->size };
}

PRINTF_LIKE(2) void buf_printf(struct buf *b, const char *format, ...);
/* The contents as a string, valid until b changes. The terminator is not counted in b->size. */
const char *buf_text(struct buf *b);
/* Frees b, and returns what it held as a string, which the caller frees. */
char *buf_to_string(struct buf *b);
/* Empties b, and gives its memory back if one large value made it grow. */
void buf_clear(struct buf *b);
/* Gives back the room beyond the contents. */
void buf_shrink(struct buf *b);
void buf_free(struct buf *b);
