/* replay_record() goes through a record's notes, and then hands its entry to replay_filter.c or
 * commits its checkpoint. Changes to table definitions come with the checkpoint, so inside a
 * transaction the history has the definitions from before it. The field filters' records are the
 * destination's own, and follow each statement through its notes. */
#include "source/replay.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/write_batch.h"
#include "protocol/alloc.h"
#include "schema/column_filter_ddl.h"
#include "schema/column_filter_validate.h"
#include "source/missing_rows.h"
#include "source/partition_key.h"
#include "source/replay_filter.h"

enum {
    MAX_CODES = 32,
    CODE_BYTES = 32,
};

struct replay {
    const struct source_context *context;
    struct replay_filter *filter;
    bool hides_columns;
    bool validated;     /* column_filter_validate_all has been called */
    bool has_overrides; /* of canalctl schema, which wait for their position */
    bool starts;        /* there has been a NOTE_START since the last checkpoint */
    struct missing_rows key_changes;
    struct map warned; /* SCHEMA NUL TABLE of those whose incomplete rows have been logged */
    struct buf scratch;

    /* What the notes say of the current record's entry. */
    bool is_begin, is_statement;
    struct note_statement statement;
};

struct replay *replay_new(const struct source_context *context)
{
    struct replay *r = xcalloc(1, sizeof *r);
    r->context = context;
    return r;
}

void replay_free(struct replay *r)
{
    if (!r)
        return;
    replay_filter_free(r->filter);
    missing_rows_clear(&r->key_changes);
    map_clear(&r->warned, NULL);
    buf_free(&r->scratch);
    free(r);
}

static void apply_overrides(struct replay *r, struct span position)
{
    const struct source_ops *ops = source_ops_of(r->context->settings);
    r->has_overrides = ops->apply_overrides && history_has_overrides(r->context->history);
    if (!r->has_overrides)
        return;
    r->scratch.size = 0;
    buf_add_span(&r->scratch, position);
    ops->apply_overrides(r->context, buf_text(&r->scratch));
}

void replay_begin(struct replay *r, bool hides_columns)
{
    const struct source_context *c = r->context;
    replay_filter_free(r->filter);
    r->filter = replay_filter_new(c, hides_columns);
    r->hides_columns = hides_columns;
    missing_rows_clear(&r->key_changes);
    r->validated = r->starts = false;
    if (!column_filter_active(c->history))
        column_filter_start(c->history); /* which drops the notes of column_filter_add_cursor */
    apply_overrides(r, emitter_position(c->emitter));
}

static enum replay_result malformed(struct error *err)
{
    replay_filter_malformed(err);
    return REPLAY_NEEDS_SOURCE;
}

static enum replay_result ok_or_failed(bool good)
{
    return good ? REPLAY_OK : REPLAY_FAILED;
}

/* As a source does at the start of each run. */
static bool validate_tables(const struct source_context *c, struct error *err)
{
    return !column_filter_active(c->history) || source_validate_column_filter(c, c->history, err);
}

static enum replay_result on_columns(struct replay *r, struct span body, struct error *err)
{
    const struct source_context *c = r->context;
    struct input in = input_over(body);
    struct column_filter_table table = { 0 };
    bool included;
    if (!column_filter_active(c->history) || c->settings->filter.rows)
        return REPLAY_OK;
    if (!name_list_next_table(&in, &table.name))
        return malformed(err);
    if (!replay_filter_includes(r->filter, table.name, &included, err))
        return REPLAY_FAILED;
    const char **columns = xcalloc(in.left + 1, sizeof *columns);
    while (name_list_next(&in, &columns[table.count]))
        table.count++;
    table.columns = columns;
    bool good = in.left == 0 ? !included || column_filter_validate(c->history, &table, err)
                             : replay_filter_malformed(err);
    free((void *)columns);
    return good ? REPLAY_OK : REPLAY_NEEDS_SOURCE;
}

