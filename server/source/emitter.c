#include "source/emitter.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "protocol/view.h"
#include "schema/undo_log.h"
#include "source/note.h"
#include "source/recorder.h"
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

    struct recorder recorder;
    struct buf id_note;
    bool stopped; /* by setup.committed */

    struct buf id; /* of the current transaction */
    /* Its begin entry, until another entry follows and the size becomes 0. */
    struct ring_entry begin;
    const uint8_t *begin_data;
    struct buf begin_copy;        /* where begin_data points, unless the entry is from a record */
    struct block *begin_block;    /* where it points otherwise; kept for the next transaction */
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
    void (*altered)(void *arg, struct table_name name);
    void (*renamed)(void *arg, struct table_name from, struct table_name to);
    void *tables_arg;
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
    struct buf *const bufs[] = { &em->position, &em->resumed,    &em->changes,
                                 &em->id,       &em->begin_copy, &em->rows,
                                 &em->repeated, &em->routing,    &em->row_routing };
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
    map_clear(&em->empty_tables, NULL);
    buf_free(&em->table_key);
    buf_free(&em->encoded);
    buf_free(&em->id_note);
    recorder_clear(&em->recorder);
    block_release(em->begin_block);
    free(em);
}

void emitter_set_appender(struct emitter *em, struct appender *a)
{
    if (a != em->recorder.appender)
        recorder_clear(&em->recorder);
    em->recorder.appender = a;
}

struct buf *emitter_notes(struct emitter *em)
{
    return em && em->recorder.appender ? &em->recorder.notes : NULL;
}

