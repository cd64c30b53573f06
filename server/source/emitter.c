#include "source/emitter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "schema/undo_log.h"
#include "store/ring.h"

/* A frame's length is a signed 32-bit number. */
enum {
    MAX_ENTRY_BYTES = INT32_MAX - 64
};

enum {
    MOST_EMPTY_TABLES = 4096,
    /* A column that is NULL takes one bit in a log, and some 30 bytes in an entry. */
    FULL_ENTRY_BYTES = 1 << 20,
};

/* How much of a transaction. Rows are counted rather than their entries, since two servers may
 * cut the same rows into different events. */
struct emitted_counts {
    uint64_t rows, statements;
    bool begin, end;
};

struct emitter {
    struct emitter_setup setup;
    struct buf position, resumed; /* the last committed; a copy for the run to keep */
    struct buf changes;

    struct buf id;    /* of the transaction or statement in hand */
    struct buf begin; /* its begin entry, while that is held back */
    int64_t begin_time_ms;
    struct emitted_counts sent;   /* what the ring has of it */
    bool given;                   /* this run has come to it */
    struct emitted_counts repeat; /* what this run has yet to drop, since an earlier run sent it */

    struct buf rows;
    size_t row_count;
    struct buf routing, row_routing; /* of those rows, and of the last of them */
    struct error refusal;            /* of an entry; its code is NULL if there is none */
    struct map empty_tables;         /* schema, zero byte, table: see emitter_note_empty */
    struct buf table_key;

    void (*see)(void *arg, const struct entry *e);
    void *watcher;
    struct buf repeated; /* rows that only the watcher gets */
};

struct emitter *emitter_new(const struct emitter_setup *setup, const char *position)
{
    struct emitter *s = xcalloc(1, sizeof *s);
    s->setup = *setup;
    buf_add_span(&s->position, span_of(position));
    return s;
}

void emitter_free(struct emitter *s)
{
    if (!s)
        return;
    struct buf *const bufs[] = { &s->position, &s->resumed,  &s->changes, &s->id,         &s->begin,
                                 &s->rows,     &s->repeated, &s->routing, &s->row_routing };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    map_clear(&s->empty_tables, NULL);
    buf_free(&s->table_key);
    free(s);
}

static struct span table_key(struct emitter *s, struct span schema, struct span table)
{
    s->table_key.size = 0;
    buf_add_span(&s->table_key, schema);
    buf_add_byte(&s->table_key, 0);
    buf_add_span(&s->table_key, table);
    return buf_span(&s->table_key);
}

void emitter_note_empty(struct emitter *s, const char *schema, const char *table, bool empty)
{
    struct span key = table_key(s, span_of(schema), span_of(table));
    if (s->empty_tables.count == MOST_EMPTY_TABLES)
        map_clear(&s->empty_tables, NULL);
    if (empty)
        map_put(&s->empty_tables, key, s);
    else
        map_remove(&s->empty_tables, key);
}

bool emitter_is_empty(struct emitter *s, const char *schema, const char *table)
{
    return map_get(&s->empty_tables, table_key(s, span_of(schema), span_of(table)));
}

bool emitter_has_sent(const struct emitter *s)
{
    return s->sent.begin || s->sent.rows > 0 || s->sent.statements > 0;
}

void emitter_begin(struct emitter *s, const struct entry *begin, struct span id)
{
    /* Another transaction than the one cut short: that one comes again later, whole. */
    if (emitter_has_sent(s) && !span_equal(buf_span(&s->id), id))
        s->sent = s->repeat = (struct emitted_counts){ 0 };
    s->given = true;
    s->id.size = s->begin.size = 0;
    buf_add_span(&s->id, id);
    if (s->sent.begin || s->setup.without_markers)
        return;
    struct entry_sizes sizes;
    size_t size = entry_measure(begin, &sizes);
    entry_write(begin, &sizes, buf_reserve(&s->begin, size));
    s->begin.size = size;
    s->begin_time_ms = begin->origin.time_ms;
}

