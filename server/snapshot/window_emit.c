#include "snapshot/window_emit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "protocol/alloc.h"
#include "snapshot/request.h"

enum {
    ENTRY_BYTES = 16 << 10
};

void window_emit_free(struct window_emit *out)
{
    struct buf *const bufs[] = { &out->file, &out->gtid, &out->schema, &out->table, &out->props };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
}

static struct span copy_text(struct buf *copy, struct span text)
{
    copy->size = 0;
    buf_add_span(copy, text);
    return text.data ? buf_span(copy) : text;
}

void window_emit_set_table(struct window_emit *out, uint64_t snapshot,
                           const struct entry_origin *origin, struct table_name name,
                           uint64_t table_id)
{
    uint8_t id[NUMBER_MAX_DIGITS];
    out->props.size = out->rows = 0;
    out->replaces = false;
    entry_add_prop(&out->props, "snapshot",
                   (struct span){ id, (size_t)(number_write(id, snapshot) - id) });
    out->model = (struct entry){
        .type = ENTRY_ROWDATA,
        .origin = { .file = copy_text(&out->file, origin->file),
                    .offset = origin->offset,
                    .server_id = origin->server_id,
                    .time_ms = clock_wall_ms(),
                    .gtid = copy_text(&out->gtid, origin->gtid),
                    .props = buf_span(&out->props) },
        .schema = copy_text(&out->schema, span_of(name.schema)),
        .table = copy_text(&out->table, span_of(name.table)),
        .table_id = table_id,
    };
}

bool window_emit_create(struct window_emit *out, struct span sql)
{
    struct entry e = out->model;
    e.event = EVENT_CREATE;
    e.is_ddl = FLAG_TRUE;
    e.sql = sql;
    e.ddl_schema = e.schema;
    return emitter_insert(out->emitter, &e);
}

static bool send_boundary(const struct window_emit *out, enum entry_type type)
{
    struct entry e = { .type = type,
                       .origin = out->model.origin,
                       .schema = span_of(""),
                       .table = span_of(""),
                       .transaction_id = span_of("0") };
    return emitter_insert(out->emitter, &e);
}

static bool send_rows(struct window_emit *out, enum entry_event event, struct span rows,
                      size_t count)
{
    if (!out->open)
        out->open = send_boundary(out, ENTRY_BEGIN);
    struct buf props = { 0 };
    struct entry e = out->model;
    e.event = event;
    e.rows = rows;
    e.row_count = count;
    if (out->replaces) {
        buf_add_span(&props, e.origin.props);
        entry_add_prop(&props, "snapshotReplaces", span_of("true"));
        e.origin.props = buf_span(&props);
    }
    bool sent = out->open && emitter_insert(out->emitter, &e);
    buf_free(&props);
    out->replaces = false;
    out->rows += count;
    return sent;
}

bool window_emit_insert(struct window_emit *out, const struct chunk *chunk)
{
    struct span rows;
    /* An output may split an entry and repeat its header in each piece, so the entry with
     * snapshotReplaces has one row at most. */
    for (size_t at = 0, count;
         chunk_next_run(chunk, &at, out->replaces ? 0 : ENTRY_BYTES, &rows, &count);) {
        if (!send_rows(out, EVENT_INSERT, rows, count))
            return false;
    }
    return !out->replaces || send_rows(out, EVENT_INSERT, span_of(""), 0);
}

bool window_emit_insert_ahead(const struct window_emit *out, struct span rows, size_t count)
{
    struct entry e = out->model;
    e.event = EVENT_INSERT;
    e.rows = rows;
    e.row_count = count;
    return emitter_insert_ahead(out->emitter, &e);
}

/* An image has its columns in the table's order, which need not be the key's. */
static size_t rank_of(const struct table_reader_info *info, size_t column)
{
    size_t rank = 0;
    for (size_t i = 0; i < info->key.count; i++)
        rank += info->key_columns[i].index < info->key_columns[column].index;
    return rank;
}

bool window_emit_delete(struct window_emit *out, const struct table_reader_info *info,
                        struct span key)
{
    struct entry_column *columns = xcalloc(info->key.count, sizeof *columns);
    struct entry_value *values = xcalloc(info->key.count, sizeof *values);
    struct input parts = input_over(key);
    for (size_t i = 0; i < info->key.count; i++) {
        size_t rank = rank_of(info, i);
        columns[rank] = info->key_columns[i];
        values[rank].state =
            counted_part_next(&parts, &values[rank].text) ? VALUE_PRESENT : VALUE_ABSENT;
    }
    struct entry_layout *layout = entry_layout_new(columns, info->key.count);
    struct buf row = { 0 };
    entry_add_row(&row, layout, values, NULL);
    bool sent = send_rows(out, EVENT_DELETE, buf_span(&row), 1);
    buf_free(&row);
    entry_layout_free(layout);
    free(values);
    free(columns);
    return sent;
}

bool window_emit_close(struct window_emit *out)
{
    if (out->open && !send_boundary(out, ENTRY_END))
        return false;
    out->open = false;
    return true;
}
