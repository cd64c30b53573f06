#include "snapshot/read_back.h"

#include <stdlib.h>

#include "base/input.h"
#include "base/map.h"
#include "protocol/alloc.h"
#include "protocol/fields.h"
#include "snapshot/chunk.h"
#include "snapshot/request.h"

enum {
    MAX_KEYS = 500,      /* in one query */
    MAX_BYTES = 4 << 20, /* of one query's rows; if they take more, fewer keys are asked for */
    MAX_WAIT_MS = 64,    /* between two polls of whether a transaction is visible */
};

struct read_back {
    const struct table_reader_ops *ops;
    struct table_reader *table_reader;
    struct cancel *cancel;
    struct read_back_columns columns;
    struct buf key_names; /* for row_key_build */

    struct buf keys;   /* a counted part for each row: its key, or empty if its images lack that */
    size_t next, read; /* offsets in keys: of the next row to fill, and of the first not read */
    struct chunk *chunk;
    struct map rows; /* key -> struct span, of the row in chunk; empty if several have the key */
    struct buf scratch;
    size_t max_bytes;
    size_t max_keys; /* to ask for in the next query */
    bool one_key; /* ask for one at a time, since a row came back with another text for its key */
};

struct read_back *read_back_new(const struct table_reader_ops *ops,
                                struct table_reader *table_reader, struct cancel *cancel)
{
    struct read_back *r = xcalloc(1, sizeof *r);
    *r = (struct read_back){
        .ops = ops, .table_reader = table_reader, .cancel = cancel, .chunk = chunk_new()
    };
    r->max_keys = MAX_KEYS;
    return r;
}

void read_back_free(struct read_back *r)
{
    if (!r)
        return;
    map_clear(&r->rows, free);
    chunk_free(r->chunk);
    buf_free(&r->key_names);
    buf_free(&r->keys);
    buf_free(&r->scratch);
    free(r);
}

bool read_back_begin(struct read_back *r, const struct read_back_columns *columns,
                     struct error *err)
{
    r->columns = *columns;
    buf_clear(&r->keys);
    r->key_names.size = r->next = r->read = 0;
    r->max_bytes = MAX_BYTES;
    r->one_key = false;
    for (size_t i = 0; i < columns->key_count; i++)
        counted_part_add(&r->key_names, span_of(columns->key[i].name));
    r->ops->set_low_watermark(r->table_reader);
    for (int64_t wait_ms = 1;; wait_ms += wait_ms < MAX_WAIT_MS ? wait_ms : 0) {
        bool visible;
        if (!r->ops->low_visible(r->table_reader, &visible, err))
            return false;
        if (visible)
            return true;
        if (!cancel_sleep(r->cancel, wait_ms))
            return error_retry(err, "the wait for a commit was interrupted");
    }
}

void read_back_add(struct read_back *r, const struct entry_value *before,
                   const struct entry_value *after)
{
    r->scratch.size = 0;
    for (size_t i = 0; i < r->columns.key_count; i++) {
        size_t index = r->columns.key[i].index;
        bool changed = after[index].state != VALUE_ABSENT || !before;
        const struct entry_value *value = changed ? &after[index] : &before[index];
        if (value->state < VALUE_PRESENT) {
            r->scratch.size = 0;
            break;
        }
        counted_part_add(&r->scratch, value->text);
    }
    counted_part_add(&r->keys, buf_span(&r->scratch));
}

static struct input unfilled_keys(const struct read_back *r)
{
    return input_over((struct span){ r->keys.data + r->next, r->keys.size - r->next });
}

void read_back_limit(struct read_back *r, size_t max_bytes)
{
    r->max_bytes = max_bytes;
}

void read_back_drop_rows(struct read_back *r)
{
    map_clear(&r->rows, free);
    chunk_free(r->chunk);
    r->chunk = chunk_new();
    r->read = r->next;
}

void read_back_trim(struct read_back *r)
{
    if (r->next == r->read || chunk_bytes(r->chunk) > 2 * r->max_bytes)
        read_back_drop_rows(r);
}

/* Puts up to max_keys different keys, from r->next on, in request and asked. Moves r->read past
 * them. */
static void list_keys(struct read_back *r, size_t max_keys, struct map *asked,
                      struct table_reader_request *request)
{
    struct span key;
    struct input c = unfilled_keys(r);
    r->scratch.size = 0;
    map_clear(asked, NULL);
    while (asked->count < max_keys && counted_part_next(&c, &key)) {
        if (key.size > 0 && !map_put(asked, key, r))
            buf_add_span(&r->scratch, key);
    }
    *request =
        (struct table_reader_request){ .keys = buf_span(&r->scratch), .key_count = asked->count };
    r->read = r->keys.size - c.left;
}

