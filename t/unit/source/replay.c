/* An emitter fills a stand-in for the change log, whose records are then replayed. Each entry that
 * comes out is shown as a word: B and E for a transaction, TABLE(COLUMN=VALUE...) for rows, and a
 * statement's text. */
#include "source/replay.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "protocol/view.h"
#include "schema/column_filter_ddl.h"
#include "source/missing_rows.h"
#include "source/note.h"
#include "source/partition_key.h"
#include "store/appender.h"
#include "t/unit/tap.h"

#define NAME(table) ((struct table_name){ "d", table })

struct appender {
    struct block *block;
    size_t used, count;
    struct record records[64];
    size_t refuses_at; /* the count at which calls fail; 0 if none does */
};

static struct appender changelog;

static struct span keep(struct appender *a, struct span bytes)
{
    uint8_t *to = a->block->data + a->used;
    if (bytes.size > 0)
        memcpy(to, bytes.data, bytes.size);
    a->used += bytes.size;
    return (struct span){ to, bytes.size };
}

static bool has_room(const struct appender *a)
{
    return a->refuses_at == 0 || a->count < a->refuses_at;
}

uint8_t *appender_reserve(struct appender *a, size_t size, size_t note_size, struct block **block)
{
    (void)size, (void)note_size;
    *block = a->block;
    return has_room(a) ? a->block->data + a->used : NULL;
}

void appender_add_entry(struct appender *a, const struct ring_entry *entry, struct span note)
{
    const uint8_t *data = a->block->data + a->used;
    a->used += entry->size;
    a->records[a->count++] =
        (struct record){ RECORD_ENTRY, keep(a, note), *entry, .data = data, .block = a->block };
}

bool appender_add_note(struct appender *a, struct span note)
{
    if (!has_room(a))
        return false;
    a->records[a->count++] = (struct record){ RECORD_NOTE, .note = keep(a, note) };
    return true;
}

bool appender_add_checkpoint(struct appender *a, struct span position, struct span changes)
{
    if (!has_room(a))
        return false;
    struct record *r = &a->records[a->count++];
    *r = (struct record){ RECORD_CHECKPOINT, .position = keep(a, position) };
    r->changes = keep(a, changes);
    return true;
}

size_t appender_lacking_bytes(const struct appender *a)
{
    (void)a;
    return 0;
}

struct destination {
    struct instance_settings settings;
    struct source_stats stats;
    struct missing_rows stopped_at;
    struct source_context context;
    struct replay *replay;
    struct buf shown, bytes;
    bool stops; /* at the next commit */
};

static struct destination reader, follower;
static struct error err;
static bool b_is_skipped;

static void each_table(struct history *h, source_table_fn *visit, void *arg)
{
    static const char *const columns[] = { "id", "card" };
    (void)h;
    visit(arg, &(struct column_filter_table){ NAME("a"), columns, 2 }, false);
    visit(arg, &(struct column_filter_table){ NAME("b"), columns, 2 }, b_is_skipped);
}

static const struct source_ops ops = { .each_table = each_table };

static void show_rows(struct buf *shown, const struct entry *e)
{
    struct view_list rows = view_rows(e);
    buf_add_span(shown, e->table);
    for (struct span row; view_next(&rows, &row);) {
        struct view_list image = e->event == EVENT_DELETE ? view_before(row) : view_after(row);
        buf_add_byte(shown, '(');
        for (struct view_column c; view_next_column(&image, &c);)
            buf_printf(shown, "%.*s=%.*s;", (int)c.name.size, c.name.data, (int)c.value.size,
                       c.value.data);
        buf_add_byte(shown, ')');
    }
}

static bool on_entry(void *destination, struct span entry)
{
    struct destination *d = destination;
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    buf_add_span(&d->bytes, entry);
    buf_add_text(&d->shown, d->shown.size > 0 ? " " : "");
    if (e.type != ENTRY_ROWDATA)
        buf_add_byte(&d->shown, e.type == ENTRY_BEGIN ? 'B' : 'E');
    else if (e.sql.data)
        buf_add_span(&d->shown, e.sql);
    else
        show_rows(&d->shown, &e);
    struct view_list emptied = view_list(e.routing, 3);
    for (struct span pair; view_next(&emptied, &pair);)
        buf_printf(&d->shown, "-%c", pair.data[pair.size - 1]);
    return true;
}

static bool on_committed(void *destination, struct span position)
{
    (void)position;
    return !((struct destination *)destination)->stops;
}

