/* A statement in row format is:  [text]  TABLE_MAP...  rows event...  with a flag on the last. */
#include "source/mysql/prefilter.h"

#include <stdlib.h>

#include "base/map.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/missing/effects.h"
#include "source/mysql/row/rows_event.h"
#include "source/mysql/row/table_map.h"

enum {
    SMALL_TRANSACTION_BYTES = 32 * 1024,
    LARGE_STATEMENT_BYTES = 1 << 20,
    MAX_TABLES = 16384,
};

struct prefilter_table {
    bool needed[EVENT_DELETE + 1]; /* whether the rows of that kind of change are kept */
    uint64_t noted_round;          /* the round for which noted_flags is valid */
    /* For each kind of change, 1 + the flags of the buffered event without images, or 0. */
    uint32_t noted_flags[EVENT_DELETE + 1];
};

struct mysql_prefilter {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct map tables; /* struct prefilter_table, by the names in a TABLE_MAP */
    uint64_t history_version;
    uint64_t round; /* changes with each transaction, and each rollback within one */

    /* The current statement. */
    bool open;
    bool has_text, has_rows; /* in txn->buffer */
    uint64_t start;          /* its offset there */
    struct buf maps;         /* for each a header, a size (4) and a body */
    uint64_t last_id;
    struct prefilter_table *last; /* the table of last_id, or NULL */
};

struct mysql_prefilter *mysql_prefilter_new(const struct source_context *context,
                                            const struct mysql_server_info *server)
{
    struct mysql_prefilter *f = xcalloc(1, sizeof *f);
    *f = (struct mysql_prefilter){ .context = context, .server = server, .round = 1 };
    return f;
}

void mysql_prefilter_free(struct mysql_prefilter *f)
{
    map_clear(&f->tables, free);
    buf_free(&f->maps);
    free(f);
}

static bool next_map(struct input *maps, struct binlog_event *event)
{
    struct span header;
    if (!input_span(maps, sizeof event->header, &header))
        return false;
    memcpy(&event->header, header.data, sizeof event->header);
    return input_counted(maps, 4, &event->body);
}

static bool find_map(const struct mysql_prefilter *f, uint64_t id, struct binlog_table_map *map)
{
    struct binlog_event event;
    for (struct input input = input_over(buf_span(&f->maps)); next_map(&input, &event);) {
        if (binlog_table_map_read(event.body, map) && map->id == id)
            return true;
    }
    return false;
}

static bool decide_needed(const struct mysql_prefilter *f, struct table_name name,
                          struct prefilter_table *table, struct error *err)
{
    struct buf scratch = { 0 };
    bool included, good = filter_table(f->context->filter, name, &included, err);
    for (enum entry_event change = EVENT_INSERT; good && change <= EVENT_DELETE; change++) {
        struct mysql_effects e = { .context = f->context, .server = f->server };
        bool keep = included || !mysql_dependencies_were_read(f->context->history);
        good = keep || mysql_effects_of_row(&e, mysql_name_fold(&scratch, f->server, name), change,
                                            NULL, err);
        table->needed[change] = keep || missing_rows_any(&e.missing);
        mysql_effects_clear(&e);
    }
    /* A row of a system-versioned table is deleted by an update. */
    table->needed[EVENT_UPDATE] |= table->needed[EVENT_DELETE] && f->server->mariadb;
    buf_free(&scratch);
    return good;
}

/* Sets f->last. A damaged or missing map leaves it NULL, and is for the decoder to report. */
static bool look_up(struct mysql_prefilter *f, uint64_t id, struct error *err)
{
    struct binlog_table_map map;
    uint64_t version = history_version(f->context->history);
    if (f->last && f->last_id == id)
        return true;
    f->last = NULL;
    f->last_id = id;
    if (f->history_version != version || f->tables.count == MAX_TABLES)
        map_clear(&f->tables, free);
    f->history_version = version;
    if (!find_map(f, id, &map) || (f->last = map_get(&f->tables, map.names)))
        return true;
    struct prefilter_table table = { 0 };
    if (!decide_needed(f, map.name, &table, err))
        return false;
    f->last = memcpy(xmalloc(sizeof table), &table, sizeof table);
    map_put(&f->tables, map.names, f->last);
    return true;
}

/* Returns whether rows is the first change of its kind and flags to the table f->last in this
 * round. */
static bool note_change(struct mysql_prefilter *f, const struct binlog_rows_event *rows)
{
    struct prefilter_table *table = f->last;
    uint32_t flags = (uint32_t)(rows->flags & ~(uint64_t)BINLOG_ROWS_END_STATEMENT) + 1;
    if (table->noted_round != f->round)
        memset(table->noted_flags, 0, sizeof table->noted_flags);
    table->noted_round = f->round;
    bool first = table->noted_flags[rows->change] != flags;
    table->noted_flags[rows->change] = flags;
    return first;
}

