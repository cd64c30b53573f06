/*   [options, and a bit for each JSON column of the table] | a null bit for each present column |
 *   the present values that are not null
 *
 * A column of an update whose bytes did not change is decoded once, for both images. */
#include "source/mysql/row/image.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/inflate.h"
#include "source/mysql/row/jsonb_diff.h"
#include "source/mysql/row/value.h"

enum {
    OPTION_PARTIAL_JSON = 1,
    MAX_KEPT_BYTES = 1 << 20,
};

struct cell {
    struct span stored; /* its data is NULL unless the image has a value */
    struct buf text;
    struct buf work; /* inflated bytes, or a document taken apart */
};

void image_begin(struct image *image, const struct row_plan *plan, struct span present)
{
    if (plan->count > image->capacity) {
        image_free(image);
        image->values = xcalloc(plan->count, sizeof *image->values);
        image->cells = xcalloc(plan->count, sizeof *image->cells);
        image->capacity = plan->count;
    }
    image->present = present;
    image->present_count = 0;
    image->plain = true;
    for (size_t i = 0; i < plan->count; i++) {
        const struct field *f = &plan->fields[i];
        image->present_count += bit_at(present, i);
        image->plain &= bit_at(present, i) && f->wanted && !f->garbled_before;
    }
}

static void free_cells(struct image *image)
{
    for (size_t i = 0; i < image->capacity; i++) {
        buf_free(&image->cells[i].text);
        buf_free(&image->cells[i].work);
    }
}

void image_end(struct image *image, const struct row_plan *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        kept += image->cells[i].text.capacity + image->cells[i].work.capacity;
    if (kept > MAX_KEPT_BYTES + plan->count * 1024)
        free_cells(image);
}

void image_free(struct image *image)
{
    free_cells(image);
    free(image->cells);
    free(image->values);
    *image = (struct image){ 0 };
}

static bool cut_short(struct error *err)
{
    return error_stop(err, "event-malformed", "a row does not fit the table's columns");
}

static ALWAYS_INLINE bool take_stored(struct cursor *rows, const struct field *f,
                                      struct span *stored)
{
    uint64_t size = f->size;
    if (f->counted && !(size == 1   ? cursor_le(rows, 1, &size)
                        : size == 2 ? cursor_le(rows, 2, &size)
                                    : cursor_le(rows, size, &size)))
        return false;
    return cursor_span(rows, size, stored);
}

/* Equal documents can be stored differently. For the other types it is the text that can be equal
 * where the values are not. */
static bool is_updated(const struct field *f, const struct entry_value *old,
                       const struct entry_value *value)
{
    return f->kind != FIELD_JSON || old->state < VALUE_PRESENT ||
           !span_equal(old->text, value->text);
}

static inline bool decode_whole(struct image *image, const struct image_reading *r, size_t index,
                                const struct image *before, struct error *err)
{
    const struct field *f = &r->plan->fields[index];
    struct cell *cell = &image->cells[index];
    struct entry_value *value = &image->values[index];
    if (f->compressed && !inflate_packed(cell->stored, r->style->max_inflated_bytes, &cell->work,
                                         &cell->stored, err))
        return false;
    if (before && before->cells[index].stored.data &&
        span_equal(before->cells[index].stored, cell->stored)) {
        *value = before->values[index];
        value->updated = false;
        return true;
    }
    if (!value_decode(f, cell->stored, &(struct value_job){ r->style, &cell->text, value, err }))
        return false;
    value->updated = !before || is_updated(f, &before->values[index], value);
    return true;
}

static bool decode_changes(struct image *image, const struct image_reading *r, size_t index,
                           const struct image *before, struct error *err)
{
    struct cell *cell = &image->cells[index];
    struct span document = before->cells[index].stored;
    if (!document.data)
        return true; /* it stays absent: see image_lacks */
    cell->text.size = 0;
    if (!patch_apply(&cell->text, document, cell->stored, r->style, &cell->work, err))
        return false;
    struct entry_value *value = &image->values[index];
    *value = (struct entry_value){ .text = buf_span(&cell->text), .state = VALUE_PRESENT };
    value->updated = is_updated(&r->plan->fields[index], &before->values[index], value);
    return true;
}

