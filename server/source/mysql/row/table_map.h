/* table_map.h: the head of a TABLE_MAP event.
 *
 *     id (6) | flags (2) | size (1), schema, 0 | size (1), table, 0 | description */
#pragma once

#include "base/input.h"
#include "schema/filter.h"

/* The names and spans point into the event. */
struct binlog_table_map {
    uint64_t id;
    struct table_name name;
    struct span names;       /* schema and table, with their sizes */
    struct span description; /* from the column count on */
    struct span from_names;  /* names and description */
};

static ALWAYS_INLINE bool binlog_table_map_read_name(struct input *c, const char **name)
{
    struct span text;
    uint64_t terminator;
    bool valid = input_counted(c, 1, &text) && input_le(c, 1, &terminator) && terminator == 0;
    *name = valid ? (const char *)text.data : NULL;
    return valid;
}

/* Returns false if body is damaged. */
static inline MUST_CHECK bool binlog_table_map_read(struct span body, struct binlog_table_map *map)
{
    struct input c = input_over(body);
    if (!input_le(&c, 8, &map->id))
        return false;
    map->id &= 0xFFFFFFFFFFFF;
    map->from_names = input_rest(&c);
    if (!binlog_table_map_read_name(&c, &map->name.schema) ||
        !binlog_table_map_read_name(&c, &map->name.table))
        return false;
    map->description = input_rest(&c);
    map->names = (struct span){ map->from_names.data, map->from_names.size - c.left };
    return true;
}
