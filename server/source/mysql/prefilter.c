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
    MOST_TABLES = 16384,
};

struct prefilter_table {
    bool needed[EVENT_DELETE + 1]; /* the rows of that kind of change */
    uint64_t marked_round;         /* in which marked_flags is valid */
    /* For each kind, one more than the flags of the event without images that is held, or 0. */
    uint32_t marked_flags[EVENT_DELETE + 1];
};

struct mysql_prefilter {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct map verdicts; /* by the names in a TABLE_MAP */
    uint64_t history_version;
    uint64_t round; /* changes with each transaction, and each rollback within one */

    /* The statement in hand. */
    bool open;
    bool has_text, has_rows; /* in the hold */
    uint64_t start;          /* in the hold */
    struct buf maps;         /* for each a header, a size (4) and a body */
    uint64_t last_id;
    struct prefilter_table *last; /* on the table of last_id, or NULL */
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
    map_clear(&f->verdicts, free);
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
    for (struct input c = input_over(buf_span(&f->maps)); next_map(&c, &event);) {
        if (binlog_table_map_read(event.body, map) && map->id == id)
            return true;
    }
    return false;
}

static bool judge(const struct mysql_prefilter *f, struct table_name name,
                  struct prefilter_table *v, struct error *err)
{
    struct buf room = { 0 };
    bool wanted, good = filter_table(f->context->filter, name, &wanted, err);
    for (enum entry_event change = EVENT_INSERT; good && change <= EVENT_DELETE; change++) {
        struct mysql_effects e = { .context = f->context, .server = f->server };
        bool known = wanted || !mysql_dependencies_were_read(f->context->history);
        good = known ||
               mysql_effects_of_row(&e, mysql_name_fold(&room, f->server, name), change, NULL, err);
        v->needed[change] = known || missing_rows_any(&e.missing);
        mysql_effects_clear(&e);
    }
    /* A row of a system-versioned table is deleted by an update. */
    v->needed[EVENT_UPDATE] |= v->needed[EVENT_DELETE] && f->server->mariadb;
    buf_free(&room);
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
    if (f->history_version != version || f->verdicts.count == MOST_TABLES)
        map_clear(&f->verdicts, free);
    f->history_version = version;
    if (!find_map(f, id, &map) || (f->last = map_get(&f->verdicts, map.names)))
        return true;
    struct prefilter_table v = { 0 };
    if (!judge(f, map.name, &v, err))
        return false;
    f->last = memcpy(xmalloc(sizeof v), &v, sizeof v);
    map_put(&f->verdicts, map.names, f->last);
    return true;
}

/* Returns whether this is the first such change to its table. */
static bool mark_change(struct mysql_prefilter *f, const struct binlog_rows_event *rows)
{
    struct prefilter_table *v = f->last;
    uint32_t flags = (uint32_t)(rows->flags & ~(uint64_t)BINLOG_ROWS_END_STATEMENT) + 1;
    if (v->marked_round != f->round)
        memset(v->marked_flags, 0, sizeof v->marked_flags);
    v->marked_round = f->round;
    bool first = v->marked_flags[rows->change] != flags;
    v->marked_flags[rows->change] = flags;
    return first;
}

/* The text of a statement that changes an unwanted table is never delivered. */
static bool drop_text(struct mysql_prefilter *f, struct binlog_txn *t, struct error *err)
{
    struct binlog_walk_event map = { 0 };
    txn_buffer_truncate(t->buffer, f->start);
    for (struct input c = input_over(buf_span(&f->maps)); next_map(&c, &map.event);) {
        if (!binlog_txn_add(t, &map, err))
            return false;
    }
    return true;
}

static bool add_unwanted(struct mysql_prefilter *f, struct binlog_txn *t,
                         const struct binlog_walk_event *seen, const struct binlog_rows_event *rows,
                         struct error *err)
{
    bool last = rows->flags & BINLOG_ROWS_END_STATEMENT;
    /* The decoder needs to see the end of a statement that it has seen any part of. */
    if (!mark_change(f, rows) && !(last && f->has_rows)) {
        if (last)
            txn_buffer_truncate(t->buffer, f->start);
        return true;
    }
    if (f->has_text && !f->has_rows && !drop_text(f, t, err))
        return false;
    struct binlog_walk_event head = *seen;
    head.event.body.size -= rows->images.size;
    head.event.header.left_out += (uint32_t)rows->images.size;
    f->has_rows = true;
    return binlog_txn_add(t, &head, err);
}