/* Buffers the statement's maps again without its text, which is never delivered if the statement
 * changes an excluded table. */
static bool drop_text(struct mysql_prefilter *f, struct binlog_txn *txn, struct error *err)
{
    struct binlog_walk_event map = { 0 };
    txn_buffer_truncate(txn->buffer, f->start);
    for (struct input input = input_over(buf_span(&f->maps)); next_map(&input, &map.event);) {
        if (!binlog_txn_add(txn, &map, err))
            return false;
    }
    return true;
}

static bool add_excluded(struct mysql_prefilter *f, struct binlog_txn *txn,
                         const struct binlog_walk_event *current,
                         const struct binlog_rows_event *rows, struct error *err)
{
    bool last = rows->flags & BINLOG_ROWS_END_STATEMENT;
    /* The decoder needs to see the end of a statement that it has seen any part of. */
    if (!note_change(f, rows) && !(last && f->has_rows)) {
        if (last)
            txn_buffer_truncate(txn->buffer, f->start);
        return true;
    }
    if (f->has_text && !f->has_rows && !drop_text(f, txn, err))
        return false;
    struct binlog_walk_event head = *current;
    head.event.body.size -= rows->images.size;
    head.event.header.left_out += (uint32_t)rows->images.size;
    f->has_rows = true;
    return binlog_txn_add(txn, &head, err);
}

static void note_size(const struct mysql_prefilter *f, struct binlog_txn *txn, uint64_t id,
                      uint64_t bytes)
{
    struct binlog_table_map map;
    if (bytes < LARGE_STATEMENT_BYTES || bytes <= txn->largest_bytes || !find_map(f, id, &map))
        return;
    txn->largest_bytes = bytes;
    table_name_key(&txn->largest_table, map.name);
}

/* If this function and the next two were inlined, every event would pay for saving their
 * registers. */
static NEVER_INLINE bool filter_rows(struct mysql_prefilter *f, struct binlog_txn *txn,
                                     const struct binlog_walk_event *current, struct error *err)
{
    const struct binlog_event *event = &current->event;
    struct binlog_rows_event rows;
    if (binlog_rows_event_parse(event->header.type, event->body, &rows)) {
        if (!look_up(f, rows.table_id, err))
            return false;
        if (f->last && !f->last->needed[rows.change])
            return add_excluded(f, txn, current, &rows, err);
        note_size(f, txn, rows.table_id, txn_buffer_end(txn->buffer) + event->body.size - f->start);
    }
    f->has_rows = true;
    return binlog_txn_add(txn, current, err);
}

static NEVER_INLINE bool add_rows(struct mysql_prefilter *f, struct binlog_txn *txn,
                                  const struct binlog_walk_event *current, struct error *err)
{
    struct span body = current->event.body;
    bool open = f->open;
    f->open = open && !binlog_rows_end_statement(body);
    if (open && txn_buffer_end(txn->buffer) + body.size > SMALL_TRANSACTION_BYTES)
        return filter_rows(f, txn, current, err);
    f->has_rows = true;
    return binlog_txn_add(txn, current, err);
}

static NEVER_INLINE bool add_text_or_map(struct mysql_prefilter *f, struct binlog_txn *txn,
                                         const struct binlog_walk_event *current, struct error *err)
{
    const struct binlog_event *event = &current->event;
    bool text = event->header.type != BINLOG_TABLE_MAP;
    if (text || !f->open) {
        f->start = txn_buffer_end(txn->buffer);
        f->has_text = text;
        f->has_rows = false;
        f->maps.size = 0;
        f->last = NULL;
    }
    if (!text) {
        buf_add(&f->maps, &event->header, sizeof event->header);
        buf_add_counted(&f->maps, 4, event->body);
    }
    f->open = !current->step.first;
    return binlog_txn_add(txn, current, err);
}

bool mysql_prefilter_add(struct mysql_prefilter *f, struct binlog_txn *txn,
                         const struct binlog_walk_event *current, struct error *err)
{
    unsigned type = current->event.header.type;
    if (current->step.first || current->step.verb == BINLOG_TXN_ROLLBACK_TO) {
        f->round++;
        f->open = false;
    }
    if (binlog_is_rows(type))
        return add_rows(f, txn, current, err);
    if (type == BINLOG_TABLE_MAP || type == BINLOG_ANNOTATE_ROWS || type == BINLOG_ROWS_QUERY)
        return add_text_or_map(f, txn, current, err);
    f->open = false;
    return binlog_txn_add(txn, current, err);
}

void mysql_prefilter_add_table_to_error(const struct mysql_prefilter *f, struct error *err)
{
    struct input maps = input_over(buf_span(&f->maps));
    struct binlog_event event;
    struct binlog_table_map map;
    if (f->open && oversize_is_no_memory(err) && next_map(&maps, &event) &&
        binlog_table_map_read(event.body, &map))
        error_prefix(err, "table %s.%s", map.name.schema, map.name.table);
}
