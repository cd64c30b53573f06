/* A complete source, whose log is computed instead of read from a database.
 *
 * The log is the transactions 1 to canald.counter.last. Transaction N inserts (N, N * N) into
 * demo.squares and (N, N * N * N) into demo.cubes, and the position after it is "count=N". There is
 * no DDL, and the tables cannot be read, so list_unknown, override_schema and table_reader are left
 * out. */
#include "t/unit/instance/counter_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/kvline.h"
#include "protocol/alloc.h"
#include "schema/column_filter_validate.h"
#include "schema/type.h"

/* Settings. */

struct counter_settings {
    int64_t last;
};

static const struct config_key counter_keys[] = {
    { "canald.counter.last", KEY_FIELD(UPSTREAM, NUMBER, counter_settings, last), "1",
      "the number of the last transaction", KEY_RANGE(1, 100) },
    { 0 },
};

static int64_t last_count(const struct source_context *context)
{
    const struct counter_settings *own = context->settings->source_settings;
    return own->last;
}

/* Positions. */

int64_t counter_position_count(const char *position)
{
    uint64_t count;
    return position && kvline_get_number(position, "count", &count) ? (int64_t)count : -1;
}

/* Replaces text with the position after transaction `count`. */
static struct span format_position(struct buf *text, int64_t count)
{
    text->size = 0;
    kvline_add_number(text, "count", (uint64_t)count);
    return buf_span(text);
}

static enum position_order compare_positions(const char *a, const char *b)
{
    int64_t first = counter_position_count(a), second = counter_position_count(b);
    if (first < 0 || second < 0)
        return POSITION_INCOMPARABLE;
    if (first == second)
        return POSITION_SAME;
    return first < second ? POSITION_BEFORE : POSITION_AFTER;
}

/* The catalog, and the field filters. */

#define FIRST_TIME_MS INT64_C(1700000000000) /* transaction N is N milliseconds later */

enum {
    COLUMN_COUNT = 2,
    IDLE_MS = 1000,
};

static const struct counter_table {
    struct table_name name;
    const char *columns[COLUMN_COUNT]; /* the first is the key */
    int exponent;
} tables[] = {
    { { "demo", "squares" }, { "n", "square" }, 2 },
    { { "demo", "cubes" }, { "n", "cube" }, 3 },
};

static void visit_tables(const void *unused, column_filter_visit_fn *visit, void *arg)
{
    (void)unused;
    for (const struct counter_table *t = tables; t < tables + COUNT_OF(tables); t++)
        visit(arg, &(struct column_filter_table){ t->name, t->columns, COLUMN_COUNT });
}

/* Steps 1 and 3 of schema/column_filter.h. Fails if a field filter has a misspelt name. */
static bool update_column_filter(const struct source_context *context, struct error *err)
{
    const struct filter_settings *settings = &context->settings->filter;
    column_filter_configure(context->history, settings);
    column_filter_start(context->history);
    return column_filter_validate_all(context->history, settings, context->filter,
                                      (struct column_filter_catalog){ visit_tables, NULL }, err);
}

/* Reading. A function that returns false has set err, unless it was the emitter that failed. */

static struct entry make_entry(enum entry_type type, int64_t n)
{
    return (struct entry){
        .type = type,
        .origin = { .file = span_of("counter"),
                    .offset = (uint64_t)n,
                    .time_ms = FIRST_TIME_MS + n },
    };
}

/* Sends the row that transaction n inserts into t, as far as the filters allow. A source that has
 * to be fast keeps the filters' answers and the layout until the table's definition changes. */
static bool emit_row(const struct source_context *context, const struct counter_table *t, int64_t n,
                     struct error *err)
{
    bool included;
    if (!filter_table(context->filter, t->name, &included, err))
        return false;
    if (!included || filter_drops_rows(&context->settings->filter, EVENT_INSERT))
        return true;

    const int64_t numbers[COLUMN_COUNT] = { n, t->exponent == 2 ? n * n : n * n * n };
    char texts[COLUMN_COUNT][24];
    struct entry_column columns[COLUMN_COUNT];
    struct entry_value after[COLUMN_COUNT];
    for (unsigned i = 0; i < COLUMN_COUNT; i++) {
        bool hidden = !column_filter_delivers(context->history, t->name, t->columns[i]);
        columns[i] = (struct entry_column){ .name = t->columns[i],
                                            .type = "bigint",
                                            .index = i,
                                            .key = i == 0,
                                            .hidden = hidden,
                                            .sql_type = JDBC_BIGINT,
                                            .sql_type_null = JDBC_BIGINT };
        snprintf(texts[i], sizeof texts[i], "%" PRId64, numbers[i]);
        after[i] = (struct entry_value){ .text = span_of(texts[i]),
                                         .state = hidden ? VALUE_ABSENT : VALUE_PRESENT };
    }
    entry_mark_updated(NULL, after, COLUMN_COUNT);
    struct entry_layout *layout = entry_layout_new(columns, COLUMN_COUNT);
    emitter_row(context->emitter, layout, NULL, after);
    entry_layout_free(layout);

