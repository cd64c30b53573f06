#include "store/definitions.h"

#include <stdlib.h>

#include <zstd.h>

#include "base/write_batch.h"
#include "protocol/alloc.h"

static bool add_if_definition(void *records, struct span key, struct span value)
{
    if (history_key_is_definition(key))
        write_batch_add(records, key, value);
    return true;
}

void definitions_pack(struct definitions *d, struct history *h)
{
    struct buf records = { 0 };
    history_each(h, span_of(""), add_if_definition, &records);
    size_t room = ZSTD_compressBound(records.size);
    d->packed.size = 0;
    size_t size = ZSTD_compress(buf_reserve(&d->packed, room), room, records.data, records.size, 1);
    if (ZSTD_isError(size)) /* only for lack of memory */
        xcheck(NULL);
    d->packed.size = size;
    buf_shrink(&d->packed);
    buf_free(&records);
}

void definitions_add(struct definitions *d, uint64_t record, struct span changes)
{
    buf_add_le(&d->changes, 8, record);
    buf_add_counted(&d->changes, 8, changes);
}

static bool next_changes(struct input *in, uint64_t *record, struct span *changes)
{
    return input_le(in, 8, record) && input_counted(in, 8, changes);
}

/* The size of the part of d->changes that lies before record. */
static size_t size_before(const struct definitions *d, uint64_t record)
{
    struct input in = input_over(buf_span(&d->changes));
    struct span changes;
    size_t size = 0;
    for (uint64_t number; next_changes(&in, &number, &changes) && number < record;)
        size = d->changes.size - in.left;
    return size;
}

struct definitions definitions_copy(const struct definitions *d, uint64_t record)
{
    struct definitions copy = { .base = d->base };
    buf_add_span(&copy.packed, buf_span(&d->packed));
    buf_add(&copy.changes, d->changes.data, size_before(d, record));
    return copy;
}

bool definitions_unpack(const struct definitions *d, struct history *h)
{
    unsigned long long size = ZSTD_getFrameContentSize(d->packed.data, d->packed.size);
    if (size >= ZSTD_CONTENTSIZE_ERROR)
        return false;
    uint8_t *records = xmalloc(size + 1);
    bool good = ZSTD_decompress(records, size, d->packed.data, d->packed.size) == size;
    if (good)
        history_apply(h, (struct span){ records, size });
    free(records);
    struct input in = input_over(buf_span(&d->changes));
    struct span changes;
    for (uint64_t number; good && next_changes(&in, &number, &changes);)
        history_apply(h, changes);
    return good;
}

void definitions_compact(struct definitions *d)
{
    if (d->changes.size == 0)
        return;
    struct history *h = history_new();
    if (!definitions_unpack(d, h)) /* packed has never left memory */
        xcheck(NULL);
    definitions_pack(d, h);
    buf_free(&d->changes);
    history_free(h);
}

void definitions_rebase(struct definitions *d, struct definitions *compacted, uint64_t record)
{
    buf_add_span(&compacted->changes, span_from(buf_span(&d->changes), size_before(d, record)));
    definitions_free(d);
    *d = *compacted;
    d->base = record;
    *compacted = (struct definitions){ 0 };
}

void definitions_free(struct definitions *d)
{
    buf_free(&d->packed);
    buf_free(&d->changes);
}
