/* entry_sample.h: seeded random entries of every kind, for the tests of their writer and readers.
 */
#pragma once

#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/entry.h"

enum {
    SAMPLE_COLUMNS_MAX = 12,
    SAMPLE_ROWS_MAX = 12,
};

struct sample_row {
    struct entry_value *before, *after;
};

struct sample {
    struct entry entry;
    size_t column_count;
    struct entry_column columns[SAMPLE_COLUMNS_MAX];
    struct sample_row rows[SAMPLE_ROWS_MAX];
    struct span sequence; /* the value of the header prop curtGtidSn, if there is one */
};

static uint64_t sample_state = 0x5eed;
static struct buf sample_blocks; /* pointers that sample_release frees */

static inline uint64_t sample_bits(void)
{
    sample_state ^= sample_state << 13;
    sample_state ^= sample_state >> 7;
    sample_state ^= sample_state << 17;
    return sample_state;
}

static inline size_t sample_below(size_t limit)
{
    return sample_bits() % limit;
}

static inline void *sample_keep(void *block)
{
    *(void **)buf_reserve(&sample_blocks, sizeof block) = block;
    sample_blocks.size += sizeof block;
    return block;
}

/* Zeroed, and of exactly this size so that a sanitizer sees any access beyond it. */
static inline void *sample_alloc(size_t size)
{
    return sample_keep(xcalloc(1, size));
}

static inline void sample_release(void)
{
    for (size_t i = 0; i < sample_blocks.size / sizeof(void *); i++)
        free(((void **)sample_blocks.data)[i]);
    buf_free(&sample_blocks);
}

static inline struct span sample_copy(struct span bytes)
{
    return (struct span){ memcpy(sample_alloc(bytes.size), bytes.data, bytes.size), bytes.size };
}

/* Of any width, so that every size of varint comes up. */
static inline uint64_t sample_number(void)
{
    uint64_t bits = sample_bits();
    return bits >> sample_below(64);
}

/* Valid UTF-8 with NULs, controls, quotes and backslashes in it. */
static inline struct span sample_text_of(size_t size)
{
    static const char *const rare[] = { "\"", "\\", "\x7f", "é", "雪", "😀" };
    uint8_t *text = sample_alloc(size);
    for (size_t at = 0; at < size;) {
        size_t kind = sample_below(100);
        struct span piece = span_of(kind < COUNT_OF(rare) ? rare[kind] : "");
        if (piece.size == 0 || piece.size > size - at)
            text[at++] = (uint8_t)(kind < 10 ? sample_below(' ') : ' ' + sample_below(95));
        else
            at = (size_t)((uint8_t *)mempcpy(text + at, piece.data, piece.size) - text);
    }
    return (struct span){ text, size };
}

static inline struct span sample_text(void)
{
    return sample_text_of(sample_below(sample_below(4) ? 36 : 200));
}

static inline struct span sample_text_or_unset(void)
{
    return sample_below(3) ? sample_text() : (struct span){ 0 };
}

static inline const char *sample_name(size_t unique)
{
    int width = (int)sample_below(sample_below(4) ? 24 : 150);
    return sample_keep(xasprintf("%*zu\"é", width, unique));
}

static inline struct entry_value *sample_image(size_t count)
{
    struct entry_value *values = sample_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i].state = sample_below(2) ? VALUE_PRESENT : (enum value_state)sample_below(4);
        values[i].text = sample_text(); /* which must not show in a NULL */
        values[i].updated = sample_below(2);
    }
    return values;
}

static inline void sample_add_rows(struct sample *s)
{
    struct entry *e = &s->entry;
    e->event = (enum entry_event)(EVENT_INSERT + sample_below(3));
    e->table_id = sample_number();
    e->row_count = sample_below(SAMPLE_ROWS_MAX + 1);
    s->column_count = sample_below(SAMPLE_COLUMNS_MAX + 1);
    unsigned index = 0;
    for (size_t i = 0; i < s->column_count; i++) {
        struct entry_column *c = &s->columns[i];
        c->index = index += (unsigned)sample_below(40) + (i > 0);
        c->name = sample_name(i);
        c->type = sample_name(i);
        c->key = sample_below(4) == 0;
        c->sql_type = (int)sample_below(40) - 8;
        c->sql_type_null = (int)sample_below(4000) - 2000;
        c->sql_type_promoted = (int)sample_below(16) - 8;
    }
    for (size_t i = 0; i < e->row_count; i++) {
        s->rows[i].before = e->event != EVENT_INSERT ? sample_image(s->column_count) : NULL;
        s->rows[i].after = e->event != EVENT_DELETE ? sample_image(s->column_count) : NULL;
    }
}

static inline void sample_add_statement(struct entry *e)
{
    e->event = (enum entry_event)(EVENT_INSERT + sample_below(EVENT_DINDEX));
    if (e->xa_type.data)
        e->event = sample_below(2) ? EVENT_XACOMMIT : EVENT_XAROLLBACK;
    e->is_ddl = (enum entry_flag)sample_below(3);
    e->sql = sample_text();
    e->ddl_schema = sample_text_or_unset();
}

static inline struct sample sample_new(void)
{
    struct sample s = { .sequence = sample_text_or_unset() };
    struct entry *e = &s.entry;
    e->origin.file = sample_text_or_unset();
    e->origin.offset = sample_number();
    e->origin.length = sample_number();
    e->origin.server_id = sample_number();
    e->origin.time_ms = (int64_t)sample_number();
    e->origin.gtid = sample_text_or_unset();
    e->schema = sample_text_or_unset();
    e->table = sample_text_or_unset();
    e->type = sample_below(2) ? ENTRY_ROWDATA : (enum entry_type)(ENTRY_BEGIN + sample_below(3));
    if (e->type == ENTRY_ROWDATA && sample_below(4)) {
        sample_add_rows(&s);
        return s;
    }
    if (sample_below(3) == 0) {
        e->xa_type = sample_text();
        e->xa_xid = sample_text();
    }
    if (e->type == ENTRY_BEGIN)
        e->thread_id = sample_number();
    else if (e->type == ENTRY_END)
        e->transaction_id = sample_text_or_unset();
    else
        sample_add_statement(e);
    return s;
}

/* What entry_write makes of the sample. */
static inline struct span sample_write(const struct sample *s)
{
    struct entry e = s->entry;
    struct buf rows = { 0 }, props = { 0 };
    struct entry_layout *layout = entry_layout_new(s->columns, s->column_count);
    for (size_t i = 0; i < e.row_count; i++)
        entry_add_row(&rows, layout, s->rows[i].before, s->rows[i].after);
    entry_layout_free(layout);
    if (s->sequence.data)
        entry_add_prop(&props, "curtGtidSn", s->sequence);
    e.rows = (struct span){ sample_keep(rows.data), rows.size };
    e.origin.props = (struct span){ sample_keep(props.data), props.size };

    struct entry_sizes sizes;
    size_t size = entry_measure(&e, &sizes);
    uint8_t *bytes = sample_alloc(size);
    entry_write(&e, &sizes, bytes);
    return (struct span){ bytes, size };
}

/* The same without its tag and length: the Entry alone. */
static inline struct span sample_entry(const struct sample *s)
{
    struct span field = sample_write(s);
    size_t head = 2;
    while (field.data[head - 1] & 0x80)
        head++;
    return (struct span){ field.data + head, field.size - head };
}