/* Only the source can tell whether a definition from its catalog would expose a hidden column. */
static enum replay_result on_catalog_read(struct replay *r, const struct note *note,
                                          struct error *err)
{
    const struct source_context *c = r->context;
    struct input in = input_over(note->body);
    struct table_name name;
    bool included;
    if (!name_list_next_table(&in, &name))
        return malformed(err);
    if (!replay_filter_includes(r->filter, name, &included, err))
        return REPLAY_FAILED;
    if (!included || c->settings->filter.rows || !column_filter_active(c->history))
        return REPLAY_OK;
    if (note->kind == NOTE_REDEFINED &&
        !(r->hides_columns && column_filter_covers(c->history, name)))
        return REPLAY_OK;
    error_fatal(err, "field-unknown",
                "%s.%s was changed or made without logged DDL, and may have a hidden column under "
                "another name",
                name.schema, name.table);
    error_hint(err, "Check the field filters against the table. Then add it to "
                    "canal.instance.filter.black.regex until this position has been passed.");
    return REPLAY_NEEDS_SOURCE;
}

/* Returns a copy of code that lasts as long as the process, as error.code must. */
static const char *intern_code(const char *code)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char codes[MAX_CODES][CODE_BYTES];
    size_t i = 0, size = strlen(code);
    if (size == 0 || size >= CODE_BYTES)
        return "table-unknown";
    pthread_mutex_lock(&lock);
    while (i < MAX_CODES && codes[i][0] && strcmp(codes[i], code) != 0)
        i++;
    if (i < MAX_CODES && !codes[i][0])
        memcpy(codes[i], code, size);
    pthread_mutex_unlock(&lock);
    return i < MAX_CODES ? codes[i] : "table-unknown";
}

static enum replay_result on_undecoded(struct replay *r, const struct note_rows *rows,
                                       struct error *err)
{
    const struct source_context *c = r->context;
    const char *instance = c->settings->name, *schema = rows->name.schema,
               *table = rows->name.table;
    if (c->settings->filter.table_error || replay_filter_skips(r->filter, rows->name)) {
        log_warning(instance, "skipped rows of %s.%s as configured: %s", schema, table,
                    rows->cause);
        c->stats->skips += rows->count;
        return REPLAY_OK;
    }
    error_fatal(err, intern_code(rows->code), "table %s.%s: %s", schema, table, rows->cause);
    error_hint(err,
               "To go on without them, run canalctl schema %s %s.%s --skip, or add the table to "
               "canal.instance.filter.black.regex.",
               instance, schema, table);
    return REPLAY_NEEDS_SOURCE;
}

static enum replay_result on_incomplete(struct replay *r, const struct note_rows *rows,
                                        struct error *err)
{
    const struct source_context *c = r->context;
    bool ignored;
    if (!filter_ignores_missing_rows(c->filter, rows->name, &ignored, err))
        return REPLAY_FAILED;
    if (!ignored && !c->observer) {
        error_fatal(err, intern_code(rows->code), "table %s.%s: %s", rows->name.schema,
                    rows->name.table, rows->cause);
        error_hint(err, "To deliver its rows without those values, name the table in "
                        "canald.missing.rows.ignore.");
        return REPLAY_NEEDS_SOURCE;
    }
    if (!map_put(&r->warned, table_name_key(&r->scratch, rows->name), r))
        log_warning(c->settings->name, "table %s.%s: %s; its rows are delivered without them",
                    rows->name.schema, rows->name.table, rows->cause);
    c->stats->statements += rows->count;
    return REPLAY_OK;
}

static enum replay_result on_rows_note(struct replay *r, struct span body, struct error *err)
{
    struct note_rows rows;
    bool included = true;
    if (!note_read_rows(body, &rows))
        return malformed(err);
    if (!rows.unnamed && !replay_filter_includes(r->filter, rows.name, &included, err))
        return REPLAY_FAILED;
    if (!included || filter_drops_rows(&r->context->settings->filter, rows.event))
        return REPLAY_OK;
    if (rows.what == ROWS_UNDECODED)
        return on_undecoded(r, &rows, err);
    if (rows.what == ROWS_INCOMPLETE)
        return on_incomplete(r, &rows, err);
    emitter_omit_rows(r->context->emitter, rows.count);
    return REPLAY_OK;
}

