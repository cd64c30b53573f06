/* Rows in wire form. Every value that the daemon delivers passes through this file.
 *
 * canal's format repeats a column's name and types in every row, so most of a Column is the same
 * each time. The layout holds those parts ready made:
 *
 *   tag size | index sqlType name isKey updated isNull | tag size text | mysqlType
 *            |<--------------- head ----------------->|  not for NULL |<- tail ->|
 *
 * There is one head for each state of a value, and `updated` is patched after the copy. Heads and
 * tails are copied in whole blocks, which needs no call and seldom a loop. What a block writes past
 * the end is overwritten by the next part, or falls in the slack reserved after the row. */
#include "protocol/entry.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/fields.h"
#include "protocol/wire.h"

enum {
    BLOCK = 32,
    UPDATED_FROM_END = 3, /* where a head has that flag's value: isNull takes the last two bytes */
    ONE_BYTE_SIZES = 128,
    TAG_AND_SIZE = 2, /* of a field with a number below 16 and a size below ONE_BYTE_SIZES */
};

/* Prepared bytes, which may be read up to the end of their last block. */
struct entry_fragment {
    const uint8_t *data;
    size_t size;
};

struct entry_layout_column {
    struct entry_fragment heads[VALUE_PROMOTED + 1], tail;
    bool hidden, required;
};

struct entry_layout {
    uint8_t *bytes; /* what the parts point into */
    size_t count;
    struct entry_layout_column columns[];
};

static struct entry_fragment prepare_head(struct wire *w, const struct entry_column *c,
                                          int sql_type, bool null)
{
    const uint8_t *start = w->at;
    wire_number(w, COLUMN_INDEX, c->index);
    wire_number(w, COLUMN_SQL_TYPE, (uint64_t)sql_type);
    wire_bytes(w, COLUMN_NAME, span_of(c->name));
    wire_number(w, COLUMN_IS_KEY, c->key);
    wire_number(w, COLUMN_UPDATED, false);
    wire_number(w, COLUMN_IS_NULL, null);
    return (struct entry_fragment){ start, w->counting ? 0 : (size_t)(w->at - start) };
}

static void prepare_column(struct wire *w, const struct entry_column *c,
                           struct entry_layout_column *prepared)
{
    prepared->hidden = c->hidden;
    prepared->heads[VALUE_PRESENT] = prepare_head(w, c, c->sql_type, false);
    prepared->heads[VALUE_NULL] = prepare_head(w, c, c->sql_type_null, true);
    prepared->heads[VALUE_PROMOTED] = prepare_head(w, c, c->sql_type_promoted, false);
    const uint8_t *start = w->at;
    wire_bytes(w, COLUMN_MYSQL_TYPE, span_of(c->type));
    prepared->tail = (struct entry_fragment){ start, w->counting ? 0 : (size_t)(w->at - start) };
}

struct entry_layout *entry_layout_new(const struct entry_column *columns, size_t count)
{
    struct entry_layout *layout =
        xcalloc(1, sizeof *layout + count * sizeof(struct entry_layout_column));
    layout->count = count;

    struct wire counter = wire_counter();
    for (size_t i = 0; i < count; i++)
        prepare_column(&counter, &columns[i], &layout->columns[i]);
    layout->bytes = xcalloc(counter.size + BLOCK, 1);
    struct wire w = wire_writer(layout->bytes);
    for (size_t i = 0; i < count; i++)
        prepare_column(&w, &columns[i], &layout->columns[i]);
    return layout;
}

void entry_layout_free(struct entry_layout *layout)
{
    if (layout)
        free(layout->bytes);
    free(layout);
}

void entry_layout_set_required(struct entry_layout *layout, size_t column)
{
    layout->columns[column].required = true;
}

static bool same_value(const struct entry_value *old, const struct entry_value *new)
{
    if (old->state == VALUE_ABSENT || new->state == VALUE_ABSENT)
        return false;
    if (old->state == VALUE_NULL || new->state == VALUE_NULL)
        return old->state == new->state;
    return span_equal(old->text, new->text);
}

void entry_mark_updated(const struct entry_value *before, struct entry_value *after, size_t count)
{
    for (size_t i = 0; i < count; i++)
        after[i].updated = !before || !same_value(&before[i], &after[i]);
}

