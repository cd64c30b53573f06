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

struct binlog_image_cell {
    struct span stored; /* its data is NULL unless the image has a value */
    struct buf text;
    struct buf work; /* inflated bytes, or a document taken apart */
};

void binlog_image_begin(struct binlog_image *image, const struct mysql_row_codec *plan,
                        struct span present)
{
    if (plan->count > image->capacity) {
        binlog_image_free(image);
        image->values = xcalloc(plan->count, sizeof *image->values);
        image->cells = xcalloc(plan->count, sizeof *image->cells);
        image->capacity = plan->count;
    }
    image->present = present;
    image->present_count = 0;
    image->plain = true;
    for (size_t i = 0; i < plan->count; i++) {
        const struct mysql_column_codec *f = &plan->fields[i];
        image->present_count += binlog_bit_at(present, i);
        image->plain &= binlog_bit_at(present, i) && f->wanted && !f->garbled_before;
    }
}

static void free_cells(struct binlog_image *image)
{
    for (size_t i = 0; i < image->capacity; i++) {
        buf_free(&image->cells[i].text);
        buf_free(&image->cells[i].work);
    }
}

void binlog_image_end(struct binlog_image *image, const struct mysql_row_codec *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        kept += image->cells[i].text.capacity + image->cells[i].work.capacity;
    if (kept > MAX_KEPT_BYTES + plan->count * 1024)
        free_cells(image);
}

void binlog_image_free(struct binlog_image *image)
{
    free_cells(image);
    free(image->cells);
    free(image->values);
    *image = (struct binlog_image){ 0 };
}

static bool cut_short(struct error *err)
{
    return error_fatal(err, "event-malformed", "a row does not fit the table's columns");
}

static ALWAYS_INLINE bool take_stored(struct input *rows, const struct mysql_column_codec *f,
                                      struct span *stored)
{
    uint64_t size = f->size;
    if (f->counted && !(size == 1   ? input_le(rows, 1, &size)
                        : size == 2 ? input_le(rows, 2, &size)
                                    : input_le(rows, size, &size)))
        return false;
    return input_span(rows, size, stored);
}

/* Equal documents can be stored differently. For the other types it is the text that can be equal
 * where the values are not. */
static bool is_updated(const struct mysql_column_codec *f, const struct entry_value *old,
                       const struct entry_value *value)
{
    return f->kind != MYSQL_CODEC_JSON || old->state < VALUE_PRESENT ||
           !span_equal(old->text, value->text);
}

static inline bool decode_whole(struct binlog_image *image, const struct binlog_image_reading *r,
                                size_t index, const struct binlog_image *before, struct error *err)
{
    const struct mysql_column_codec *f = &r->plan->fields[index];
    struct binlog_image_cell *cell = &image->cells[index];
    struct entry_value *value = &image->values[index];
    if (f->compressed && !binlog_inflate_packed(cell->stored, r->format->max_inflated_bytes,
                                                &cell->work, &cell->stored, err))
        return false;
    if (before && before->cells[index].stored.data &&
        span_equal(before->cells[index].stored, cell->stored)) {
        *value = before->values[index];
        value->updated = false;
        return true;
    }
    if (!mysql_value_decode(f, cell->stored,
                            &(struct mysql_value_context){ r->format, &cell->text, value, err }))
        return false;
    value->updated = !before || is_updated(f, &before->values[index], value);
    return true;
}

static bool decode_changes(struct binlog_image *image, const struct binlog_image_reading *r,
                           size_t index, const struct binlog_image *before, struct error *err)
{
    struct binlog_image_cell *cell = &image->cells[index];
    struct span document = before->cells[index].stored;
    if (!document.data)
        return true; /* it stays absent: see binlog_image_lacks */
    cell->text.size = 0;
    if (!mysql_jsonb_diff_apply(&cell->text, document, cell->stored, r->format, &cell->work, err))
        return false;
    struct entry_value *value = &image->values[index];
    *value = (struct entry_value){ .text = buf_span(&cell->text), .state = VALUE_PRESENT };
    value->updated = is_updated(&r->plan->fields[index], &before->values[index], value);
    return true;
}

