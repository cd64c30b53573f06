#include "snapshot/window_emit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "protocol/alloc.h"
#include "snapshot/request.h"

enum {
    ENTRY_BYTES = 16 << 10
};

void window_emit_free(struct window_emit *s)
{
    struct buf *const bufs[] = { &s->file, &s->gtid, &s->schema, &s->table, &s->props };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
}

static struct span keep(struct buf *copy, struct span text)
{
    copy->size = 0;
    buf_add_span(copy, text);
    return text.data ? buf_span(copy) : text;
}

void window_emit_set_table(struct window_emit *s, uint64_t snapshot,
                           const struct entry_origin *origin, struct table_name name,
                           uint64_t table_id)
{
    uint8_t id[NUMBER_MAX_DIGITS];
    s->props.size = s->rows = 0;
    s->replaces = false;
    entry_add_prop(&s->props, "snapshot",
                   (struct span){ id, (size_t)(number_write(id, snapshot) - id) });
    s->model = (struct entry){
        .type = ENTRY_ROWDATA,
        .origin = { .file = keep(&s->file, origin->file),
                    .offset = origin->offset,
                    .server_id = origin->server_id,
                    .time_ms = clock_wall_ms(),
                    .gtid = keep(&s->gtid, origin->gtid),
                    .props = buf_span(&s->props) },
        .schema = keep(&s->schema, span_of(name.schema)),
        .table = keep(&s->table, span_of(name.table)),
        .table_id = table_id,
    };
}

bool window_emit_create(struct window_emit *s, struct span sql)
{
    struct entry e = s->model;
    e.event = EVENT_CREATE;
    e.is_ddl = FLAG_TRUE;
    e.sql = sql;
    e.ddl_schema = e.schema;
    return emitter_insert(s->emitter, &e);
}

static bool send_marker(const struct window_emit *s, enum entry_type type)
{
    struct entry e = { .type = type,
                       .origin = s->model.origin,
                       .schema = span_of(""),
                       .table = span_of(""),
                       .transaction_id = span_of("0") };
    return emitter_insert(s->emitter, &e);
}

static bool send_rows(struct window_emit *s, enum entry_event event, struct span rows, size_t count)
{
    s->open = s->open || send_marker(s, ENTRY_BEGIN);
    struct buf props = { 0 };
    struct entry e = s->model;
    e.event = event;
    e.rows = rows;
    e.row_count = count;
    if (s->replaces) {
        buf_add_span(&props, e.origin.props);
        entry_add_prop(&props, "snapshotReplaces", span_of("true"));
        e.origin.props = buf_span(&props);
    }
    bool sent = s->open && emitter_insert(s->emitter, &e);
    buf_free(&props);
    s->replaces = false;
    s->rows += count;
    return sent;
}

bool window_emit_insert(struct window_emit *s, const struct chunk *chunk)
{
    struct span rows;
    /* Kafka repeats an entry's header in each piece that it cuts, so snapshotReplaces goes with one
     * row at most. */
    for (size_t at = 0, count;
         chunk_next_run(chunk, &at, s->replaces ? 0 : ENTRY_BYTES, &rows, &count);) {
        if (!send_rows(s, EVENT_INSERT, rows, count))
            return false;
    }
    return !s->replaces || send_rows(s, EVENT_INSERT, span_of(""), 0);
}

bool window_emit_insert_ahead(const struct window_emit *s, struct span rows, size_t count)
{
    struct entry e = s->model;
    e.event = EVENT_INSERT;
    e.rows = rows;
    e.row_count = count;
    return emitter_insert_ahead(s->emitter, &e);
}

/* An image has its columns in the table's order, which need not be the key's. */
static size_t rank_of(const struct table_reader_info *shape, size_t column)
{
    size_t rank = 0;
    for (size_t i = 0; i < shape->key.count; i++)
        rank += shape->key_columns[i].index < shape->key_columns[column].index;
    return rank;
}

bool window_emit_delete(struct window_emit *s, const struct table_reader_info *shape,
                        struct span key)
{
    struct entry_column *columns = xcalloc(shape->key.count, sizeof *columns);
    struct entry_value *values = xcalloc(shape->key.count, sizeof *values);
    struct input parts = input_over(key);
    for (size_t i = 0; i < shape->key.count; i++) {
        size_t rank = rank_of(shape, i);
        columns[rank] = shape->key_columns[i];
        values[rank].state =
            counted_part_next(&parts, &values[rank].text) ? VALUE_PRESENT : VALUE_ABSENT;
    }
    struct entry_layout *layout = entry_layout_new(columns, shape->key.count);
    struct buf row = { 0 };
    entry_add_row(&row, layout, values, NULL);
    bool sent = send_rows(s, EVENT_DELETE, buf_span(&row), 1);
    buf_free(&row);
    entry_layout_free(layout);
    free(values);
    free(columns);
    return sent;
}

bool window_emit_close(struct window_emit *s)
{
    s->open = s->open && !send_marker(s, ENTRY_END);
    return !s->open;
}