static void close_destination(struct destination *d)
{
    replay_free(d->replay);
    emitter_free(d->context.emitter);
    history_free(d->context.history);
    if (d->context.filter)
        filter_free((struct filter *)d->context.filter);
    missing_rows_clear(&d->stopped_at);
    buf_free(&d->shown);
    buf_free(&d->bytes);
    memset(d, 0, sizeof *d);
}

static void open_destination(struct destination *d, struct filter_settings filter, bool routing)
{
    close_destination(d);
    filter.max_length = filter.max_steps = 10000;
    d->settings = (struct instance_settings){ .name = (char *)"example",
                                              .source = &ops.config,
                                              .filter = filter,
                                              .output_needs.routing = routing };
    d->context = (struct source_context){ .settings = &d->settings,
                                          .filter = xcheck(filter_new(&filter, NULL, &err)),
                                          .history = history_new(),
                                          .stats = &d->stats,
                                          .missing_rows = &d->stopped_at };
    column_filter_configure(d->context.history, &filter);
    column_filter_start(d->context.history);
    history_commit(d->context.history);
    d->context.emitter =
        emitter_new(&(struct emitter_setup){ .on_entry = on_entry,
                                             .history = d->context.history,
                                             .without_markers = filter.transaction_entry,
                                             .with_routing = routing,
                                             .committed = on_committed,
                                             .arg = d },
                    "0");
    d->replay = replay_new(&d->context);
}

static struct emitter *start_log(struct filter_settings filter)
{
    block_release(changelog.block);
    changelog = (struct appender){ .block = xcheck(block_new(BLOCK_BYTES)) };
    open_destination(&reader, filter, true);
    reader.context.shared = true;
    emitter_set_appender(reader.context.emitter, &changelog);
    return reader.context.emitter;
}

/* Returns what the follower has got by now, or the error's code after a ! or a ?. */
static const char *replay_up_to(size_t count)
{
    emitter_rewind(follower.context.emitter);
    replay_begin(follower.replay, true);
    for (size_t i = 0; i < count; i++) {
        enum replay_result result = replay_record(follower.replay, &changelog.records[i], &err);
        if (result == REPLAY_OK)
            continue;
        buf_printf(&follower.shown, "%c%s", result == REPLAY_FAILED ? '!' : '?', err.code);
        break;
    }
    return buf_text(&follower.shown);
}

static const char *replay_with(struct filter_settings filter)
{
    open_destination(&follower, filter, false);
    return replay_up_to(changelog.count);
}

#define FILTER(...) ((struct filter_settings){ __VA_ARGS__ })
#define EVERYTHING FILTER(.regex = NULL)
#define ONLY(table) FILTER(.regex = (char *)"d\\." table)
#define HIDING(item) FILTER(.black_field = (char *)(item))

static void begin(struct emitter *em, const char *id)
{
    emitter_begin(em, &(struct entry){ .type = ENTRY_BEGIN }, span_of(id));
}

/* One row for each character of ids. The second column is left out if it has no name. */
static bool rows(struct emitter *em, const char *table, enum entry_event event, const char *ids,
                 const char *second)
{
    struct entry_column columns[] = {
        { .name = "id", .type = "int", .key = true },
        { .name = second ? second : "", .type = "text", .index = 1 }
    };
    struct entry_layout *layout = entry_layout_new(columns, 2);
    for (const char *id = ids; *id; id++) {
        struct entry_value v[] = { { { (const uint8_t *)id, 1 }, VALUE_PRESENT, true },
                                   { span_of("x"), second ? VALUE_PRESENT : VALUE_ABSENT, true } };
        emitter_row(em, layout, event == EVENT_INSERT ? NULL : v, event == EVENT_DELETE ? NULL : v);
    }
    entry_layout_free(layout);
    return emitter_rows(em, &(struct entry){ .type = ENTRY_ROWDATA,
                                             .event = event,
                                             .schema = span_of("d"),
                                             .table = span_of(table) });
}

static bool insert(struct emitter *em, const char *table, const char *ids)
{
    return rows(em, table, EVENT_INSERT, ids, NULL);
}

static bool finish(struct emitter *em, const char *position)
{
    return emitter_end(em, &(struct entry){ .type = ENTRY_END }) &&
           emitter_commit(em, span_of(position));
}

static bool statement(struct emitter *em, const char *sql, struct note_statement s,
                      struct span routing)
{
    note_add_statement(emitter_notes(em), &s);
    return emitter_statement(em, &(struct entry){ .type = ENTRY_ROWDATA,
                                                  .event = EVENT_QUERY,
                                                  .sql = span_of(sql),
                                                  .routing = routing });
}