static bool take_options(struct binlog_image_reading *r, struct span *partial)
{
    uint64_t options;
    return input_packed(&r->rows, &options) && options <= OPTION_PARTIAL_JSON &&
           (!options || input_span(&r->rows, (r->plan->json_count + 7) / 8, partial));
}

/* Reads any image. */
static bool read_any(struct binlog_image *image, struct binlog_image_reading *r,
                     const struct binlog_image *before, struct error *err)
{
    const struct mysql_row_codec *plan = r->plan;
    struct span partial = { 0 }, nulls;
    if ((before && r->partial_json && !take_options(r, &partial)) ||
        !input_span(&r->rows, (image->present_count + 7) / 8, &nulls))
        return cut_short(err);

    image->partial = partial;
    bool complete = image->present_count == plan->count;
    for (size_t i = 0, place = 0, documents = 0; i < plan->count; i++) {
        const struct mysql_column_codec *f = &plan->fields[i];
        struct entry_value *value = &image->values[i];
        struct span *stored = &image->cells[i].stored;
        bool changes =
            partial.data && f->kind == MYSQL_CODEC_JSON && binlog_bit_at(partial, documents++);
        value->state = VALUE_ABSENT;
        stored->data = NULL;
        if (!complete && !binlog_bit_at(image->present, i))
            continue;
        if (binlog_bit_at(nulls, place++)) {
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
            return error_prefix(err, "column `%s`", mysql_row_codec_column_name(plan, i));
    }
    return true;
}

/* Reads a whole image that has no before image to be compared with, as most have not. */
static bool read_alone(struct binlog_image *image, struct binlog_image_reading *r,
                       struct error *err)
{
    const struct mysql_column_codec *fields = r->plan->fields;
    const size_t count = r->plan->count;
    struct entry_value *values = image->values;
    struct binlog_image_cell *cells = image->cells;
    struct input rows = r->rows;
    struct span nulls, stored, text;
    if (!input_span(&rows, (count + 7) / 8, &nulls))
        return cut_short(err);
    for (size_t i = 0; i < count; i++) {
        const struct mysql_column_codec *f = &fields[i];
        if (binlog_bit_at(nulls, i)) {
            cells[i].stored.data = NULL;
            values[i] = (struct entry_value){ .state = VALUE_NULL, .updated = true };
            continue;
        }
        if (!take_stored(&rows, f, &stored))
            return cut_short(err);
        cells[i].stored = stored;
        if (mysql_value_decode_quickly(f, stored, &cells[i].text, &text))
            values[i] = (struct entry_value){ text, VALUE_PRESENT, true };
        else if (!decode_whole(image, r, i, NULL, err))
            return error_prefix(err, "column `%s`", mysql_row_codec_column_name(r->plan, i));
    }
    r->rows = rows;
    return true;
}

bool binlog_image_read(struct binlog_image *image, struct binlog_image_reading *r,
                       const struct binlog_image *before, struct error *err)
{
    return !before && image->plain ? read_alone(image, r, err) : read_any(image, r, before, err);
}

enum mysql_image_lack binlog_image_lacks(const struct binlog_image *after,
                                         const struct binlog_image *before,
                                         const struct mysql_row_codec *plan)
{
    enum mysql_image_lack lack = MYSQL_LACKS_NOTHING;
    for (size_t i = 0, documents = 0; i < plan->count; i++) {
        const struct mysql_column_codec *f = &plan->fields[i];
        struct span old = before->cells[i].stored, new = after->cells[i].stored;
        bool changes = after->partial.data && f->kind == MYSQL_CODEC_JSON &&
                       binlog_bit_at(after->partial, documents++);
        if (f->key && old.data && new.data && !span_equal(old, new))
            return MYSQL_LACKS_ALL;
        if (changes && f->readable && !old.data && new.data &&new.size > 0)
            lack = MYSQL_LACKS_CHANGED;
    }
    return lack;
}

/* A current row ends at the last second that the server's TIMESTAMP can hold. */
bool binlog_image_is_history(const struct binlog_image *image, const struct mysql_row_codec *plan)
{
    struct span end = image->cells[plan->row_end - plan->fields].stored;
    struct input c = input_over(end);
    uint64_t seconds;
    return end.data && input_be(&c, 4, &seconds) && seconds != INT32_MAX && seconds != UINT32_MAX;
}
