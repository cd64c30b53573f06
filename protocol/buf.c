#include "protocol/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"

enum {
    FIRST_CAPACITY = 64,
    KEPT_CAPACITY = 1 << 20,
    DOUBLED_CAPACITY = 16 << 20, /* a larger buffer grows by an eighth */
};

static size_t next_capacity(const struct buf *b, size_t more)
{
    size_t needed;
    if (__builtin_add_overflow(b->size, more, &needed) || needed > SIZE_MAX / 2)
        xcheck(NULL);
    size_t step = b->capacity < DOUBLED_CAPACITY ? b->capacity : b->capacity / 8;
    size_t capacity = b->capacity ? b->capacity + step : FIRST_CAPACITY;
    return capacity > needed ? capacity : needed + FIRST_CAPACITY;
}

void buf_grow(struct buf *b, size_t more)
{
    size_t capacity = next_capacity(b, more);
    b->data = xrealloc(b->data, capacity, 1);
    b->capacity = capacity;
}

bool buf_try_reserve(struct buf *b, size_t more)
{
    if (more < b->capacity - b->size)
        return true;
    size_t capacity = next_capacity(b, more);
    uint8_t *data = try_realloc(b->data, capacity);
    if (data)
        *b = (struct buf){ data, b->size, capacity };
    return data != NULL;
}

void buf_printf(struct buf *b, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    int size = vsnprintf(NULL, 0, format, args);
    if (size > 0) {
        vsnprintf((char *)buf_reserve(b, (size_t)size + 1), (size_t)size + 1, format, again);
        b->size += (size_t)size;
    }
    va_end(again);
    va_end(args);
}

const char *buf_text(struct buf *b)
{
    *buf_reserve(b, 1) = '\0';
    return (const char *)b->data;
}

char *buf_to_string(struct buf *b)
{
    char *text = xstrdup(buf_text(b));
    buf_free(b);
    return text;
}

void buf_clear(struct buf *b)
{
    if (b->capacity > KEPT_CAPACITY)
        buf_free(b);
    b->size = 0;
}

void buf_shrink(struct buf *b)
{
    if (b->size == 0) {
        buf_free(b);
        return;
    }
    b->data = xrealloc(b->data, b->size + 1, 1);
    b->capacity = b->size + 1;
}

void buf_free(struct buf *b)
{
    free(b->data);
    *b = (struct buf){ 0 };
}
