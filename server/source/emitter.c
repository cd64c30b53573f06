#include "source/emitter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "protocol/view.h"
#include "schema/undo_log.h"
#include "store/ring.h"

/* A frame's length is a signed 32-bit number. */
enum {
    MAX_ENTRY_BYTES = INT32_MAX - 64
};

enum {
    MAX_EMPTY_TABLES = 4096,
    /* See emitter_row. A NULL takes one bit at the source, and some 30 bytes in an entry. */
    FULL_ENTRY_BYTES = 1 << 20,
};

/* A part of a transaction, from its start. Rows are counted rather than their entries, since two
 * servers may cut the same rows into different events. */
struct emitted_counts {
    uint64_t rows, statements;
    bool begin, end;
};

struct emitter {
    struct emitter_setup setup;
    struct buf position, resumed; /* the last committed; the copy that emitter_rewind returns */
    struct buf changes;
    struct buf encoded; /* an entry for setup.on_entry */

    struct buf id;    /* of the current transaction */
    struct buf begin; /* its encoded begin entry, until another entry follows */
    int64_t begin_time_ms;
    struct emitted_counts sent;   /* the part of it that is in the ring */
    bool reached;                 /* this run has reached that transaction */
    struct emitted_counts repeat; /* what this run has yet to drop, since an earlier run sent it */

    struct buf rows;
    size_t row_count;
    struct buf routing, row_routing; /* entry.routing for those rows, and for the last of them */
    struct error refusal;            /* why an entry was refused; code is NULL if none was */
    struct map empty_tables;         /* schema, zero byte, table: see emitter_note_empty */
    struct buf table_key;

    void (*on_rows)(void *arg, const struct entry *e);
    void *on_rows_arg;
    struct buf repeated; /* rows that an earlier run sent, which only on_rows gets */
};

struct emitter *emitter_new(const struct emitter_setup *setup, const char *position)
{
    struct emitter *em = xcalloc(1, sizeof *em);
    em->setup = *setup;
    buf_add_span(&em->position, span_of(position));
    return em;
}

void emitter_free(struct emitter *em)
{
    if (!em)
        return;
    struct buf *const bufs[] = { &em->position, &em->resumed, &em->changes,
                                 &em->id,       &em->begin,   &em->rows,
                                 &em->repeated, &em->routing, &em->row_routing };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    map_clear(&em->empty_tables, NULL);
    buf_free(&em->table_key);
    buf_free(&em->encoded);
    free(em);
}

static struct span table_key(struct emitter *em, struct span schema, struct span table)
{
    em->table_key.size = 0;
    buf_add_span(&em->table_key, schema);
    buf_add_byte(&em->table_key, 0);
    buf_add_span(&em->table_key, table);
    return buf_span(&em->table_key);
}

void emitter_note_empty(struct emitter *em, const char *schema, const char *table, bool empty)
{
    struct span key = table_key(em, span_of(schema), span_of(table));
    if (em->empty_tables.count == MAX_EMPTY_TABLES)
        map_clear(&em->empty_tables, NULL);
    if (empty)
        map_put(&em->empty_tables, key, em);
    else
        map_remove(&em->empty_tables, key);
}

bool emitter_is_empty(struct emitter *em, const char *schema, const char *table)
{
    return map_get(&em->empty_tables, table_key(em, span_of(schema), span_of(table)));
}

bool emitter_has_sent(const struct emitter *em)
{
    return em->sent.begin || em->sent.rows > 0 || em->sent.statements > 0;
}

void emitter_begin(struct emitter *em, const struct entry *begin, struct span id)
{
    /* If this is not the transaction that was cut short, that one comes again later, whole. */
    if (emitter_has_sent(em) && !span_equal(buf_span(&em->id), id))
        em->sent = em->repeat = (struct emitted_counts){ 0 };
    em->reached = true;
    em->id.size = em->begin.size = 0;
    buf_add_span(&em->id, id);
    if (em->sent.begin || em->setup.without_markers)
        return;
    struct entry_sizes sizes;
    size_t size = entry_measure(begin, &sizes);
    entry_write(begin, &sizes, buf_reserve(&em->begin, size));
    em->begin.size = size;
    em->begin_time_ms = begin->origin.time_ms;
}