static void note_size(const struct mysql_prefilter *f, struct binlog_txn *t, uint64_t id,
                      uint64_t bytes)
{
    struct binlog_table_map map;
    if (bytes < LARGE_STATEMENT_BYTES || bytes <= t->largest_bytes || !find_map(f, id, &map))
        return;
    t->largest_bytes = bytes;
    t->largest_table.size = 0;
    buf_add(&t->largest_table, map.name.schema, strlen(map.name.schema) + 1);
    buf_add_text(&t->largest_table, map.name.table);
}

/* If this and the next two were inlined, every event would pay for saving their registers. */
static NEVER_INLINE bool filter_rows(struct mysql_prefilter *f, struct binlog_txn *t,
                                     const struct binlog_walk_event *seen, struct error *err)
{
    const struct binlog_event *event = &seen->event;
    struct binlog_rows_event rows;
    if (binlog_rows_event_parse(event->header.type, event->body, &rows)) {
        if (!look_up(f, rows.table_id, err))
            return false;
        if (f->last && !f->last->needed[rows.change])
            return add_unwanted(f, t, seen, &rows, err);
        note_size(f, t, rows.table_id, txn_buffer_end(t->buffer) + event->body.size - f->start);
    }
    f->has_rows = true;
    return binlog_txn_add(t, seen, err);
}

static NEVER_INLINE bool add_rows(struct mysql_prefilter *f, struct binlog_txn *t,
                                  const struct binlog_walk_event *seen, struct error *err)
{
    struct span body = seen->event.body;
    bool open = f->open;
    f->open = open && !binlog_rows_end_statement(body);
    if (open && txn_buffer_end(t->buffer) + body.size > SMALL_TRANSACTION_BYTES)
        return filter_rows(f, t, seen, err);
    f->has_rows = true;
    return binlog_txn_add(t, seen, err);
}

/* For a statement's text, or one of its maps. */
static NEVER_INLINE bool add_heading(struct mysql_prefilter *f, struct binlog_txn *t,
                                     const struct binlog_walk_event *seen, struct error *err)
{
    const struct binlog_event *event = &seen->event;
    bool text = event->header.type != BINLOG_TABLE_MAP;
    if (text || !f->open) {
        f->start = txn_buffer_end(t->buffer);
        f->has_text = text;
        f->has_rows = false;
        f->maps.size = 0;
        f->last = NULL;
    }
    if (!text) {
        buf_add(&f->maps, &event->header, sizeof event->header);
        buf_add_counted(&f->maps, 4, event->body);
    }
    f->open = !seen->step.first;
    return binlog_txn_add(t, seen, err);
}

bool mysql_prefilter_add(struct mysql_prefilter *f, struct binlog_txn *t,
                         const struct binlog_walk_event *seen, struct error *err)
{
    unsigned type = seen->event.header.type;
    if (seen->step.first || seen->step.verb == BINLOG_TXN_ROLLBACK_TO) {
        f->round++;
        f->open = false;
    }
    if (binlog_is_rows(type))
        return add_rows(f, t, seen, err);
    if (type == BINLOG_TABLE_MAP || type == BINLOG_ANNOTATE_ROWS || type == BINLOG_ROWS_QUERY)
        return add_heading(f, t, seen, err);
    f->open = false;
    return binlog_txn_add(t, seen, err);
}

void mysql_prefilter_name_table(const struct mysql_prefilter *f, struct error *err)
{
    struct input maps = input_over(buf_span(&f->maps));
    struct binlog_event event;
    struct binlog_table_map map;
    if (f->open && oversize_is_no_memory(err) && next_map(&maps, &event) &&
        binlog_table_map_read(event.body, &map))
        error_prefix(err, "table %s.%s", map.name.schema, map.name.table);
}
