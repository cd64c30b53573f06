#include "db/tuple.h"

#include <assert.h>

enum {
    HEAD_BYTES = 5
};

size_t tuple_begin(struct buf *tuple)
{
    buf_reserve(tuple, HEAD_BYTES);
    return tuple->size += HEAD_BYTES;
}

void tuple_end(struct buf *tuple, size_t data_start, enum db_value_form form)
{
    uint8_t *head = tuple->data + data_start - HEAD_BYTES;
    size_t size = tuple->size - data_start;
    head[0] = (uint8_t)form;
    for (int i = HEAD_BYTES - 1; i > 0; i--, size >>= 8)
        head[i] = (uint8_t)size;
}

void tuple_add(struct buf *tuple, struct db_value value)
{
    size_t data_start = tuple_begin(tuple);
    buf_add_span(tuple, value.data);
    tuple_end(tuple, data_start, value.form);
}

struct db_value tuple_take(struct span *tuple)
{
    assert(tuple->size >= HEAD_BYTES);
    const uint8_t *head = tuple->data;
    size_t size = 0;
    for (int i = 1; i < HEAD_BYTES; i++)
        size = size << 8 | head[i];
    assert(size <= tuple->size - HEAD_BYTES);
    *tuple = (struct span){ head + HEAD_BYTES + size, tuple->size - HEAD_BYTES - size };
    return (struct db_value){ (enum db_value_form)head[0], { head + HEAD_BYTES, size } };
}
