#include "snapshot/request.h"

#include <stdio.h>

void snapshot_request_free(struct snapshot_request *request)
{
    buf_free(&request->where);
    buf_free(&request->tables);
    buf_free(&request->columns);
    buf_free(&request->values);
}

bool snapshot_request_can_send_rows(const struct filter_settings *filter, struct error *err)
{
    if (!filter_drops_rows(filter, EVENT_INSERT))
        return true;
    error_set(err, "the instance delivers no inserted rows");
    return error_hint(err,
                      "Turn off canal.instance.filter.rows and canal.instance.filter.dml.insert.");
}

void snapshot_request_write(const struct snapshot_request *request, struct buf *record)
{
    buf_add_byte(record, (uint8_t)request->kind);
    buf_add_byte(record, request->create);
    buf_add_le(record, 8, request->rate);
    counted_part_add(record, buf_span(&request->where));
    counted_part_add(record, buf_span(&request->tables));
    counted_part_add(record, buf_span(&request->columns));
    counted_part_add(record, buf_span(&request->values));
}

bool snapshot_request_read(struct snapshot_request *request, struct span record)
{
    struct input c = input_over(record);
    uint64_t kind, create;
    if (!input_le(&c, 1, &kind) || kind > SNAPSHOT_KIND_REPAIR || !input_le(&c, 1, &create))
        return false;
    request->kind = (enum snapshot_kind)kind;
    request->create = create;
    return input_le(&c, 8, &request->rate) && counted_part_copy(&c, &request->where) &&
           counted_part_copy(&c, &request->tables) && counted_part_copy(&c, &request->columns) &&
           counted_part_copy(&c, &request->values);
}

bool counted_part_text(struct input *parts, char *text, size_t size)
{
    struct span part;
    if (!counted_part_next(parts, &part))
        return false;
    snprintf(text, size, "%.*s", (int)part.size, (const char *)part.data);
    return true;
}

void snapshot_request_add_table(struct snapshot_request *request, const struct listed_table *table)
{
    name_list_add_table(&request->tables, table->name);
    buf_add_le(&request->tables, 8, table->estimate);
}

bool snapshot_request_next_table(struct input *tables, struct listed_table *table)
{
    return name_list_next_table(tables, &table->name) && input_le(tables, 8, &table->estimate);
}