/* As wire_field_size, but quicker for what is short. */
static ALWAYS_INLINE size_t field_size(size_t size)
{
    if (__builtin_expect(size < ONE_BYTE_SIZES, true))
        return TAG_AND_SIZE + size;
    return 1 + wire_varint_size(size) + size;
}

static ALWAYS_INLINE size_t column_size(const struct entry_layout_column *c,
                                        const struct entry_value *v)
{
    size_t size = c->heads[v->state].size + c->tail.size;
    return v->state == VALUE_NULL ? size : size + field_size(v->text.size);
}

static ALWAYS_INLINE size_t image_size(const struct entry_layout *layout,
                                       const struct entry_value *v)
{
    size_t size = 0;
    for (const struct entry_layout_column *c = layout->columns, *end = c + layout->count; c < end;
         c++, v++)
        if (v->state != VALUE_ABSENT)
            size += field_size(column_size(c, v));
    return size;
}

static ALWAYS_INLINE void put_part(struct wire *w, struct entry_fragment part)
{
    memcpy(w->at, part.data, BLOCK);
    for (size_t done = BLOCK; __builtin_expect(done < part.size, false); done += BLOCK)
        memcpy(w->at + done, part.data + done, BLOCK);
    w->at += part.size;
}

static ALWAYS_INLINE void put_image(struct wire *w, unsigned field,
                                    const struct entry_layout *layout, const struct entry_value *v)
{
    for (const struct entry_layout_column *c = layout->columns, *end = c + layout->count; c < end;
         c++, v++) {
        /* Copies, since the compiler must assume that any byte written changes the originals. */
        const struct entry_value value = *v;
        if (value.state == VALUE_ABSENT)
            continue;
        const struct entry_fragment head = c->heads[value.state], tail = c->tail;
        wire_open(w, field, column_size(c, &value));
        put_part(w, head);
        if (field == ROWDATA_AFTER)
            w->at[-UPDATED_FROM_END] = value.updated;
        if (value.state != VALUE_NULL) {
            wire_open(w, COLUMN_VALUE, value.text.size);
            wire_raw(w, value.text);
        }
        put_part(w, tail);
    }
}

void entry_add_row(struct buf *rows, const struct entry_layout *layout,
                   const struct entry_value *before, const struct entry_value *after)
{
    size_t size = 0;
    if (before)
        size += image_size(layout, before);
    if (after)
        size += image_size(layout, after);

    struct wire w = wire_append(rows, 1 + WIRE_VARINT_MAX + size + BLOCK);
    wire_open(&w, CHANGE_ROW_DATAS, size);
    if (before)
        put_image(&w, ROWDATA_BEFORE, layout, before);
    if (after)
        put_image(&w, ROWDATA_AFTER, layout, after);
    wire_finish(&w, rows);
}

void entry_add_encoded_row(struct buf *rows, struct span row)
{
    struct wire w = wire_append(rows, wire_field_size(CHANGE_ROW_DATAS, row.size));
    wire_bytes(&w, CHANGE_ROW_DATAS, row);
    wire_finish(&w, rows);
}

/* A head is a whole Column without a value or a type. */
static void add_head(struct buf *routing, unsigned field, const struct entry_layout_column *c)
{
    struct span head = { c->heads[VALUE_NULL].data, c->heads[VALUE_NULL].size };
    struct wire w = wire_append(routing, wire_field_size(field, head.size));
    wire_bytes(&w, field, head);
    wire_finish(&w, routing);
}

void entry_add_absent(struct buf *routing, const struct entry_layout *layout,
                      const struct entry_value *before, const struct entry_value *after)
{
    const struct entry_value *first = before ? before : after;
    for (size_t i = 0; first && i < layout->count; i++) {
        if (first[i].state != VALUE_ABSENT || layout->columns[i].hidden)
            continue;
        add_head(routing, ROUTING_ABSENT, &layout->columns[i]);
        if (layout->columns[i].required && after && after[i].state == VALUE_ABSENT)
            add_head(routing, ROUTING_UNLOGGED, &layout->columns[i]);
    }
}
