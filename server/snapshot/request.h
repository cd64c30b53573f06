/* request.h: what a snapshot is to send, and the stored form of that. A request never changes once
 * it is queued. Any thread. */
#pragma once

#include "base/input.h"
#include "source/table_reader.h"

/* The values are stored. */
enum snapshot_kind {
    SNAPSHOT_KIND_TABLES = 0,
    SNAPSHOT_KIND_INITIAL = 1,
    SNAPSHOT_KIND_REPAIR = 2, /* of some keys of one table */
};

/* A zeroed request is empty. */
struct snapshot_request {
    enum snapshot_kind kind;
    bool create;        /* each table's CREATE statement comes first */
    uint64_t rate;      /* rows a second; 0 leaves that to the settings */
    struct buf where;   /* an SQL condition, or empty */
    struct buf tables;  /* if empty, every table that the filter includes */
    struct buf columns; /* for a repair: the key's column names, as counted parts */
    struct buf values;  /* for a repair: key after key, a counted part for each column */
};

void snapshot_request_free(struct snapshot_request *request);
/* Fails if the filter switches drop INSERTs, as which a snapshot sends its rows. */
MUST_CHECK bool snapshot_request_can_send_rows(const struct filter_settings *filter,
                                               struct error *err);
void snapshot_request_write(const struct snapshot_request *request, struct buf *record);
/* Returns false if record is not one that snapshot_request_write made. */
MUST_CHECK bool snapshot_request_read(struct snapshot_request *request, struct span record);

void snapshot_request_add_table(struct snapshot_request *request, const struct listed_table *table);
/* tables starts as an input over request->tables, into which table->name then points. Returns false
 * after the last table. */
bool snapshot_request_next_table(struct input *tables, struct listed_table *table);

/* Keys and records are made of counted parts: a size in four bytes, and then that many bytes. The
 * functions that read a part return false if none is left. */
static inline void counted_part_add(struct buf *parts, struct span part)
{
    buf_add_counted(parts, 4, part);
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