    struct entry rows = make_entry(ENTRY_ROWDATA, n);
    rows.event = EVENT_INSERT;
    rows.schema = span_of(t->name.schema);
    rows.table = span_of(t->name.table);
    return emitter_rows(context->emitter, &rows);
}

static bool emit_transaction(const struct source_context *context, int64_t n, struct error *err)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, n);
    struct entry begin = make_entry(ENTRY_BEGIN, n), end = make_entry(ENTRY_END, n);
    end.transaction_id = span_of(id);
    emitter_begin(context->emitter, &begin, span_of(id));
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (!emit_row(context, &tables[i], n, err))
            return false;
    }
    return emitter_end(context->emitter, &end);
}

/* Calls emitter_start at the first start and after a seek, when the history lacks this source's
 * record. A source with DDL would load its catalog here, and put a record for each table. */
static bool start_history(const struct source_context *context, struct span position)
{
    const struct span key = span_of("counter/format");
    if (history_get(context->history, key).data)
        return true;
    history_put(context->history, key, span_of("1"));
    return emitter_start(context->emitter, position);
}

static void run_source(void *source, const char *position, struct error *err)
{
    const struct source_context *context = source;
    int64_t count = context->observer ? last_count(context) : 0;
    if (position)
        count = counter_position_count(position);
    struct buf text = { 0 };
    bool good =
        update_column_filter(context, err) && start_history(context, format_position(&text, count));
    context->stats->streaming = good;
    while (good && !cancel_requested(context->cancel)) {
        context->stats->contact_ms = clock_wall_ms();
        if (count < last_count(context)) {
            count++;
            good = emit_transaction(context, count, err) &&
                   emitter_commit(context->emitter, format_position(&text, count));
        } else {
            context->stats->read_until_ms = clock_wall_ms();
            cancel_sleep(context->cancel, IDLE_MS);
        }
    }
    buf_free(&text);
}

static void *open_source(const struct source_context *context)
{
    struct source_context *copy = xmalloc(sizeof *copy);
    *copy = *context;
    return copy;
}

/* The commands check, seek and status of canalctl. */

static void preflight(const struct source_context *context, const char *cursor,
                      struct check_report *report)
{
    if (counter_position_count(cursor) > last_count(context))
        report->add(report->arg, CHECK_LEVEL_FAILED, "cursor", "it lies beyond the end of the log",
                    "Raise canald.counter.last.");
    else
        report->add(report->arg, CHECK_LEVEL_GOOD, "log", "it can be read", "");
}

static bool preflight_first_start(const struct source_context *context, struct buf *text,
                                  struct error *err)
{
    (void)context, (void)err;
    buf_add_text(text, "the first transaction");
    return true;
}

static const struct seek_form seek_forms[] = {
    { "count", "N", .number_member = "count", .plural = "counts" },
    { 0 },
};

static bool locate(const struct source_context *context, const char *cursor,
                   const struct seek *seek, struct buf *position, struct buf *effect,
                   struct error *err)
{
    (void)cursor;
    if (seek->kind == SEEK_TO_TIME) {
        error_set(err, "a counter source cannot seek to a time");
        return error_hint(err, "Use --count, --oldest or --end.");
    }
    int64_t count = seek->kind == SEEK_TO_OLDEST ? 0 : last_count(context);
    if (seek->kind == SEEK_TO_FORM && seek->number < (uint64_t)count)
        count = (int64_t)seek->number;
    format_position(position, count);
    buf_printf(effect, "Delivery continues with transaction %" PRId64 ".", count + 1);
    return true;
}

/* A transaction counts as one byte. */
static bool measure_backlog(const struct source_context *context, const char *read,
                            const char *cursor, struct backlog *backlog, struct error *err)
{
    (void)err;
    *backlog = backlog_unknown();
    if (read)
        backlog->unread_bytes = last_count(context) - counter_position_count(read);
    if (cursor)
        backlog->unacked_bytes = last_count(context) - counter_position_count(cursor);
    return true;
}

const struct source_ops counter_source = {
    .config = { CONFIG_SOURCE, "counter", counter_keys, .size = sizeof(struct counter_settings) },
    .title = "counter",
    .seek_forms = seek_forms,
    .open = open_source,
    .run = run_source,
    .close = free,
    .compare = compare_positions,
    .preflight = preflight,
    .preflight_first_start = preflight_first_start,
    .locate = locate,
    .backlog = measure_backlog,
    .update_column_filter = update_column_filter,
};
