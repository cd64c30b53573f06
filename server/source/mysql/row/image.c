/* A row image:
 *
 *   [options, and a bit for each JSON column of the table] | a null bit for each present column |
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
    struct span stored; /* stored.data is NULL unless the image has a value */
    struct buf text;
    struct buf work; /* inflated bytes, or the nodes of mysql_jsonb_diff_apply() */
};

void binlog_image_begin(struct binlog_image *image, const struct mysql_row_codec *codec,
                        struct span present)
{
    if (codec->count > image->capacity) {
        binlog_image_free(image);
        image->values = xcalloc(codec->count, sizeof *image->values);
        image->cells = xcalloc(codec->count, sizeof *image->cells);
        image->capacity = codec->count;
    }
    image->present = present;
    image->present_count = 0;
    image->plain = true;
    for (size_t i = 0; i < codec->count; i++) {
        const struct mysql_column_codec *column = &codec->columns[i];
        image->present_count += binlog_bit_at(present, i);
        image->plain &= binlog_bit_at(present, i) && column->delivered && !column->garbled_before;
    }
}

static void free_cells(struct binlog_image *image)
{
    for (size_t i = 0; i < image->capacity; i++) {
        buf_free(&image->cells[i].text);
        buf_free(&image->cells[i].work);
    }
}

void binlog_image_end(struct binlog_image *image, const struct mysql_row_codec *codec)
{
    size_t kept = 0;
    for (size_t i = 0; i < codec->count; i++)
        kept += image->cells[i].text.capacity + image->cells[i].work.capacity;
    if (kept > MAX_KEPT_BYTES + codec->count * 1024)
        free_cells(image);
}

void binlog_image_free(struct binlog_image *image)
{
    free_cells(image);
    free(image->cells);
    free(image->values);
    *image = (struct binlog_image){ 0 };
}

static bool fail_truncated(struct error *err)
{
    return error_fatal(err, "event-malformed", "a row does not fit the table's columns");
}

static ALWAYS_INLINE bool read_stored(struct input *rows, const struct mysql_column_codec *column,
                                      struct span *stored)
{
    uint64_t size = column->size;
    if (column->counted && !(size == 1   ? input_le(rows, 1, &size)
                             : size == 2 ? input_le(rows, 2, &size)
                                         : input_le(rows, size, &size)))
        return false;
    return input_span(rows, size, stored);
}

/* For a column whose stored bytes differ between the images: whether its value does too. Only JSON
 * is compared by text, because equal documents can be stored differently. Values of other types can
 * differ and still have the same text. */
static bool is_updated(const struct mysql_column_codec *column, const struct entry_value *old,
                       const struct entry_value *value)
{
    return column->kind != MYSQL_CODEC_JSON || old->state < VALUE_PRESENT ||
           !span_equal(old->text, value->text);
}

static inline bool decode_whole(struct binlog_image *image, const struct binlog_image_reader *r,
                                size_t index, const struct binlog_image *before, struct error *err)
{
    const struct mysql_column_codec *column = &r->codec->columns[index];
    struct binlog_image_cell *cell = &image->cells[index];
    struct entry_value *value = &image->values[index];
    if (column->compressed && !binlog_inflate_packed(cell->stored, r->format->max_inflated_bytes,
                                                     &cell->work, &cell->stored, err))
        return false;
    if (before && before->cells[index].stored.data &&
        span_equal(before->cells[index].stored, cell->stored)) {
        *value = before->values[index];
        value->updated = false;
        return true;
    }
    if (!mysql_value_decode(column, cell->stored,
                            &(struct mysql_value_context){ r->format, &cell->text, value, err }))
        return false;
    value->updated = !before || is_updated(column, &before->values[index], value);
    return true;
}

static bool decode_diffs(struct binlog_image *image, const struct binlog_image_reader *r,
                         size_t index, const struct binlog_image *before, struct error *err)
{
    struct binlog_image_cell *cell = &image->cells[index];
    struct span document = before->cells[index].stored;
    if (!document.data)
        return true; /* the value stays absent: see binlog_image_lacks() */
    cell->text.size = 0;
    if (!mysql_jsonb_diff_apply(&cell->text, document, cell->stored, r->format, &cell->work, err))
        return false;
    struct entry_value *value = &image->values[index];
    *value = (struct entry_value){ .text = buf_span(&cell->text), .state = VALUE_PRESENT };
    value->updated = is_updated(&r->codec->columns[index], &before->values[index], value);
    return true;
}

static bool read_options(struct binlog_image_reader *r, struct span *partial)
{
    uint64_t options;
    return input_packed(&r->rows, &options) && options <= OPTION_PARTIAL_JSON &&
           (!options || input_span(&r->rows, (r->codec->json_count + 7) / 8, partial));
}

