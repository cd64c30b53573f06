/* page.h: the layout of records (record.h) in a block, which is the same in memory and on disk.
 *
 *     | entry | entry | ... ->      free      <- ... | second record | first record |
 *
 * Entries grow from the front, so that they lie side by side as a batch needs them. The records
 * grow from the back. Each ends with its own size (4), and numbers are little-endian:
 *
 *     entry        1 | flags (1) | size (4) | rows (4) | time (8) | note
 *     note         2 | note
 *     checkpoint   3 | the position's size (4) | position | 0 | changes */
#pragma once

#include "base/input.h"
#include "store/record.h"

enum {
    PAGE_ENTRY_BYTES = 22, /* of each kind of record, without its texts */
    PAGE_NOTE_BYTES = 5,
    PAGE_CHECKPOINT_BYTES = 10,
    PAGE_FLAG_DDL = 1,
    PAGE_FLAG_END = 2,
    PAGE_PREFETCH_BYTES = 1024,
    PAGE_CACHE_LINE_BYTES = 64,
};

/* A point between two records of a block. */
struct page_offsets {
    size_t entries, records;
};

static inline struct page_offsets page_start(const struct block *b)
{
    return (struct page_offsets){ 0, b->capacity };
}

static inline size_t page_room(struct page_offsets at)
{
    return at.records - at.entries;
}

static ALWAYS_INLINE uint8_t *page_put_number(uint8_t *to, size_t width, uint64_t value)
{
    value = htole64(value);
    return (uint8_t *)memcpy(to, &value, width) + width;
}

static ALWAYS_INLINE uint8_t *page_put_bytes(uint8_t *to, struct span bytes)
{
    if (bytes.size > 0)
        memcpy(to, bytes.data, bytes.size);
    return to + bytes.size;
}

/* Returns where the record goes on after its kind. */
static ALWAYS_INLINE uint8_t *page_open_record(struct block *b, struct page_offsets *at,
                                               enum record_kind kind, size_t size)
{
    page_put_number(b->data + at->records - 4, 4, size);
    at->records -= size;
    return page_put_number(b->data + at->records, 1, kind);
}

/* The three functions that add a record need room for it. The entry's own bytes are in place. */
static inline void page_add_entry(struct block *b, struct page_offsets *at,
                                  const struct ring_entry *e, struct span note)
{
    uint8_t *to = page_open_record(b, at, RECORD_ENTRY, PAGE_ENTRY_BYTES + note.size);
    to = page_put_number(to, 1, (e->ddl ? PAGE_FLAG_DDL : 0) | (e->end ? PAGE_FLAG_END : 0));
    to = page_put_number(to, 4, e->size);
    to = page_put_number(to, 4, e->rows);
    page_put_bytes(page_put_number(to, 8, (uint64_t)e->time_ms), note);
    at->entries += e->size;
}

static inline void page_add_note(struct block *b, struct page_offsets *at, struct span note)
{
    page_put_bytes(page_open_record(b, at, RECORD_NOTE, PAGE_NOTE_BYTES + note.size), note);
}

/* Returns the position as a string in the block. */
static inline const char *page_add_checkpoint(struct block *b, struct page_offsets *at,
                                              struct span position, struct span changes)
{
    size_t size = PAGE_CHECKPOINT_BYTES + position.size + changes.size;
    uint8_t *text =
        page_put_number(page_open_record(b, at, RECORD_CHECKPOINT, size), 4, position.size);
    page_put_bytes(page_put_number(page_put_bytes(text, position), 1, 0), changes);
    return (const char *)text;
}

static ALWAYS_INLINE bool page_read_entry(struct input *in, struct ring_entry *e)
{
    uint64_t flags, size, rows, time_ms;
    if (!input_le(in, 1, &flags) || !input_le(in, 4, &size) || !input_le(in, 4, &rows) ||
        !input_le(in, 8, &time_ms))
        return false;
    *e = (struct ring_entry){ (int64_t)time_ms, (uint32_t)size, (uint32_t)rows,
                              flags & PAGE_FLAG_DDL, flags & PAGE_FLAG_END };
    return true;
}

/* As a rule another core has written the page. Filters read the header of each entry. */
static ALWAYS_INLINE void page_prefetch(const struct block *b, struct page_offsets at,
                                        struct page_offsets end)
{
    if (at.records > end.records + PAGE_PREFETCH_BYTES)
        __builtin_prefetch(b->data + at.records - PAGE_PREFETCH_BYTES);
    for (size_t n = 0; n < 3 && at.entries + 2 * PAGE_PREFETCH_BYTES < end.entries; n++)
        __builtin_prefetch(b->data + at.entries + PAGE_PREFETCH_BYTES + n * PAGE_CACHE_LINE_BYTES);
}

/* Reads the record at *at, which lies before end, and moves *at past it. A checkpoint's position is
 * followed by a zero byte. Returns false if the record is malformed. */
static inline MUST_CHECK bool page_read(struct block *b, struct page_offsets *at,
                                        struct page_offsets end, struct record *out)
{
    size_t left = at->records - end.records;
    struct input in = { b->data + at->records - MIN(left, 4), MIN(left, 4) };
    uint64_t size, kind;
    if (!input_le(&in, 4, &size) || size < PAGE_NOTE_BYTES || size > left)
        return false;
    at->records -= size;
    page_prefetch(b, *at, end);
    in = (struct input){ b->data + at->records, size - 4 };
    if (!input_le(&in, 1, &kind))
        return false;
    out->kind = (enum record_kind)kind;
    if (kind == RECORD_CHECKPOINT) {
        bool good = input_counted(&in, 4, &out->position) && input_accept(&in, 0);
        out->changes = input_rest(&in);
        return good;
    }
    if (kind == RECORD_ENTRY) {
        if (!page_read_entry(&in, &out->entry) || out->entry.size > end.entries - at->entries)
            return false;
        out->block = b;
        out->data = b->data + at->entries;
        at->entries += out->entry.size;
    }
    out->note = input_rest(&in);
    return kind == RECORD_ENTRY || kind == RECORD_NOTE;
}