static void test_rows(void)
{
    struct emitter *em = start_log(EVERYTHING);
    begin(em, "1");
    ok(insert(em, "a", "12") && rows(em, "b", EVENT_DELETE, "3", NULL) && finish(em, "1"),
       "a transaction is logged");
    is_text(replay_with(EVERYTHING), "B a(id=1;)(id=2;) b(id=3;) E", "and replayed");
    is_text(replay_with(ONLY("b")), "B b(id=3;) E", "the table filter applies");
    is_text(replay_with(ONLY("c")), "", "begin and end go only around what passes");
    ok(span_equal(emitter_position(follower.context.emitter), span_of("1")),
       "the position passes filtered work");
    is_text(replay_with(FILTER(.dml_delete = true, .transaction_entry = true)), "a(id=1;)(id=2;)",
            "the switches apply");

    open_destination(&follower, EVERYTHING, true);
    replay_up_to(changelog.count);
    ok(span_equal(buf_span(&follower.bytes), buf_span(&reader.bytes)),
       "an output that needs routing gets the very bytes");

    open_destination(&follower, EVERYTHING, false);
    follower.settings.output_needs.discards = true;
    is_text(replay_up_to(changelog.count), "", "an output that discards gets nothing");

    open_destination(&follower, EVERYTHING, false);
    begin(follower.context.emitter, "1");
    ok(insert(follower.context.emitter, "a", "1"), "a transaction is begun from the source");
    is_text(replay_up_to(changelog.count), "B a(id=1;) a(id=2;) b(id=3;) E",
            "and finished from the log, without repeats");

    open_destination(&follower, EVERYTHING, false);
    replay_up_to(2);
    em = follower.context.emitter;
    emitter_rewind(em);
    begin(em, "1");
    ok(insert(em, "a", "12") && insert(em, "b", "3") && finish(em, "1"), "or the reverse");
    is_text(buf_text(&follower.shown), "B a(id=1;)(id=2;) b(id=3;) E", "again without repeats");

    em = start_log(FILTER(.transaction_entry = true));
    begin(em, "1");
    ok(insert(em, "a", "1") && insert(em, "a", "2") && finish(em, "1"), "a log without markers");
    open_destination(&follower, FILTER(.transaction_entry = true), false);
    replay_up_to(1);
    ok(span_equal(emitter_unfinished(follower.context.emitter), span_of("1")), "has the id");
}

static void note_rename(struct emitter *em, const char *from, const char *to)
{
    struct buf calls = { 0 };
    column_filter_ddl_alter((struct column_filter_ddl){ .calls = &calls }, NAME("a"),
                            (struct column_filter_change[]){ { from, to }, { to, from } }, 2);
    note_add(emitter_notes(em), NOTE_COLUMN_DDL, buf_span(&calls));
    buf_free(&calls);
}

static bool log_swap(struct emitter *em)
{
    begin(em, "1");
    if (!rows(em, "a", EVENT_UPDATE, "1", "card"))
        return false;
    note_rename(em, "card", "pan");
    if (!rows(em, "a", EVENT_UPDATE, "2", "pan"))
        return false;
    note_rename(em, "pan", "number");
    history_put(reader.context.history, span_of("table/a"), span_of("new"));
    history_put(reader.context.history, span_of("order/1"), span_of(""));
    return finish(em, "1");
}

static void test_failing_appender(void)
{
    for (size_t at = 1; at <= 4; at++) {
        struct emitter *em = start_log(EVERYTHING);
        changelog.refuses_at = at;
        bool refused = !log_swap(em);
        changelog.refuses_at = 0;
        bool again = strcmp(emitter_rewind(em), "0") == 0 ? log_swap(em) : emitter_recommit(em);
        size_t notes = 0;
        for (size_t i = 0; i < changelog.count; i++)
            notes += replay_note_is_ddl(changelog.records[i].note);
        ok(refused && again && changelog.count == 5 && notes == 2 &&
               strcmp(buf_text(&reader.shown), "B a(id=1;card=x;) a(id=2;pan=x;) E") == 0,
           "after a failure at record %zu, nothing is lost or doubled", at);
    }
    is_text(replay_with(HIDING("d.a:card")), "B a(id=1;) a(id=2;) E",
            "a hidden column stays hidden through a rename");
    struct history *h = follower.context.history;
    ok(history_get(h, span_of("table/a")).data && !history_has_overrides(h),
       "a checkpoint brings the definitions, and no override");

    struct emitter *em = start_log(EVERYTHING);
    begin(em, "1");
    ok(insert(em, "a", "1"), "a transaction is cut short");
    emitter_rewind(em);
    history_put(reader.context.history, span_of("table/a"), span_of("new"));
    ok(emitter_commit(em, span_of("0a")) && changelog.count == 2, "no checkpoint is logged in it");
    begin(em, "1");
    reader.stops = true;
    ok(insert(em, "a", "1") && !finish(em, "1") && emitter_was_stopped(em) &&
           !emitter_get_error(em, &err) && strcmp(emitter_rewind(em), "1") == 0,
       "a commit stands when it ends the run");
    ok(changelog.count == 4 && changelog.records[3].changes.size > 0,
       "and has the changes of the checkpoint that was not logged");
}

