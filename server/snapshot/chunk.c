/* A read shows each row as of some point between the two watermarks. Every change between them is
 * applied to the chunk in order, whether or not the read saw it, so that each row ends as it is at
 * the high watermark:
 *
 *     a delete or an insert     the row is dropped: the change itself tells consumers all
 *     an update of its key      the row is dropped, and is read again under its new key
 *     another update            the row takes the new values, so that a consumer which ignored an
 *                               update of a row that it lacked still gets the row
 *     one with partial images   the row is read again; if it is changed under that read too, it
 *                               takes the values that the image has, or a busy row would starve */
#include "snapshot/chunk.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"

struct chunk_slot {
    size_t start, size; /* in chunk.rows */
    struct buf *newer;  /* if set, the updated row, which replaces those bytes */
    bool dropped;
};

struct chunk {
    struct chunk_rules rules;
    struct buf rows, slots;
    size_t newer_bytes;
    bool indexed;
    struct map index;   /* key -> struct chunk_slot */
    struct map missing; /* the keys for chunk_lacks; the values mean nothing */
    struct buf scratch;
};

static struct chunk_slot *slot_at(const struct chunk *c, size_t index)
{
    return (struct chunk_slot *)c->slots.data + index;
}

size_t chunk_count(const struct chunk *c)
{
    return c->slots.size / sizeof(struct chunk_slot);
}

size_t chunk_bytes(const struct chunk *c)
{
    return c->rows.size;
}

struct chunk *chunk_new(void)
{
    return xcalloc(1, sizeof(struct chunk));
}

void chunk_clear(struct chunk *c)
{
    for (size_t i = 0; c->indexed && i < chunk_count(c); i++) {
        if (slot_at(c, i)->newer)
            buf_free(slot_at(c, i)->newer);
        free(slot_at(c, i)->newer);
    }
    map_clear(&c->index, NULL);
    map_clear(&c->missing, NULL);
    if (c->rows.size > c->rules.max_bytes * 2)
        buf_free(&c->rows);
    buf_clear(&c->scratch);
    c->rows.size = c->slots.size = c->newer_bytes = 0;
    c->indexed = false;
}

void chunk_free(struct chunk *c)
{
    if (!c)
        return;
    chunk_clear(c);
    buf_free(&c->rows);
    buf_free(&c->slots);
    buf_free(&c->scratch);
    free(c);
}

void chunk_begin(struct chunk *c, const struct chunk_rules *rules)
{
    chunk_clear(c);
    c->rules = *rules;
}

bool chunk_add(struct chunk *c, const struct entry_layout *layout, const struct entry_value *values)
{
    if (c->rows.size >= c->rules.max_bytes) {
        if (!c->rules.spill || !c->rules.spill(c->rules.arg))
            return false;
        chunk_clear(c);
    }
    struct chunk_slot slot = { .start = c->rows.size };
    entry_add_row(&c->rows, layout, NULL, values);
    slot.size = c->rows.size - slot.start;
    buf_add(&c->slots, &slot, sizeof slot);
    return true;
}

bool chunk_add_encoded(struct chunk *c, struct span row)
{
    if (c->rows.size >= c->rules.max_bytes)
        return false;
    buf_add(&c->slots, &(struct chunk_slot){ .start = c->rows.size, .size = row.size },
            sizeof(struct chunk_slot));
    buf_add_span(&c->rows, row);
    return true;
}

static struct span bytes_of(const struct chunk *c, const struct chunk_slot *slot)
{
    return slot->newer ? buf_span(slot->newer)
                       : (struct span){ c->rows.data + slot->start, slot->size };
}

static struct view_list image_of(const struct chunk *c, const struct chunk_slot *slot)
{
    return row_image_of(bytes_of(c, slot));
}

/* Builds the index of keys on first use. */
static struct chunk_slot *find_slot(struct chunk *c, struct span key)
{
    for (size_t i = 0; !c->indexed && i < chunk_count(c); i++) {
        if (row_key_build(image_of(c, slot_at(c, i)), NULL, c->rules.key_names, &c->scratch))
            map_put(&c->index, buf_span(&c->scratch), slot_at(c, i));
    }
    c->indexed = true;
    return map_get(&c->index, key);
}

void chunk_expect(struct chunk *c, struct span key)
{
    if (!find_slot(c, key))
        map_put(&c->missing, key, c);
}

bool chunk_lacks(const struct chunk *c, struct span key)
{
    return map_get(&c->missing, key) != NULL;
}

/* Drops the row with that key. Returns whether the chunk still had it. */
static bool drop_row(struct chunk *c, const struct buf *key)
{
    struct chunk_slot *slot = find_slot(c, buf_span(key));
    map_remove(&c->missing, buf_span(key));
    bool present = slot && !slot->dropped;
    if (present)
        slot->dropped = true;
    return present;
}

static void merge_row(struct chunk *c, struct chunk_slot *slot, struct view_list after)
{
    struct view_list image = image_of(c, slot);
    if (!slot->newer)
        slot->newer = xcalloc(1, sizeof *slot->newer);
    c->newer_bytes -= slot->newer->capacity;
    row_image_merge(slot->newer, image, after, &c->scratch);
    c->newer_bytes += slot->newer->capacity;
}

static bool is_whole(const struct chunk *c, struct view_list image)
{
    return row_image_is_whole(image, c->rules.column_count);
}

/* Without a before image, a JSON value may come as an expression that edits the old one. */
static bool may_have_json_diff(struct view_list image)
{
    for (struct view_column column; view_next_column(&image, &column);) {
        if (span_equal(column.type, span_of("json")))
            return true;
    }
    return false;
}

static bool can_merge(const struct chunk *c, struct span row)
{
    if (c->newer_bytes > c->rules.max_bytes)
        return false;
    return (is_whole(c, view_before(row)) && is_whole(c, view_after(row))) ||
           (c->rules.is_reread && !may_have_json_diff(view_after(row)));
}

bool chunk_apply(struct chunk *c, const struct row_keys *change)
{
    if (change->event == EVENT_INSERT)
        return drop_row(c, &change->after) && !is_whole(c, view_after(change->row));
    if (change->event == EVENT_DELETE) {
        drop_row(c, &change->before);
        return false;
    }
    if (row_keys_differ(change)) {
        bool had_old = drop_row(c, &change->before);
        return drop_row(c, &change->after) || had_old;
    }
    struct chunk_slot *slot = find_slot(c, buf_span(&change->before));
    if (!slot || slot->dropped || !can_merge(c, change->row))
        return drop_row(c, &change->before);
    merge_row(c, slot, view_after(change->row));
    return false;
}

bool chunk_next_run(const struct chunk *c, size_t *at, size_t run_bytes, struct span *rows,
                    size_t *count)
{
    size_t end = chunk_count(c);
    while (*at < end && slot_at(c, *at)->dropped)
        ++*at;
    if (*at == end)
        return false;
    size_t first = (*at)++;
    *rows = bytes_of(c, slot_at(c, first));
    for (; !slot_at(c, first)->newer && *at < end; ++*at) {
        const struct chunk_slot *slot = slot_at(c, *at);
        if (slot->dropped || slot->newer || rows->size + slot->size > run_bytes)
            break;
        rows->size += slot->size;
    }
    *count = *at - first;
    return true;
}
