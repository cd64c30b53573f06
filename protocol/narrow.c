#include "protocol/narrow.h"

#include "protocol/fields.h"
#include "protocol/view.h"

static void add_field(struct buf *to, unsigned field, struct span value)
{
    struct wire w = wire_append(to, wire_field_size(field, value.size));
    wire_bytes(&w, field, value);
    wire_finish(&w, to);
}

/* Every field of message is a Column. */
static bool narrow_columns(struct buf *to, struct span message, narrow_column_fn *keeps, void *arg)
{
    unsigned field;
    for (struct span column, name; view_next_field(&message, &field, &column);) {
        struct view_list names = view_list(column, COLUMN_NAME);
        if (!view_next(&names, &name))
            return false;
        if (keeps(arg, name))
            add_field(to, field, column);
    }
    return message.size == 0;
}

/* Makes what follows offset in b the value of a field. */
static void wrap_as_field(struct buf *b, size_t offset, unsigned field)
{
    size_t size = b->size - offset, head = wire_field_size(field, size) - size;
    buf_reserve(b, head);
    memmove(b->data + offset + head, b->data + offset, size);
    struct wire w = wire_writer(b->data + offset);
    wire_open(&w, field, size);
    b->size += head;
}

bool narrow_rows(struct buf *to, const struct entry *e, narrow_column_fn *keeps, void *arg)
{
    struct view_list rows = view_rows(e);
    for (struct span row; view_next(&rows, &row);) {
        size_t offset = to->size;
        if (!narrow_columns(to, row, keeps, arg))
            return false;
        wrap_as_field(to, offset, CHANGE_ROW_DATAS);
    }
    return !rows.broken;
}

bool narrow_absent(struct buf *to, struct span routing, narrow_column_fn *keeps, void *arg)
{
    return narrow_columns(to, routing, keeps, arg);
}

bool narrow_emptied(struct buf *to, struct span routing,
                    bool (*keeps)(void *arg, struct span schema, struct span table), void *arg)
{
    struct view_list tables = view_list(routing, ROUTING_EMPTIED);
    for (struct span pair; view_next(&tables, &pair);) {
        struct span schema = span_of(""), table = span_of("");
        if (!view_bytes(pair, PAIR_KEY, &schema) || !view_bytes(pair, PAIR_VALUE, &table))
            return false;
        if (keeps(arg, schema, table))
            add_field(to, ROUTING_EMPTIED, pair);
    }
    return !tables.broken;
}
