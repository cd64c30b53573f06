#include "snapshot/row_keys.h"

#include "protocol/fields.h"
#include "protocol/update.h"
#include "snapshot/request.h"

static bool find_column(struct view_list image, struct span name, struct view_column *column)
{
    while (view_next_column(&image, column)) {
        if (span_equal(column->name, name))
            return true;
    }
    return false;
}

bool row_key_build(struct view_list image, const struct view_list *fallback, struct span names,
                   struct buf *key)
{
    struct span name;
    key->size = 0;
    for (struct input c = input_over(names); counted_part_next(&c, &name);) {
        struct view_column column;
        if (!find_column(image, name, &column) &&
            !(fallback && find_column(*fallback, name, &column)))
            return false;
        counted_part_add(key, column.value);
    }
    return true;
}

bool row_keys_read(struct row_keys *keys, enum entry_event event, struct span row,
                   struct span names)
{
    struct view_list before = view_before(row), after = view_after(row);
    keys->event = event;
    keys->row = row;
    keys->before.size = keys->after.size = 0;
    if (event == EVENT_INSERT) {
        if (!row_key_build(after, NULL, names, &keys->after))
            keys->after.size = 0;
        return true;
    }
    return row_key_build(before, NULL, names, &keys->before) &&
           (event == EVENT_DELETE || row_key_build(after, &before, names, &keys->after));
}

bool row_keys_are_lossy(const struct row_keys *keys)
{
    struct span key = buf_span(&keys->after);
    return memmem(key.data, key.size, "\xEF\xBF\xBD", 3) != NULL;
}

void row_keys_free(struct row_keys *keys)
{
    buf_free(&keys->before);
    buf_free(&keys->after);
}

bool row_image_is_whole(struct view_list image, size_t column_count)
{
    size_t count = 0;
    for (struct span column; view_next(&image, &column);)
        count++;
    return count == column_count;
}

static bool is_logged(const struct view_column *column, struct span unlogged)
{
    return (size_t)column->index >= unlogged.size || !unlogged.data[column->index];
}

size_t row_image_count_logged(struct view_list image, struct span unlogged)
{
    size_t count = 0;
    for (struct view_column column; view_next_column(&image, &column);)
        count += is_logged(&column, unlogged);
    return count;
}

void row_image_merge(struct buf *row, struct view_list image, struct view_list newer,
                     struct buf *scratch)
{
    struct view_column old, new;
    bool has_new = view_next_column(&newer, &new);
    scratch->size = 0;
    while (view_next_column(&image, &old)) {
        while (has_new && new.index < old.index)
            has_new = view_next_column(&newer, &new);
        struct view_column column = has_new && new.index == old.index ? new : old;
        column.updated = true;
        update_add_column(scratch, ROWDATA_AFTER, &column);
    }
    row->size = 0;
    struct wire w = wire_append(row, wire_field_size(CHANGE_ROW_DATAS, scratch->size));
    wire_bytes(&w, CHANGE_ROW_DATAS, buf_span(scratch));
    wire_finish(&w, row);
}

struct view_list row_image_of(struct span row)
{
    struct view_list rows = view_list(row, CHANGE_ROW_DATAS);
    return view_after(view_next(&rows, &row) ? row : span_of(""));
}

struct span row_image_values(struct span row, struct buf *values)
{
    return row_image_logged_values(row, span_of(""), values);
}

struct span row_image_logged_values(struct span row, struct span unlogged, struct buf *values)
{
    struct view_list image = row_image_of(row);
    values->size = 0;
    for (struct view_column column; view_next_column(&image, &column);) {
        if (!is_logged(&column, unlogged))
            continue;
        buf_add_byte(values, column.null);
        if (!column.null)
            counted_part_add(values, column.value);
    }
    return buf_span(values);
}