static bool take_options(struct image_reading *r, struct span *partial)
{
    uint64_t options;
    return cursor_packed(&r->rows, &options) && options <= OPTION_PARTIAL_JSON &&
           (!options || cursor_span(&r->rows, (r->plan->json_count + 7) / 8, partial));
}

/* Reads any image. */
static bool read_any(struct image *image, struct image_reading *r, const struct image *before,
                     struct error *err)
{
    const struct row_plan *plan = r->plan;
    struct span partial = { 0 }, nulls;
    if ((before && r->partial_json && !take_options(r, &partial)) ||
        !cursor_span(&r->rows, (image->present_count + 7) / 8, &nulls))
        return cut_short(err);

    image->partial = partial;
    bool complete = image->present_count == plan->count;
    for (size_t i = 0, place = 0, documents = 0; i < plan->count; i++) {
        const struct field *f = &plan->fields[i];
        struct entry_value *value = &image->values[i];
        struct span *stored = &image->cells[i].stored;
        bool changes = partial.data && f->kind == FIELD_JSON && bit_at(partial, documents++);
        value->state = VALUE_ABSENT;
        stored->data = NULL;
        if (!complete && !bit_at(image->present, i))
            continue;
        if (bit_at(nulls, place++)) {
            *value = (struct entry_value){
                .state = f->wanted ? VALUE_NULL : VALUE_ABSENT,
                .updated = !before || before->values[i].state != VALUE_NULL,
            };
            continue;
        }
        if (!take_stored(&r->rows, f, stored))
            return cut_short(err);
        if (f->garbled_before && r->update && !before)
            stored->data = NULL;
        else if (f->wanted && !(changes ? decode_changes(image, r, i, before, err)
                                        : decode_whole(image, r, i, before, err)))
            return error_prefix(err, "column `%s`", row_plan_column_name(plan, i));
    }
    return true;
}

/* Reads a whole image that has no before image to be compared with, as most have not. */
static bool read_alone(struct image *image, struct image_reading *r, struct error *err)
{
    const struct field *fields = r->plan->fields;
    const size_t count = r->plan->count;
    struct entry_value *values = image->values;
    struct cell *cells = image->cells;
    struct cursor rows = r->rows;
    struct span nulls, stored, text;
    if (!cursor_span(&rows, (count + 7) / 8, &nulls))
        return cut_short(err);
    for (size_t i = 0; i < count; i++) {
        const struct field *f = &fields[i];
        if (bit_at(nulls, i)) {
            cells[i].stored.data = NULL;
            values[i] = (struct entry_value){ .state = VALUE_NULL, .updated = true };
            continue;
        }
        if (!take_stored(&rows, f, &stored))
            return cut_short(err);
        cells[i].stored = stored;
        if (value_decode_quickly(f, stored, &cells[i].text, &text))
            values[i] = (struct entry_value){ text, VALUE_PRESENT, true };
        else if (!decode_whole(image, r, i, NULL, err))
            return error_prefix(err, "column `%s`", row_plan_column_name(r->plan, i));
    }
    r->rows = rows;
    return true;
}

bool image_read(struct image *image, struct image_reading *r, const struct image *before,
                struct error *err)
{
    return !before && image->plain ? read_alone(image, r, err) : read_any(image, r, before, err);
}

enum lack image_lacks(const struct image *after, const struct image *before,
                      const struct row_plan *plan)
{
    enum lack lack = LACKS_NOTHING;
    for (size_t i = 0, documents = 0; i < plan->count; i++) {
        const struct field *f = &plan->fields[i];
        struct span old = before->cells[i].stored, new = after->cells[i].stored;
        bool changes =
            after->partial.data && f->kind == FIELD_JSON && bit_at(after->partial, documents++);
        if (f->key && old.data && new.data && !span_equal(old, new))
            return LACKS_ALL;
        if (changes && f->readable && !old.data && new.data &&new.size > 0)
            lack = LACKS_CHANGED;
    }
    return lack;
}

/* A current row ends at the last second that the server's TIMESTAMP can hold. */
bool image_is_history(const struct image *image, const struct row_plan *plan)
{
    struct span end = image->cells[plan->row_end - plan->fields].stored;
    struct cursor c = cursor_over(end);
    uint64_t seconds;
    return end.data && cursor_be(&c, 4, &seconds) && seconds != INT32_MAX && seconds != UINT32_MAX;
}