/* For an entry that an earlier run has sent, and so has logged with the same notes. */
static void drop_notes(struct emitter *em)
{
    em->recorder.notes.size = 0;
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
    note_add_name(emitter_notes(em), empty ? NOTE_EMPTY : NOTE_NOT_EMPTY,
                  (struct table_name){ schema, table }, NULL);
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

/* Returns whether the transaction's begin entry is to be sent. */
static bool open_transaction(struct emitter *em, struct span id)
{
    /* If this is not the transaction that was cut short, that one comes again later, whole. */
    if (emitter_has_sent(em) && !span_equal(buf_span(&em->id), id))
        em->sent = em->repeat = (struct emitted_counts){ 0 };
    em->reached = true;
    em->id.size = em->begin.size = 0;
    buf_add_span(&em->id, id);
    return !em->sent.begin && !em->setup.without_markers;
}

static void release_begin_block(struct emitter *em)
{
    block_release(em->begin_block);
    em->begin_block = NULL;
}

void emitter_begin(struct emitter *em, const struct entry *begin, struct span id)
{
    if (!open_transaction(em, id))
        return;
    if (em->begin_block)
        release_begin_block(em);
    struct entry_sizes sizes;
    size_t size = entry_measure(begin, &sizes);
    entry_write(begin, &sizes, buf_reserve(&em->begin_copy, size));
    em->begin_data = em->begin_copy.data;
    em->begin = (struct ring_entry){ .time_ms = begin->origin.time_ms, .size = (uint32_t)size };
}

/* Sets em->refusal if a call has failed for lack of memory, and returns whether it has. */
static bool note_lack_of_memory(struct emitter *em)
{
    size_t bytes = em->setup.ring ? ring_lacking_bytes(em->setup.ring) : 0;
    if (bytes == 0 && em->recorder.appender)
        bytes = appender_lacking_bytes(em->recorder.appender);
    if (bytes > 0)
        oversize_no_memory(bytes, &em->refusal);
    return bytes > 0;
}

/* Logs what has been committed and is not logged yet. */
static inline bool flush_recorder(struct emitter *em)
{
    if (recorder_is_flushed(&em->recorder) ||
        recorder_flush(&em->recorder, buf_span(&em->position)))
        return true;
    note_lack_of_memory(em);
    return false;
}

/* An entry on its way to the ring, to setup.on_entry or to the change log. */
struct reservation {
    struct ring_entry entry;
    struct buf *notes; /* to be logged with it; NULL if it is not to be logged */
    struct block *block;
    uint8_t *data;
};

/* Sets where to write the entry. Fails as ring_put does. finish_entry must follow. */
static inline bool reserve_entry(struct emitter *em, struct reservation *r)
{
    if (r->notes && !flush_recorder(em))
        return false;
    if (r->notes)
        r->data = appender_reserve(em->recorder.appender, r->entry.size, r->notes->size, &r->block);
    else if (em->setup.ring)
        r->data = ring_put(em->setup.ring, &r->entry, em->setup.cancel);
    else
        r->data = buf_reserve(&em->encoded, r->entry.size);
    return r->data;
}

/* data is what entry_write wrote: a list of one Entry. */
static bool call_on_entry(struct emitter *em, const uint8_t *data, size_t size)
{
    if (!em->setup.on_entry)
        return true;
    struct view_list entries = view_entries((struct span){ data, size });
    struct span entry;
    return view_next(&entries, &entry) && em->setup.on_entry(em->setup.arg, entry);
}

/* Sends an entry that lies complete in a block of the change log. */
static inline bool share_entry(struct emitter *em, const struct ring_entry *entry,
                               struct block *block, const uint8_t *data)
{
    if (em->setup.ring)
        return ring_share(em->setup.ring, entry, block, data, em->setup.cancel);
    return call_on_entry(em, data, entry->size);
}

/* The appender cannot fail here, so the ring and the log both get the entry, or neither does. */
static inline bool finish_entry(struct emitter *em, const struct reservation *r)
{
    if (!r->notes)
        return em->setup.ring || call_on_entry(em, r->data, r->entry.size);
    if (!share_entry(em, &r->entry, r->block, r->data))
        return false;
    appender_add_entry(em->recorder.appender, &r->entry, buf_span(r->notes));
    r->notes->size = 0;
    return true;
}

/* The waiting notes stay for the entry that follows, with which they would be given again. */
static bool copy_begin(struct emitter *em)
{
    struct reservation r = { .entry = em->begin };
    if (em->recorder.appender) {
        r.notes = &em->id_note;
        r.notes->size = 0;
        note_add(r.notes, NOTE_BEGIN, buf_span(&em->id));
    }
    if (!reserve_entry(em, &r))
        return false;
    memcpy(r.data, em->begin_data, r.entry.size);
    return finish_entry(em, &r);
}

/* Sends the begin entry, if one waits. */
static inline bool put_begin(struct emitter *em)
{
    if (em->begin.size == 0)
        return true;
    if (em->begin_block ? !share_entry(em, &em->begin, em->begin_block, em->begin_data)
                        : !copy_begin(em))
        return false;
    em->begin.size = 0;
    em->sent.begin = true;
    return true;
}

/* Notes why e did not get into the ring, unless the run was cancelled. Returns false. */
static bool note_refusal(struct emitter *em, const struct entry *e, size_t size)
{
    struct error *why = &em->refusal;
    if (size > MAX_ENTRY_BYTES) {
        error_fatal(why, "entry-too-large", "an entry of %zu bytes does not fit in a frame", size);
        error_hint(why, "Leave the large column out with canal.instance.filter.black.field.");
    } else if (!note_lack_of_memory(em)) {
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

static inline void note_rows_sent(struct emitter *em, struct span schema, struct span table)
{
    if (em->empty_tables.count > 0)
        map_remove(&em->empty_tables, table_key(em, schema, table));
}

/* from_source is false for a snapshot's entry, which the change log does not get. */
static bool put_entry(struct emitter *em, const struct entry *e, bool from_source)
{
    struct entry_sizes sizes;
    size_t size = entry_measure(e, &sizes);
    if (size > MAX_ENTRY_BYTES || !put_begin(em))
        return note_refusal(em, e, size);
    if (e->row_count > 0)
        note_rows_sent(em, e->schema, e->table);
    struct reservation r = {
        .entry = { .time_ms = e->origin.time_ms,
                   .size = (uint32_t)size,
                   .rows = (uint32_t)e->row_count,
                   .ddl = entry_event_is_ddl(e->event) || (e->sql.data && e->routing.data),
                   .end = e->type == ENTRY_END },
        .notes = from_source ? emitter_notes(em) : NULL,
    };
    if (r.notes && em->id.size > 0 && !emitter_has_sent(em))
        note_add(r.notes, NOTE_TRANSACTION, buf_span(&em->id));
    if (!reserve_entry(em, &r))
        return note_refusal(em, e, size);
    entry_write(e, &sizes, r.data);
    return finish_entry(em, &r) || note_refusal(em, e, size);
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
        drop_notes(em);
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
void emitter_omit_rows(struct emitter *em, uint64_t count)
{
    em->repeat.rows -= MIN(em->repeat.rows, count);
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
    if (!put_entry(em, e, true))
        return false;
    em->sent.rows += em->row_count;
    drop_rows(em);
    return true;
}

bool emitter_needs_routing(const struct emitter *em)
{
    return em->setup.with_routing;
}

/* Returns whether the next statement is one that an earlier run has sent, and counts it if so. */
static bool repeats_statement(struct emitter *em)
{
    if (!em->reached && em->id.size > 0) { /* not the transaction that was cut short */
        em->sent = em->repeat = (struct emitted_counts){ 0 };
        em->id.size = 0;
    }
    em->reached = true;
    if (em->repeat.statements == 0)
        return false;
    em->repeat.statements--;
    drop_notes(em);
    return true;
}

bool emitter_statement(struct emitter *em, const struct entry *e)
{
    if (repeats_statement(em))
        return true;
    if (!put_entry(em, e, true))
        return false;
    em->sent.statements++;
    return true;
}

bool emitter_end(struct emitter *em, const struct entry *e)
{
    em->begin.size = 0;
    if (em->repeat.end)
        drop_notes(em);
    em->repeat.end = false;
    if (em->sent.begin && !em->sent.end)
        em->sent.end = put_entry(em, e, true);
    return em->sent.end == em->sent.begin;
}

void emitter_share_begin(struct emitter *em, const struct record *begin, struct span id)
{
    if (!open_transaction(em, id) || !begin)
        return;
    if (em->begin_block != begin->block) {
        release_begin_block(em);
        em->begin_block = block_hold(begin->block);
    }
    em->begin = begin->entry;
    em->begin_data = begin->data;
}

static bool share_record(struct emitter *em, const struct record *record)
{
    if (put_begin(em) && share_entry(em, &record->entry, record->block, record->data))
        return true;
    note_lack_of_memory(em);
    return false;
}

bool emitter_can_share_rows(const struct emitter *em)
{
    return em->repeat.rows == 0 && !em->on_rows;
}

bool emitter_share_rows(struct emitter *em, const struct record *record, struct span schema,
                        struct span table)
{
    note_rows_sent(em, schema, table);
    if (!share_record(em, record))
        return false;
    em->sent.rows += record->entry.rows;
    return true;
}

bool emitter_share_statement(struct emitter *em, const struct record *record)
{
    if (repeats_statement(em))
        return true;
    if (!share_record(em, record))
        return false;
    em->sent.statements++;
    return true;
}

bool emitter_share_end(struct emitter *em, const struct record *record)
{
    em->begin.size = 0;
    if (em->sent.begin && !em->sent.end)
        em->sent.end = share_record(em, record);
    return em->sent.end == em->sent.begin;
}

bool emitter_encoded_rows(struct emitter *em, struct entry *e)
{
    struct view_list rows = view_rows(e);
    for (struct span row; view_next(&rows, &row);) {
        if (em->repeat.rows == 0) {
            entry_add_encoded_row(&em->rows, row);
            em->row_count++;
            continue;
        }
        em->repeat.rows--;
        if (em->on_rows)
            entry_add_encoded_row(&em->repeated, row);
    }
    if (em->row_count > 0)
        buf_add_span(&em->routing, e->routing);
    return emitter_rows(em, e);
}

/* Puts a checkpoint in the ring, with the history's pending changes, which the recorder also gets.
 * Returns false if the run was cancelled. */
static inline bool put_checkpoint(struct emitter *em, struct span position)
{
    struct history *history = em->setup.history;
    if (!flush_recorder(em))
        return false;
    bool changed = history_pending(history);
    if (changed) {
        undo_log_commit(history, buf_span(&em->position), position, &em->changes);
        history_changes(history, &em->changes);
    }
    bool added = !em->setup.ring || ring_checkpoint(em->setup.ring, position,
                                                    buf_span(&em->changes), em->setup.cancel);
    if (added && changed) {
        history_commit(history);
        if (em->recorder.appender)
            recorder_commit_changes(&em->recorder, buf_span(&em->changes));
    }
    buf_clear(&em->changes);
    return added;
}

static inline bool commit(struct emitter *em, struct span position)
{
    if (!put_checkpoint(em, position))
        return false;
    em->position.size = 0;
    buf_add_span(&em->position, position);
    /* A run may move its position before it comes to the transaction that was cut short. */
    if (em->reached) {
        em->sent = em->repeat = (struct emitted_counts){ 0 };
        em->id.size = em->begin.size = 0;
        em->reached = false;
    }
    if (em->begin_block && em->begin_block->capacity > BLOCK_BYTES && em->begin.size == 0)
        release_begin_block(em);
    if (!em->recorder.appender)
        return true;
    recorder_commit_notes(&em->recorder);
    em->recorder.checkpoint_due = !emitter_has_sent(em);
    return flush_recorder(em);
}

static inline bool call_committed(struct emitter *em)
{
    if (!em->setup.committed || emitter_has_sent(em))
        return true;
    em->stopped = !em->setup.committed(em->setup.arg, buf_span(&em->position));
    return !em->stopped;
}

bool emitter_commit(struct emitter *em, struct span position)
{
    return commit(em, position) && call_committed(em);
}

struct span emitter_position(const struct emitter *em)
{
    return buf_span(&em->position);
}

bool emitter_was_stopped(const struct emitter *em)
{
    return em->stopped;
}

void emitter_note_altered(struct emitter *em, struct table_name name)
{
    note_add_name(emitter_notes(em), NOTE_ALTERED, name, NULL);
    if (em && em->altered)
        em->altered(em->tables_arg, name);
}

void emitter_note_renamed(struct emitter *em, struct table_name from, struct table_name to)
{
    note_add_name(emitter_notes(em), NOTE_RENAMED, from, &to);
    if (em && em->renamed)
        em->renamed(em->tables_arg, from, to);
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

void emitter_watch_tables(struct emitter *em, void (*altered)(void *arg, struct table_name name),
                          void (*renamed)(void *arg, struct table_name from, struct table_name to),
                          void *arg)
{
    em->altered = altered;
    em->renamed = renamed;
    em->tables_arg = arg;
}

bool emitter_insert(struct emitter *em, const struct entry *e)
{
    em->begin.size = 0;
    if (e->type != ENTRY_ROWDATA && em->setup.without_markers)
        return true;
    return put_entry(em, e, false);
}

bool emitter_insert_ahead(struct emitter *em, const struct entry *e)
{
    return put_entry(em, e, false);
}

bool emitter_recommit(struct emitter *em)
{
    if (!put_checkpoint(em, buf_span(&em->position)))
        return false;
    em->recorder.checkpoint_due = em->recorder.changes.size > 0 && !emitter_has_sent(em);
    return flush_recorder(em) && call_committed(em);
}

bool emitter_start(struct emitter *em, struct span position)
{
    if (em->setup.starting)
        em->setup.starting(em->setup.arg);
    if (em->position.size > 0)
        note_add(emitter_notes(em), NOTE_START, span_of(""));
    if (!commit(em, position) || (em->setup.store && !em->setup.store(em->setup.arg)))
        return false;
    return call_committed(em);
}

const char *emitter_rewind(struct emitter *em)
{
    if (em->setup.ring)
        ring_flush(em->setup.ring);
    history_revert(em->setup.history);
    drop_rows(em);
    buf_clear(&em->repeated);
    em->resumed.size = em->begin.size = 0;
    em->refusal.code = NULL;
    em->stopped = false;
    drop_notes(em);
    release_begin_block(em);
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