static bool put_begin(struct emitter *s)
{
    struct ring_entry slot = { .time_ms = s->begin_time_ms, .size = (uint32_t)s->begin.size };
    uint8_t *to = ring_put(s->setup.ring, &slot, s->setup.cancel);
    if (!to)
        return false;
    memcpy(to, s->begin.data, s->begin.size);
    s->begin.size = 0;
    s->sent.begin = true;
    return true;
}

/* For an entry of that size which did not get into the ring. */
static bool note_refusal(struct emitter *s, const struct entry *e, size_t size)
{
    struct error *why = &s->refusal;
    if (size > MAX_ENTRY_BYTES) {
        error_fatal(why, "entry-too-large", "an entry of %zu bytes does not fit in a frame", size);
        error_hint(why, "Leave the large column out with canal.instance.filter.black.field.");
    } else if (ring_lacking_bytes(s->setup.ring) > 0) {
        oversize_no_memory(ring_lacking_bytes(s->setup.ring), why);
    } else {
        return false;
    }
    if (e->table.size > 0 && e->schema.size > 0)
        oversize_name_table(e->schema, e->table, why);
    else if (e->event == EVENT_QUERY && e->is_ddl == FLAG_UNSET)
        error_hint(why, "Leave the SQL text of changes out with "
                        "canal.instance.filter.query.dml=true, and run canalctl reload.");
    return error_prefix(why, "at %.*s:%" PRIu64, (int)e->origin.file.size, e->origin.file.data,
                        e->origin.offset);
}

static bool put(struct emitter *s, const struct entry *e)
{
    struct entry_sizes sizes;
    size_t size = entry_measure(e, &sizes);
    if (size > MAX_ENTRY_BYTES || (s->begin.size > 0 && !put_begin(s)))
        return note_refusal(s, e, size);
    if (s->empty_tables.count > 0 && e->row_count > 0)
        map_remove(&s->empty_tables, table_key(s, e->schema, e->table));
    struct ring_entry slot = { .time_ms = e->origin.time_ms,
                               .size = (uint32_t)size,
                               .rows = (uint32_t)e->row_count,
                               .ddl =
                                   entry_event_is_ddl(e->event) || (e->sql.data && e->routing.data),
                               .end = e->type == ENTRY_END };
    uint8_t *to = ring_put(s->setup.ring, &slot, s->setup.cancel);
    if (!to)
        return note_refusal(s, e, size);
    entry_write(e, &sizes, to);
    return true;
}

/* As a rule the rows of an entry all lack the same columns, which are then noted once. */
static void note_absent(struct emitter *s, const struct entry_layout *layout,
                        const struct entry_value *before, const struct entry_value *after)
{
    struct buf *all = &s->routing, *row = &s->row_routing;
    row->size = 0;
    entry_add_absent(row, layout, before, after);
    if (row->size > 0 && (!all->data || !memmem(all->data, all->size, row->data, row->size)))
        buf_add_span(all, buf_span(row));
}

bool emitter_row(struct emitter *s, const struct entry_layout *layout,
                 const struct entry_value *before, const struct entry_value *after)
{
    if (s->repeat.rows > 0) {
        s->repeat.rows--;
        if (s->see)
            entry_add_row(&s->repeated, layout, before, after);
        return s->repeated.size >= FULL_ENTRY_BYTES;
    }
    entry_add_row(&s->rows, layout, before, after);
    s->row_count++;
    if (s->setup.with_routing)
        note_absent(s, layout, before, after);
    return s->rows.size >= FULL_ENTRY_BYTES;
}

/* If the earlier run omitted it too, a later row is sent twice. */
void emitter_omit_row(struct emitter *s)
{
    s->repeat.rows -= s->repeat.rows > 0;
}

static void drop_rows(struct emitter *s)
{
    buf_clear(&s->rows);
    s->row_count = s->routing.size = 0;
}

static void show_rows(struct emitter *s, struct entry *e, const struct buf *rows)
{
    e->rows = buf_span(rows);
    if (rows->size > 0)
        s->see(s->watcher, e);
}

