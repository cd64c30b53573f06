/* A rows event:
 *
 *     table id (6) | flags (2) | in v2: size (2), extra data | column count | present bits |
 *     in an update: the after image's present bits | images...
 *
 * MariaDB's compressed events deflate the images alone. */
#include "source/mysql/row/rows_event.h"

#include "base/input.h"

/* Each is the first of three, for insert, update and delete, except PARTIAL_UPDATE. */
enum {
    ROWS_V1 = 23,
    ROWS_V2 = 30,
    PARTIAL_UPDATE = 39,
    COMPRESSED_V1 = 166,
    COMPRESSED_V2 = 169,
};

bool binlog_rows_event_parse(unsigned type, struct span body, struct binlog_rows_event *e)
{
    unsigned family = type >= COMPRESSED_V2   ? COMPRESSED_V2
                      : type >= COMPRESSED_V1 ? COMPRESSED_V1
                      : type >= ROWS_V2       ? ROWS_V2
                                              : ROWS_V1;
    e->partial_json = type == PARTIAL_UPDATE;
    if (type - family > 2 && !e->partial_json)
        return false;
    e->change = e->partial_json ? EVENT_UPDATE : EVENT_INSERT + (type - family);
    e->compressed = type >= COMPRESSED_V1;

    struct input c = input_over(body);
    uint64_t head, extra;
    if (!input_le(&c, 8, &head))
        return false;
    e->table_id = head & 0xFFFFFFFFFFFF;
    e->flags = head >> 48;
    if ((family == ROWS_V2 || family == COMPRESSED_V2) &&
        (!input_le(&c, 2, &extra) || extra < 2 || !input_skip(&c, extra - 2)))
        return false;
    if (!input_packed(&c, &e->column_count) ||
        !input_span(&c, (e->column_count + 7) / 8, &e->present))
        return false;
    e->present_after = e->present;
    if (e->change == EVENT_UPDATE && !input_span(&c, e->present.size, &e->present_after))
        return false;
    e->images = input_rest(&c);
    return true;
}