/* Returns false if a row cannot be assigned to one of the keys that were asked for. */
static bool index_rows(struct read_back *r, const struct map *asked)
{
    struct map_walk only = { 0 };
    bool alone = asked->count == 1 && map_next(asked, &only);
    struct span run, row;
    for (size_t at = 0, count; chunk_next_run(r->chunk, &at, SIZE_MAX, &run, &count);) {
        for (struct view_list rows = view_list(run, CHANGE_ROW_DATAS); view_next(&rows, &row);) {
            if (!row_key_build(view_after(row), NULL, buf_span(&r->key_names), &r->scratch))
                continue;
            struct span key = alone ? only.key : buf_span(&r->scratch);
            if (!map_get(asked, key))
                return false;
            struct span *kept = xmalloc(sizeof *kept);
            *kept = map_get(&r->rows, key) ? (struct span){ 0 } : row;
            free(map_put(&r->rows, key, kept));
        }
    }
    return true;
}

/* Returns how many rows of the size just seen fit in max_bytes, with room to spare. */
static size_t keys_that_fit(const struct read_back *r)
{
    size_t count = chunk_count(r->chunk);
    if (count == 0)
        return r->max_keys;
    size_t fit = r->max_bytes / 4 * 3 / (chunk_bytes(r->chunk) / count + 1);
    if (fit > MAX_KEYS)
        return MAX_KEYS;
    return fit > 0 ? fit : 1;
}

/* Reads the rows of the next keys. After an error that is not transient it tries the next key
 * alone, since another key may have caused the error. */
static bool read_rows(struct read_back *r, struct error *err)
{
    struct table_reader_result result = { 0 };
    struct table_reader_request request;
    struct map asked = { 0 };
    bool good;
    for (size_t max_keys = r->max_keys;;) {
        map_clear(&r->rows, free);
        list_keys(r, r->one_key ? 1 : max_keys, &asked, &request);
        chunk_begin(r->chunk, &(struct chunk_rules){ .max_bytes = r->max_bytes });
        good = asked.count == 0 || r->ops->read(r->table_reader, &request, r->chunk, &result, err);
        size_t count = chunk_count(r->chunk);
        if (!good && (err->transient || asked.count == 1))
            break;
        if (!good)
            max_keys = 1;
        else if (asked.count > 1 && !result.finished && count < asked.count)
            max_keys = count > 0 ? count : 1;
        else if (index_rows(r, &asked))
            break;
        else
            r->one_key = true;
    }
    r->max_keys = keys_that_fit(r);
    if (!good)
        r->read = r->next;
    map_clear(&asked, NULL);
    buf_free(&result.next);
    return good;
}

static void copy_columns(const struct read_back_columns *columns, struct span row,
                         struct entry_value *values)
{
    const struct entry_column *next = columns->missing, *end = next + columns->missing_count;
    struct view_list image = view_after(row);
    for (struct view_column read; next < end && view_next_column(&image, &read);) {
        while (next + 1 < end && next->index < (unsigned)read.index)
            next++;
        if ((unsigned)read.index != next->index)
            continue;
        bool promoted = read.sql_type == next->sql_type_promoted && read.sql_type != next->sql_type;
        enum value_state state = read.null ? VALUE_NULL : promoted ? VALUE_PROMOTED : VALUE_PRESENT;
        if (values[next->index].state == VALUE_ABSENT)
            values[next->index] = (struct entry_value){ read.value, state, true };
        next++;
    }
}

static struct span next_key(struct read_back *r)
{
    struct input c = unfilled_keys(r);
    struct span key;
    if (!counted_part_next(&c, &key))
        abort(); /* more rows are taken than were added */
    r->next = r->keys.size - c.left;
    if (r->read < r->next)
        r->read = r->next;
    return key;
}

void read_back_skip(struct read_back *r)
{
    next_key(r);
}

bool read_back_fill(struct read_back *r, struct entry_value *values, bool *lost, struct error *err)
{
    if (r->next == r->keys.size)
        return error_set(err, "a row was read back without its key");
    if (r->next == r->read && !read_rows(r, err))
        return false;
    struct span key = next_key(r);
    const struct span *row = map_get(&r->rows, key);
    if (row && row->data)
        copy_columns(&r->columns, *row, values);
    /* U+FFFD may stand for bytes that the key's character set does not define. */
    *lost = row ? !row->data : key.size == 0 || memmem(key.data, key.size, "\xEF\xBF\xBD", 3);
    return true;
}