static enum replay_result on_missing_rows(struct replay *r, struct span body, struct error *err)
{
    struct note_enforce e;
    if (!note_read_enforce(body, &e))
        return malformed(err);
    struct missing_rows m = { 0 };
    enum replay_result result = REPLAY_OK;
    for (struct input in = input_over(e.changes); result == REPLAY_OK && in.left > 0;) {
        struct missing_change change;
        const char *cause;
        if (missing_rows_next_change(&in, &change, &cause))
            result = ok_or_failed(missing_rows_add(&m, r->context, change, err, "%s", cause));
        else
            result = malformed(err);
    }
    if (result == REPLAY_OK)
        result = ok_or_failed(missing_rows_enforce(&m, r->context, e.id, e.position, err));
    missing_rows_clear(&m);
    return result;
}

static enum replay_result on_key_note(struct replay *r, const struct note *note, struct error *err)
{
    struct note_enforce e;
    if (!partition_key_in_use(r->context))
        return REPLAY_OK;
    if (note->kind == NOTE_KEY_CHANGE && partition_key_is_note(note->body))
        return ok_or_failed(
            partition_key_compare_note(r->context, note->body, &r->key_changes, err));
    if (note->kind == NOTE_KEY_ENFORCE && note_read_enforce(note->body, &e))
        return ok_or_failed(
            partition_key_enforce(r->context, &r->key_changes, e.id, e.position, err));
    return malformed(err);
}

/* Returns false if the note is malformed. */
static bool on_name_note(const struct source_context *c, const struct note *note)
{
    struct input in = input_over(note->body);
    struct table_name name, to;
    if (note->kind == NOTE_ALTERED) {
        if (!name_list_next_optional_table(&in, &name))
            return false;
        emitter_note_altered(c->emitter, name);
        return true;
    }
    if (!name_list_next_table(&in, &name))
        return false;
    if (note->kind == NOTE_RENAMED) {
        if (!name_list_next_table(&in, &to))
            return false;
        emitter_note_renamed(c->emitter, name, to);
    } else if (partition_key_in_use(c)) {
        emitter_note_empty(c->emitter, name.schema, name.table, note->kind == NOTE_EMPTY);
    }
    return true;
}

/* Returns false if calls is malformed. */
static bool apply_column_ddl(struct history *h, struct span calls)
{
    return !column_filter_active(h) || column_filter_ddl_repeat(h, calls, false);
}

static enum replay_result on_note(struct replay *r, const struct record *record,
                                  const struct note *note, struct error *err)
{
    bool understood = false;
    switch (note->kind) {
    case NOTE_BEGIN:
    case NOTE_TRANSACTION:
        r->is_begin = note->kind == NOTE_BEGIN;
        understood = record->kind == RECORD_ENTRY;
        if (understood)
            emitter_share_begin(r->context->emitter, r->is_begin ? record : NULL, note->body);
        break;
    case NOTE_STATEMENT:
        understood = r->is_statement = note_read_statement(note->body, &r->statement);
        break;
    case NOTE_ROWS:
        return on_rows_note(r, note->body, err);
    case NOTE_COLUMNS:
        return on_columns(r, note->body, err);
    case NOTE_REDEFINED:
    case NOTE_DISCOVERED:
        return on_catalog_read(r, note, err);
    case NOTE_COLUMN_DDL:
        understood = apply_column_ddl(r->context->history, note->body);
        break;
    case NOTE_ALTERED:
    case NOTE_RENAMED:
    case NOTE_EMPTY:
    case NOTE_NOT_EMPTY:
        understood = on_name_note(r->context, note);
        break;
    case NOTE_MISSING_ROWS:
        return on_missing_rows(r, note->body, err);
    case NOTE_KEY_CHANGE:
    case NOTE_KEY_ENFORCE:
        return on_key_note(r, note, err);
    case NOTE_START:
        understood = r->starts = true;
        break;
    }
    return understood ? REPLAY_OK : malformed(err);
}

static enum replay_result on_entry(struct replay *r, const struct record *record, struct error *err)
{
    bool good = true;
    if (record->entry.rows > 0)
        good = replay_filter_rows(r->filter, record, err);
    else if (record->entry.end)
        return ok_or_failed(emitter_share_end(r->context->emitter, record));
    else if (r->is_statement)
        good = replay_filter_statement(r->filter, record, &r->statement, err);
    else if (!r->is_begin)
        return malformed(err);
    return !good && replay_filter_is_malformed(err) ? REPLAY_NEEDS_SOURCE : ok_or_failed(good);
}

