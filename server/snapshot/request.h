/* request.h: what a snapshot is to send. An order never changes once it is given. Any thread. */
#pragma once

#include "base/input.h"
#include "source/table_reader.h"

/* The values are stored. */
enum snapshot_kind {
    SNAPSHOT_KIND_TABLES = 0,
    SNAPSHOT_KIND_INITIAL = 1,
    SNAPSHOT_KIND_REPAIR = 2, /* of some keys of one table */
};

/* A zeroed one is empty. */
struct snapshot_request {
    enum snapshot_kind kind;
    bool create;        /* each table's CREATE statement comes first */
    uint64_t rate;      /* rows a second; 0 leaves that to the settings */
    struct buf where;   /* may be empty */
    struct buf tables;  /* without any, it is for every table that the filter passes */
    struct buf columns; /* a repair's key columns, as parts */
    struct buf values;  /* and a part for each of those in each key */
};

void snapshot_request_free(struct snapshot_request *o);
/* Fails if the settings leave no way to send a row. */
MUST_CHECK bool snapshot_request_can_send_rows(const struct filter_settings *filter,
                                               struct error *err);
void snapshot_request_write(const struct snapshot_request *o, struct buf *record);
MUST_CHECK bool snapshot_request_read(struct snapshot_request *o, struct span record);

void snapshot_request_add_table(struct snapshot_request *o, const struct listed_table *table);
/* tables starts as a cursor over o->tables, into which the names then point. */
bool snapshot_request_next_table(struct input *tables, struct listed_table *table);

/* Adds the source's tables that the names stand for: each is SCHEMA.TABLE, perhaps with wildcards.
 * Without names it adds all that the filter passes. warning gets a cause if the source may hide
 * some of them. */
MUST_CHECK bool snapshot_request_choose(struct snapshot_request *o,
                                        const struct table_reader_ops *ops,
                                        struct table_reader *scanner, const struct filter *filter,
                                        const struct table_name *names, size_t count,
                                        bool wildcards, struct error *warning, struct error *err);

/* Keys and records are made of parts: bytes after their size, which takes four. */
static inline void counted_part_add(struct buf *parts, struct span part)
{
    buf_add_le(parts, 4, part.size);
    buf_add_span(parts, part);
}

static inline MUST_CHECK bool counted_part_next(struct input *parts, struct span *part)
{
    return input_counted(parts, 4, part);
}

/* Replaces the contents of out with the next part. */
static inline MUST_CHECK bool counted_part_copy(struct input *parts, struct buf *out)
{
    struct span part;
    out->size = 0;
    if (!counted_part_next(parts, &part))
        return false;
    buf_add_span(out, part);
    return true;
}

/* Copies the next part to text, which has room for size bytes with the terminator. */
MUST_CHECK bool counted_part_text(struct input *parts, char *text, size_t size);

/* A name in one piece: each half with its terminator. */
void packed_name_add(struct buf *packed, struct table_name name);
MUST_CHECK bool packed_name_next(struct input *packed, struct table_name *name);