static void test_columns(void)
{
    struct emitter *em = start_log(EVERYTHING);
    note_add_columns(emitter_notes(em),
                     &(struct column_filter_table){ NAME("a"), (const char *[]){ "id" }, 1 });
    ok(insert(em, "a", "1") && finish(em, "1"), "a table has lost a column without DDL");
    is_text(replay_with(HIDING("d.a:card")), "?field-unknown", "which needs the source");
    is_text(replay_with(HIDING("d.b:card")), "a(id=1;)", "but only if it is hidden");
    is_text(replay_with(HIDING("d.b:crad")), "?field-unknown", "a misspelt name is found at once");

    em = start_log(EVERYTHING);
    ok(log_swap(em), "a column is renamed twice");
    open_destination(&follower, EVERYTHING, false);
    ok(replay_column_filter_is_current(&follower.context), "no field filter is current");
    follower.settings.filter.black_field = (char *)"d.a:number";
    ok(!replay_column_filter_is_current(&follower.context), "a new name is not");
    struct buf ahead = { 0 };
    for (size_t i = 0; i < changelog.count; i++) {
        if (replay_note_is_ddl(changelog.records[i].note))
            buf_add_counted(&ahead, 4, changelog.records[i].note);
    }
    replay_update_column_filter(&follower.context, buf_span(&ahead), buf_span(&ahead));
    ok(replay_column_filter_is_current(&follower.context) &&
           !column_filter_delivers(follower.context.history, NAME("a"), "card"),
       "the log's DDL hides the column under its earlier name");
    buf_free(&ahead);
}

static void test_statements(void)
{
    struct emitter *em = start_log(EVERYTHING);
    struct buf parts = { 0 }, changed = { 0 }, routing = { 0 };
    note_add_part(&parts, &(struct note_part){ .name = NAME("a") });
    note_add_part(&parts, &(struct note_part){ .name = NAME("c"), .old_name = NAME("b") });
    name_list_add_table(&changed, NAME("a"));
    entry_add_emptied(&routing, "d", "a");
    entry_add_emptied(&routing, "d", "b");
    struct span none = { 0 };
    ok(statement(em, "ddl", (struct note_statement){ STATEMENT_IS_DDL, buf_span(&parts), none },
                 buf_span(&routing)) &&
           statement(em, "dml",
                     (struct note_statement){ STATEMENT_IS_DML, none, buf_span(&changed) }, none) &&
           statement(em, "any", (struct note_statement){ .flags = STATEMENT_CHANGES_ANY }, none) &&
           statement(em, "dcl", (struct note_statement){ .flags = STATEMENT_IS_DCL }, none) &&
           finish(em, "1"),
       "statements are logged");
    is_text(replay_with(EVERYTHING), "ddl dml any dcl", "they lose their routing field");
    is_text(replay_with(ONLY("b")), "ddl dcl", "DDL needs one table, and SQL text all");
    is_text(replay_with(ONLY("x")), "dcl", "or it is dropped");
    is_text(replay_with(HIDING("d.a:card")), "ddl dcl", "a column filter withholds SQL text");
    is_text(replay_with(FILTER(.query_ddl = true, .query_dml = true, .query_dcl = true)), "any",
            "the switches apply");
    open_destination(&follower, ONLY("b"), true);
    is_text(replay_up_to(changelog.count), "ddl-b dcl", "the list of emptied tables is narrowed");
    buf_free(&parts);
    buf_free(&changed);
    buf_free(&routing);
}

static bool log_missing(struct missing_change change)
{
    struct emitter *em = start_log(EVERYTHING);
    struct missing_rows m = { 0 };
    bool passed = missing_rows_add(&m, &reader.context, change, &err, "why") &&
                  missing_rows_enforce(&m, &reader.context, span_of("id"), "here", &err);
    begin(em, "1");
    return passed && insert(em, "a", "1") && finish(em, "1");
}

static void skip_stopped_change(void)
{
    struct buf changes = { 0 };
    missing_rows_request_skip(&follower.stopped_at, &changes);
    history_apply(follower.context.history, buf_span(&changes));
    buf_free(&changes);
    follower.shown.size = 0;
}