/* Returns where to write an entry, or NULL as ring_put does. finish_entry must follow. */
static inline uint8_t *reserve_entry(struct emitter *em, const struct ring_entry *slot)
{
    if (em->setup.ring)
        return ring_put(em->setup.ring, slot, em->setup.cancel);
    return buf_reserve(&em->encoded, slot->size);
}

/* data is what entry_write wrote: a list of one Entry. */
static inline bool finish_entry(struct emitter *em, const uint8_t *data, size_t size)
{
    if (em->setup.ring)
        return true;
    struct view_list entries = view_entries((struct span){ data, size });
    struct span entry;
    return view_next(&entries, &entry) && em->setup.on_entry(em->setup.arg, entry);
}

static bool put_begin(struct emitter *em)
{
    struct ring_entry slot = { .time_ms = em->begin_time_ms, .size = (uint32_t)em->begin.size };
    uint8_t *to = reserve_entry(em, &slot);
    if (!to)
        return false;
    memcpy(to, em->begin.data, em->begin.size);
    em->begin.size = 0;
    em->sent.begin = true;
    return finish_entry(em, to, slot.size);
}

/* Notes why e did not get into the ring, unless the run was cancelled. Returns false. */
static bool note_refusal(struct emitter *em, const struct entry *e, size_t size)
{
    struct error *why = &em->refusal;
    if (size > MAX_ENTRY_BYTES) {
        error_fatal(why, "entry-too-large", "an entry of %zu bytes does not fit in a frame", size);
        error_hint(why, "Leave the large column out with canal.instance.filter.black.field.");
    } else if (em->setup.ring && ring_lacking_bytes(em->setup.ring) > 0) {
        oversize_no_memory(ring_lacking_bytes(em->setup.ring), why);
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

static bool put_entry(struct emitter *em, const struct entry *e)
{
    struct entry_sizes sizes;
    size_t size = entry_measure(e, &sizes);
    if (size > MAX_ENTRY_BYTES)
        return note_refusal(em, e, size);
    if (em->begin.size > 0 && !put_begin(em))
        return note_refusal(em, e, size);
    if (em->empty_tables.count > 0 && e->row_count > 0)
        map_remove(&em->empty_tables, table_key(em, e->schema, e->table));
    struct ring_entry slot = { .time_ms = e->origin.time_ms,
                               .size = (uint32_t)size,
                               .rows = (uint32_t)e->row_count,
                               .ddl =
                                   entry_event_is_ddl(e->event) || (e->sql.data && e->routing.data),
                               .end = e->type == ENTRY_END };
    uint8_t *to = reserve_entry(em, &slot);
    if (!to)
        return note_refusal(em, e, size);
    entry_write(e, &sizes, to);
    return finish_entry(em, to, size);
}

/* Adds the columns that a row lacks to em->routing. As a rule the rows of an entry all lack the
 * same columns, which are then noted once. */
static void note_absent(struct emitter *em, const struct entry_layout *layout,
                        const struct entry_value *before, const struct entry_value *after)
{
    struct buf *all = &em->routing, *row = &em->row_routing;
    row->size = 0;
    entry_add_absent(row, layout, before, after);
    if (row->size > 0 && (!all->data || !memmem(all->data, all->size, row->data, row->size)))
        buf_add_span(all, buf_span(row));
}

bool emitter_row(struct emitter *em, const struct entry_layout *layout,
                 const struct entry_value *before, const struct entry_value *after)
{
    if (em->repeat.rows > 0) {
        em->repeat.rows--;
        if (em->on_rows)
            entry_add_row(&em->repeated, layout, before, after);
        return em->repeated.size >= FULL_ENTRY_BYTES;
    }
    entry_add_row(&em->rows, layout, before, after);
    em->row_count++;
    if (em->setup.with_routing)
        note_absent(em, layout, before, after);
    return em->rows.size >= FULL_ENTRY_BYTES;
}

/* If the earlier run omitted it too, a later row is sent twice. */
void emitter_omit_row(struct emitter *em)
{
    em->repeat.rows -= em->repeat.rows > 0;
}

static void drop_rows(struct emitter *em)
{
    buf_clear(&em->rows);
    em->row_count = em->routing.size = 0;
}

static void call_on_rows(struct emitter *em, struct entry *e, const struct buf *rows)
{
    e->rows = buf_span(rows);
    if (rows->size > 0)
        em->on_rows(em->on_rows_arg, e);
}

bool emitter_rows(struct emitter *em, struct entry *e)
{
    if (em->on_rows) {
        call_on_rows(em, e, &em->repeated);
        call_on_rows(em, e, &em->rows);
        buf_clear(&em->repeated);
    }
    if (em->row_count == 0)
        return true;
    e->rows = buf_span(&em->rows);
    e->row_count = em->row_count;
    e->routing = em->routing.size > 0 ? buf_span(&em->routing) : span_of(NULL);
    if (!put_entry(em, e))
        return false;
    em->sent.rows += em->row_count;
    drop_rows(em);
    return true;
}

bool emitter_needs_routing(const struct emitter *em)
{
    return em->setup.with_routing;
}

bool emitter_statement(struct emitter *em, const struct entry *e)
{
    if (!em->reached && em->id.size > 0) /* not the transaction that was cut short */
        em->sent = em->repeat = (struct emitted_counts){ 0 };
    em->reached = true;
    if (em->repeat.statements > 0) {
        em->repeat.statements--;
        return true;
    }
    if (!put_entry(em, e))
        return false;
    em->sent.statements++;
    return true;
}

bool emitter_end(struct emitter *em, const struct entry *e)
{
    em->begin.size = 0;
    if (em->sent.begin && !em->sent.end)
        em->sent.end = put_entry(em, e);
    return em->sent.end == em->sent.begin;
}

/* Puts a checkpoint in the ring, with the history's pending changes. Returns false if the run was
 * cancelled. */
static inline bool put_checkpoint(struct emitter *em, struct span position)
{
    struct history *history = em->setup.history;
    bool changed = history_pending(history);
    if (changed) {
        undo_log_commit(history, buf_span(&em->position), position, &em->changes);
        history_changes(history, &em->changes);
    }
    bool added = !em->setup.ring || ring_checkpoint(em->setup.ring, position,
                                                    buf_span(&em->changes), em->setup.cancel);
    buf_clear(&em->changes);
    if (added && changed)
        history_commit(history);
    return added;
}

bool emitter_commit(struct emitter *em, struct span position)
{
    if (!put_checkpoint(em, position))
        return false;
    em->position.size = 0;
    buf_add_span(&em->position, position);
    /* A run may move its position before it comes to the transaction that was cut short. */
    if (em->reached) {
        em->sent = em->repeat = (struct emitted_counts){ 0 };
        em->id.size = 0;
        em->reached = false;
    }
    return true;
}

void emitter_note_skip(struct emitter *em)
{
    if (em->setup.skipped)
        em->setup.skipped(em->setup.arg);
}

void emitter_watch(struct emitter *em, void (*on_rows)(void *arg, const struct entry *e), void *arg)
{
    em->on_rows = on_rows;
    em->on_rows_arg = arg;
}

bool emitter_insert(struct emitter *em, const struct entry *e)
{
    em->begin.size = 0;
    if (e->type != ENTRY_ROWDATA && em->setup.without_markers)
        return true;
    return put_entry(em, e);
}

bool emitter_insert_ahead(struct emitter *em, const struct entry *e)
{
    return put_entry(em, e);
}

bool emitter_recommit(struct emitter *em)
{
    return put_checkpoint(em, buf_span(&em->position));
}

bool emitter_start(struct emitter *em, struct span position)
{
    if (em->setup.starting)
        em->setup.starting(em->setup.arg);
    if (!emitter_commit(em, position))
        return false;
    return !em->setup.store || em->setup.store(em->setup.arg);
}

const char *emitter_rewind(struct emitter *em)
{
    if (em->setup.ring)
        ring_flush(em->setup.ring);
    history_revert(em->setup.history);
    drop_rows(em);
    buf_clear(&em->repeated);
    em->begin.size = em->resumed.size = 0;
    em->refusal.code = NULL;
    em->repeat = em->sent;
    em->reached = false;
    buf_add_span(&em->resumed, buf_span(&em->position));
    return em->position.size > 0 ? buf_text(&em->resumed) : NULL;
}

struct span emitter_unfinished(const struct emitter *em)
{
    return emitter_has_sent(em) ? buf_span(&em->id) : span_of("");
}

bool emitter_get_error(const struct emitter *em, struct error *err)
{
    if (!em->refusal.code)
        return false;
    *err = em->refusal;
    return true;
}