/* The general case of binlog_image_read(). */
static bool read_any(struct binlog_image *image, struct binlog_image_reader *r,
                     const struct binlog_image *before, struct error *err)
{
    const struct mysql_row_codec *codec = r->codec;
    struct span partial = { 0 }, nulls;
    if ((before && r->partial_json && !read_options(r, &partial)) ||
        !input_span(&r->rows, (image->present_count + 7) / 8, &nulls))
        return fail_truncated(err);

    image->partial = partial;
    bool complete = image->present_count == codec->count;
    for (size_t i = 0, null_bit = 0, json_index = 0; i < codec->count; i++) {
        const struct mysql_column_codec *column = &codec->columns[i];
        struct entry_value *value = &image->values[i];
        struct span *stored = &image->cells[i].stored;
        bool has_diffs = partial.data && column->kind == MYSQL_CODEC_JSON &&
                         binlog_bit_at(partial, json_index++);
        value->state = VALUE_ABSENT;
        stored->data = NULL;
        if (!complete && !binlog_bit_at(image->present, i))
            continue;
        if (binlog_bit_at(nulls, null_bit++)) {
            *value = (struct entry_value){
                .state = column->delivered ? VALUE_NULL : VALUE_ABSENT,
                .updated = !before || before->values[i].state != VALUE_NULL,
            };
            continue;
        }
        if (!read_stored(&r->rows, column, stored))
            return fail_truncated(err);
        if (column->garbled_before && r->update && !before)
            stored->data = NULL;
        else if (column->delivered && !(has_diffs ? decode_diffs(image, r, i, before, err)
                                                  : decode_whole(image, r, i, before, err)))
            return error_prefix(err, "column `%s`", mysql_row_codec_column_name(codec, i));
    }
    return true;
}

/* The fast case of binlog_image_read(): image->plain is set, and there is no before image to
 * compare with. */
static bool read_plain(struct binlog_image *image, struct binlog_image_reader *r, struct error *err)
{
    const struct mysql_column_codec *columns = r->codec->columns;
    const size_t count = r->codec->count;
    struct entry_value *values = image->values;
    struct binlog_image_cell *cells = image->cells;
    struct input rows = r->rows;
    struct span nulls, stored, text;
    if (!input_span(&rows, (count + 7) / 8, &nulls))
        return fail_truncated(err);
    for (size_t i = 0; i < count; i++) {
        const struct mysql_column_codec *column = &columns[i];
        if (binlog_bit_at(nulls, i)) {
            cells[i].stored.data = NULL;
            values[i] = (struct entry_value){ .state = VALUE_NULL, .updated = true };
            continue;
        }
        if (!read_stored(&rows, column, &stored))
            return fail_truncated(err);
        cells[i].stored = stored;
        if (mysql_value_decode_quickly(column, stored, &cells[i].text, &text))
            values[i] = (struct entry_value){ text, VALUE_PRESENT, true };
        else if (!decode_whole(image, r, i, NULL, err))
            return error_prefix(err, "column `%s`", mysql_row_codec_column_name(r->codec, i));
    }
    r->rows = rows;
    return true;
}

bool binlog_image_read(struct binlog_image *image, struct binlog_image_reader *r,
                       const struct binlog_image *before, struct error *err)
{
    return !before && image->plain ? read_plain(image, r, err) : read_any(image, r, before, err);
}

enum mysql_image_lack binlog_image_lacks(const struct binlog_image *after,
                                         const struct binlog_image *before,
                                         const struct mysql_row_codec *codec)
{
    enum mysql_image_lack lack = MYSQL_LACKS_NOTHING;
    for (size_t i = 0, json_index = 0; i < codec->count; i++) {
        const struct mysql_column_codec *column = &codec->columns[i];
        struct span old = before->cells[i].stored, now = after->cells[i].stored;
        bool has_diffs = after->partial.data && column->kind == MYSQL_CODEC_JSON &&
                         binlog_bit_at(after->partial, json_index++);
        if (column->key && old.data && now.data && !span_equal(old, now))
            return MYSQL_LACKS_ALL;
        if (has_diffs && column->readable && !old.data && now.data && now.size > 0)
            lack = MYSQL_LACKS_CHANGED;
    }
    return lack;
}

/* A current row ends at the last second that the server's TIMESTAMP can hold. */
bool binlog_image_is_history(const struct binlog_image *image, const struct mysql_row_codec *codec)
{
    struct span end = image->cells[codec->row_end - codec->columns].stored;
    struct input c = input_over(end);
    uint64_t seconds;
    return end.data && input_be(&c, 4, &seconds) && seconds != INT32_MAX && seconds != UINT32_MAX;
}
