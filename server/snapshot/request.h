/* request.h: what a snapshot is to send. An order never changes once it is given. Any thread. */
#pragma once

#include "base/input.h"
#include "source/table_reader.h"

/* The values are stored. */
enum order_kind {
    ORDER_TABLES = 0,
    ORDER_INITIAL = 1,
    ORDER_REPAIR = 2, /* of some keys of one table */
};

/* A zeroed one is empty. */
struct order {
    enum order_kind kind;
    bool create;        /* each table's CREATE statement comes first */
    uint64_t rate;      /* rows a second; 0 leaves that to the settings */
    struct buf where;   /* may be empty */
    struct buf tables;  /* without any, it is for every table that the filter passes */
    struct buf columns; /* a repair's key columns, as parts */
    struct buf values;  /* and a part for each of those in each key */
};

void order_free(struct order *o);
/* Fails if the settings leave no way to send a row. */
MUST_CHECK bool order_can_send_rows(const struct filter_settings *filter, struct error *err);
void order_write(const struct order *o, struct buf *record);
MUST_CHECK bool order_read(struct order *o, struct span record);

void order_add_table(struct order *o, const struct scan_listed *table);
/* tables starts as a cursor over o->tables, into which the names then point. */
bool order_next_table(struct cursor *tables, struct scan_listed *table);

/* Adds the source's tables that the names stand for: each is SCHEMA.TABLE, perhaps with wildcards.
 * Without names it adds all that the filter passes. warning gets a cause if the source may hide
 * some of them. */
MUST_CHECK bool order_choose(struct order *o, const struct scan_ops *ops, struct scanner *scanner,
                             const struct filter *filter, const struct table_name *names,
                             size_t count, bool wildcards, struct error *warning,
                             struct error *err);

/* Keys and records are made of parts: bytes after their size, which takes four. */
static inline void part_add(struct buf *parts, struct span part)
{
    buf_add_le(parts, 4, part.size);
    buf_add_span(parts, part);
}

static inline MUST_CHECK bool part_next(struct cursor *parts, struct span *part)
{
    return cursor_counted(parts, 4, part);
}

/* Replaces the contents of out with the next part. */
static inline MUST_CHECK bool part_copy(struct cursor *parts, struct buf *out)
{
    struct span part;
    out->size = 0;
    if (!part_next(parts, &part))
        return false;
    buf_add_span(out, part);
    return true;
}

/* Copies the next part to text, which has room for size bytes with the terminator. */
MUST_CHECK bool part_text(struct cursor *parts, char *text, size_t size);

/* A name in one piece: each half with its terminator. */
void packed_name_add(struct buf *packed, struct table_name name);
MUST_CHECK bool packed_name_next(struct cursor *packed, struct table_name *name);