bool emitter_rows(struct emitter *s, struct entry *e)
{
    if (s->see) {
        show_rows(s, e, &s->repeated);
        show_rows(s, e, &s->rows);
        buf_clear(&s->repeated);
    }
    if (s->row_count == 0)
        return true;
    e->rows = buf_span(&s->rows);
    e->row_count = s->row_count;
    e->routing = s->routing.size > 0 ? buf_span(&s->routing) : span_of(NULL);
    if (!put(s, e))
        return false;
    s->sent.rows += s->row_count;
    drop_rows(s);
    return true;
}

bool emitter_wants_routing(const struct emitter *s)
{
    return s->setup.with_routing;
}

bool emitter_statement(struct emitter *s, const struct entry *e)
{
    if (!s->given && s->id.size > 0) /* not the transaction that was cut short */
        s->sent = s->repeat = (struct emitted_counts){ 0 };
    s->given = true;
    if (s->repeat.statements > 0) {
        s->repeat.statements--;
        return true;
    }
    if (!put(s, e))
        return false;
    s->sent.statements++;
    return true;
}

bool emitter_end(struct emitter *s, const struct entry *e)
{
    s->begin.size = 0;
    if (s->sent.begin && !s->sent.end)
        s->sent.end = put(s, e);
    return s->sent.end == s->sent.begin;
}

static inline bool mark(struct emitter *s, struct span position)
{
    struct history *history = s->setup.history;
    bool changed = history_pending(history);
    if (changed) {
        undo_log_commit(history, buf_span(&s->position), position, &s->changes);
        history_changes(history, &s->changes);
    }
    bool marked = ring_checkpoint(s->setup.ring, position, buf_span(&s->changes), s->setup.cancel);
    buf_clear(&s->changes);
    if (marked && changed)
        history_commit(history);
    return marked;
}

bool emitter_commit(struct emitter *s, struct span position)
{
    if (!mark(s, position))
        return false;
    s->position.size = 0;
    buf_add_span(&s->position, position);
    /* A run may move its position before it comes to the transaction that was cut short. */
    if (s->given) {
        s->sent = s->repeat = (struct emitted_counts){ 0 };
        s->id.size = 0;
        s->given = false;
    }
    return true;
}

void emitter_note_skip(struct emitter *s)
{
    if (s->setup.skipped)
        s->setup.skipped(s->setup.arg);
}

void emitter_watch(struct emitter *s, void (*see)(void *arg, const struct entry *e), void *arg)
{
    s->see = see;
    s->watcher = arg;
}

bool emitter_insert(struct emitter *s, const struct entry *e)
{
    s->begin.size = 0;
    return (e->type != ENTRY_ROWDATA && s->setup.without_markers) || put(s, e);
}

bool emitter_insert_ahead(struct emitter *s, const struct entry *e)
{
    return put(s, e);
}

bool emitter_recommit(struct emitter *s)
{
    return mark(s, buf_span(&s->position));
}

bool emitter_start(struct emitter *s, struct span position)
{
    if (s->setup.starting)
        s->setup.starting(s->setup.arg);
    return emitter_commit(s, position) && (!s->setup.store || s->setup.store(s->setup.arg));
}

const char *emitter_rewind(struct emitter *s)
{
    ring_flush(s->setup.ring);
    history_revert(s->setup.history);
    drop_rows(s);
    buf_clear(&s->repeated);
    s->begin.size = s->resumed.size = 0;
    s->refusal.code = NULL;
    s->repeat = s->sent;
    s->given = false;
    buf_add_span(&s->resumed, buf_span(&s->position));
    return s->position.size > 0 ? buf_text(&s->resumed) : NULL;
}

struct span emitter_unfinished(const struct emitter *s)
{
    return emitter_has_sent(s) ? buf_span(&s->id) : span_of("");
}

bool emitter_explain(const struct emitter *s, struct error *err)
{
    if (!s->refusal.code)
        return false;
    *err = s->refusal;
    return true;
}
