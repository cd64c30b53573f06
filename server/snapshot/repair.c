#include "snapshot/repair.h"

#include <stdlib.h>

#include "protocol/alloc.h"

/* Where each of the table's key columns stands among the order's. */
static bool find_places(const struct snapshot_request *o, const struct table_reader_info *shape,
                        size_t *places, struct error *err)
{
    size_t given = 0, found = 0;
    struct span name;
    for (struct input c = input_over(buf_span(&o->columns)); counted_part_next(&c, &name);
         given++) {
        for (size_t i = 0; i < shape->key.count; i++) {
            if (places[i] == 0 && span_equal(name, span_of(shape->key.parts[i].column->name))) {
                places[i] = given + 1;
                found++;
            }
        }
    }
    if (found > 0 && found == given && found == shape->key.count)
        return true;
    error_set(err, "the columns given are not the key by which the table is read");
    return error_hint(err, "Send the whole table with canalctl snapshot.");
}

static bool next_values(struct input *c, struct span *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!counted_part_next(c, &values[i]))
            return false;
    }
    return true;
}

bool snapshot_repair_begin(struct snapshot_task *j, const struct table_reader_ops *ops,
                           struct table_reader *scanner, const struct table_reader_info *shape,
                           struct error *err)
{
    size_t count = shape->key.count, *places = xcalloc(count + 1, sizeof *places);
    struct span *values = xcalloc(count + 1, sizeof *values);
    struct buf key = { 0 }, text = { 0 };
    bool good = find_places(&j->order, shape, places, err);
    for (struct input c = input_over(buf_span(&j->order.values));
         good && next_values(&c, values, count);) {
        key.size = 0;
        for (size_t i = 0; good && i < count; i++) {
            text.size = 0;
            good = ops->parse_key(scanner, i, values[places[i] - 1], &text, err);
            counted_part_add(&key, buf_span(&text));
        }
        if (good)
            snapshot_task_reread(j, buf_span(&key), true);
    }
    buf_free(&text);
    buf_free(&key);
    free(values);
    free(places);
    return good;
}