static enum replay_result on_checkpoint(struct replay *r, const struct record *record,
                                        struct error *err)
{
    const struct source_context *c = r->context;
    struct input changes = input_over(record->changes);
    for (struct span key, value; changes.left > 0;) {
        if (!write_batch_next(&changes, &key, &value))
            return malformed(err);
        if (history_key_starts(key, COLUMN_FILTER_PREFIX))
            continue;
        if (value.data)
            history_put(c->history, key, value);
        else
            history_drop(c->history, key);
    }
    if (r->has_overrides)
        apply_overrides(r, record->position);
    if (r->starts) {
        r->starts = r->validated = false;
        return ok_or_failed(emitter_start(c->emitter, record->position));
    }
    if (record->changes.size == 0 && span_equal(record->position, emitter_position(c->emitter)))
        return REPLAY_OK;
    return ok_or_failed(emitter_commit(c->emitter, record->position));
}

/* Appends the calls in the NOTE_COLUMN_DDL notes among notes. */
static void add_column_ddl(struct buf *calls, struct span notes)
{
    struct note note;
    for (struct input in = input_over(notes); note_next(&in, &note);) {
        if (note.kind == NOTE_COLUMN_DDL)
            buf_add_span(calls, note.body);
    }
}

/* The field filters follow DDL even where nothing is delivered, since the output may change. */
static enum replay_result discard(struct replay *r, const struct record *record)
{
    r->scratch.size = 0;
    add_column_ddl(&r->scratch, record->note);
    if (r->scratch.size > 0)
        apply_column_ddl(r->context->history, buf_span(&r->scratch));
    return REPLAY_OK;
}

enum replay_result replay_record(struct replay *r, const struct record *record, struct error *err)
{
    if (!r->validated && !validate_tables(r->context, err))
        return REPLAY_NEEDS_SOURCE;
    r->validated = true;
    if (record->kind == RECORD_CHECKPOINT)
        return on_checkpoint(r, record, err);
    if (r->context->settings->output_needs.discards && !r->context->observer)
        return discard(r, record);
    r->is_begin = r->is_statement = false;
    for (struct input in = input_over(record->note); in.left > 0;) {
        struct note note;
        enum replay_result result =
            note_next(&in, &note) ? on_note(r, record, &note, err) : malformed(err);
        if (result != REPLAY_OK)
            return result;
    }
    return record->kind == RECORD_ENTRY ? on_entry(r, record, err) : REPLAY_OK;
}

bool replay_column_filter_is_current(const struct source_context *context)
{
    struct history *copy = history_new();
    history_copy(context->history, COLUMN_FILTER_PREFIX, copy);
    history_commit(copy);
    column_filter_configure(copy, &context->settings->filter);
    char *cursor = column_filter_active(copy) ? column_filter_cursor(copy) : NULL;
    bool current = !history_pending(copy) && !cursor;
    free(cursor);
    history_free(copy);
    return current;
}

bool replay_note_is_ddl(struct span note)
{
    struct note next;
    for (struct input in = input_over(note); note_next(&in, &next);) {
        if (next.kind == NOTE_COLUMN_DDL)
            return true;
    }
    return false;
}

static void repeat_column_ddl(struct history *h, struct span counted_notes, bool backward)
{
    struct buf calls = { 0 };
    struct span notes;
    for (struct input in = input_over(counted_notes); input_counted(&in, 4, &notes);)
        add_column_ddl(&calls, notes);
    column_filter_ddl_repeat(h, buf_span(&calls), backward); /* replay stops at a malformed call */
    buf_free(&calls);
}

void replay_update_column_filter(const struct source_context *context, struct span ahead_of_records,
                                 struct span ahead_of_position)
{
    struct history *h = context->history;
    column_filter_configure(h, &context->settings->filter);
    if (column_filter_active(h)) {
        repeat_column_ddl(h, ahead_of_records, false);
        repeat_column_ddl(h, ahead_of_position, true);
    }
    column_filter_start(h);
}