static void test_missing_rows(void)
{
    ok(log_missing((struct missing_change){ NAME("b"), .event = EVENT_DELETE }) &&
           reader.stats.statements == 0,
       "a shared reader passes a change without rows");
    is_text(replay_with(ONLY("a")), "B a(id=1;) E", "so does one that excludes the table");
    is_text(replay_with(FILTER(.dml_delete = true)), "B a(id=1;) E", "or the event");
    is_text(replay_with(FILTER(.missing_rows_ignore = (char *)"d\\.b")), "B a(id=1;) E",
            "or ignores it");
    is_text(replay_with(EVERYTHING), "!rows-missing", "any other stops before the transaction");
    skip_stopped_change();
    is_text(replay_up_to(changelog.count), "B a(id=1;) E", "until it is told to skip");

    ok(log_missing((struct missing_change){ NAME("a"), .unless_included = NAME("b") }), "a rename");
    is_text(replay_with(EVERYTHING), "B a(id=1;) E", "passes within the filter");
    is_text(replay_with(ONLY("a")), "!rows-missing", "and stops where it leads into it");

    struct emitter *em = start_log(EVERYTHING);
    for (int i = 0; i < 3; i++)
        note_add_rows(emitter_notes(em),
                      &(struct note_rows){ ROWS_UNDECODED, EVENT_INSERT, NAME("b"),
                                           .code = "table-mismatch" });
    ok(finish(em, "1"), "rows are not decoded");
    is_text(replay_with(ONLY("a")), "", "that is nothing to another table's follower");
    is_text(replay_with(EVERYTHING), "?table-mismatch", "its own needs the source");
    replay_with(FILTER(.table_error = true));
    is_number((long long)follower.stats.skips, 3, "or counts them under filter.table.error");
    b_is_skipped = true;
    is_text(replay_with(EVERYTHING), "", "or after a skip override");
    b_is_skipped = false;
}

static bool hashes_key(const struct instance_settings *s, const char *schema, const char *table,
                       const char *column, bool key)
{
    (void)s, (void)schema, (void)table, (void)column;
    return key;
}

static void test_partition_key(void)
{
    for (int empty = 0; empty < 2; empty++) {
        struct emitter *em = start_log(EVERYTHING);
        struct table before = { 0 }, after = { 0 };
        struct missing_rows m = { 0 };
        table_add_column(&before, "id")->key = true;
        table_add_column(&after, "other")->key = true;
        struct partition_key_change change = { NAME("a"), &before, &after,
                                               (const char *[]){ NULL } };
        emitter_note_empty(em, "d", "a", empty);
        ok(partition_key_compare(&reader.context, &change, &m, &err) &&
               partition_key_enforce(&reader.context, &m, span_of("id"), "here", &err) &&
               finish(em, "1"),
           "a shared reader passes a new primary key");
        is_text(replay_with(EVERYTHING), "", "so does an output without partitions");
        open_destination(&follower, EVERYTHING, true);
        follower.settings.output_needs.hashes_column = hashes_key;
        is_text(replay_up_to(changelog.count), empty ? "" : "!rows-missing",
                "one with partitions stops, unless the table is empty");
        table_clear(&before);
        table_clear(&after);
    }
}

static void test_notes(void)
{
    uint8_t bytes[300] = { 1, [9] = 2, [299] = 3 };
    struct buf notes = { 0 };
    bool same = true;
    for (size_t size = 0; size <= sizeof bytes; size++) {
        struct span given = { bytes + sizeof bytes - size, size };
        struct note first, second;
        notes.size = 0;
        note_add(&notes, NOTE_START, given);
        note_add(&notes, NOTE_BEGIN, given);
        struct input in = input_over(buf_span(&notes));
        same &= note_next(&in, &first) && note_next(&in, &second) && in.left == 0 &&
                span_equal(first.body, given) && span_equal(second.body, given);
    }
    ok(same, "notes of any size are read back");
    buf_free(&notes);

    static const char *const malformed[] = { "\x03", "\x03\x05x", "\x7f\x01x", "\x04\x01x",
                                             "\x0b\x01x" };
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        start_log(EVERYTHING);
        changelog.records[changelog.count++] =
            (struct record){ RECORD_NOTE, .note = span_of(malformed[i]) };
        is_text(replay_with(EVERYTHING), "?changelog-malformed", "a bad note needs the source");
    }
}

int main(void)
{
    test_rows();
    test_failing_appender();
    test_columns();
    test_statements();
    test_missing_rows();
    test_partition_key();
    test_notes();
    close_destination(&reader);
    close_destination(&follower);
    block_release(changelog.block);
    return done_testing();
}
