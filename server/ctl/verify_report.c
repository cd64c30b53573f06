#include "ctl/verify_report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/utf8.h"
#include "ctl/print.h"

enum {
    REDRAW_MS = 200,
    PROGRESS_LINE_MS = 5000,
    WORD_WIDTH = 10,
    ESCAPE = 033,
};

/* From the best to the worst. */
enum verify_result {
    RESULT_EQUAL,
    RESULT_UNSETTLED,
    RESULT_DIFFERENT,
    RESULT_FAILED,
    RESULTS
};

static const struct {
    const char *name;
    enum colour colour;
    int status;
} results[RESULTS] = {
    [RESULT_EQUAL] = { "equal", COLOUR_GREEN, EX_OK },
    [RESULT_UNSETTLED] = { "unsettled", COLOUR_YELLOW, EX_TEMPFAIL },
    [RESULT_DIFFERENT] = { "different", COLOUR_RED, EXIT_FAILURE },
    [RESULT_FAILED] = { "failed", COLOUR_RED, EX_DATAERR },
};

static const char *const verdicts[VERDICTS] = {
    [VERDICT_MISSING] = "missing",     [VERDICT_EXTRA] = "extra",
    [VERDICT_DIFFERS] = "differing",   [VERDICT_DUPLICATE] = "duplicate",
    [VERDICT_COLLISION] = "collision", [VERDICT_UNSETTLED] = "unsettled",
};

static struct {
    bool terminal, enabled, showing;
    int64_t began_ms, due_ms, table_ms;
    const struct table_pair *table;
} progress;

void verify_report_begin(const struct verify_options *o)
{
    progress.terminal = isatty(STDERR_FILENO);
    progress.enabled = o->progress || (progress.terminal && !o->quiet);
    progress.began_ms = clock_ms();
}

void verify_report_erase_progress(void)
{
    if (progress.showing)
        fprintf(stderr, "\r%c[K", ESCAPE);
    progress.showing = false;
}

/* Prints text as the progress, and frees it. On a terminal it is cut to the width, since a line
 * that wraps could not be erased. No character takes more columns than it has bytes. */
static void show_progress(struct buf *text)
{
    struct winsize window;
    struct buf line = { 0 };
    utf8_add_printable(&line, buf_span(text));
    if (!progress.terminal) {
        print_note("%s", buf_text(text));
    } else {
        if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
            line.size >= window.ws_col)
            for (line.size = window.ws_col - 1u; (line.data[line.size] & 0xC0) == 0x80;)
                line.size--;
        fflush(stdout);
        fprintf(stderr, "\r%s%c[K", buf_text(&line), ESCAPE);
        progress.showing = true;
    }
    progress.due_ms = clock_ms() + (progress.terminal ? REDRAW_MS : PROGRESS_LINE_MS);
    buf_free(&line);
    buf_free(text);
}

void verify_report_progress(const struct table_pair *p, uint64_t rows)
{
    int64_t now = clock_ms();
    if (progress.table != p)
        progress.table_ms = now;
    progress.table = p;
    if (!progress.enabled || now < progress.due_ms)
        return;
    const struct table *source = &p->tables[SOURCE].def;
    struct buf text = { 0 };
    buf_printf(&text, "%s.%s: %" PRIu64 " rows", source->schema, source->name, rows);
    uint64_t estimate = 0;
    for (const struct table_pair *shard = p; shard && !p->where[SOURCE]; shard = shard->next_shard)
        estimate += shard->tables[SOURCE].estimate;
    if (estimate > rows)
        buf_printf(&text, " of about %" PRIu64 " (%" PRIu64 "%%)", estimate, rows * 100 / estimate);
    buf_printf(&text, ", %" PRId64 " s", (now - progress.table_ms) / 1000);
    show_progress(&text);
}

void verify_report_waiting(uint64_t candidates)
{
    struct buf text = { 0 };
    if (!progress.enabled)
        return;
    buf_printf(&text, "waiting to recheck %" PRIu64 " differences that may only be lag",
               candidates);
    show_progress(&text);
}

/* Bytes are in hexadecimal. Returns whether the value was cut. */
static bool add_value(struct buf *text, struct db_value value, bool may_cut)
{
    bool cut = may_cut && value.data.size > RECHECK_SHOWN_BYTES;
    if (cut)
        value.data.size = RECHECK_SHOWN_BYTES;
    while (cut && value.form != DB_VALUE_BYTES && value.data.size > 0 &&
           (value.data.data[value.data.size] & 0xC0) == 0x80)
        value.data.size--;
    (value.form == DB_VALUE_BYTES ? hex_add : utf8_add_repaired)(text, value.data);
    return cut;
}

static json_t *value_as_json(struct db_value value, bool may_cut)
{
    struct buf text = { 0 };
    if (add_value(&text, value, may_cut))
        buf_add_text(&text, "...");
    json_t *json =
        value.form == DB_VALUE_NULL ? json_null() : json_stringn(buf_text(&text), text.size);
    buf_free(&text);
    return json;
}

static void print_value(const struct column *source, struct db_value value, bool may_cut)
{
    struct buf text = { 0 }, printable = { 0 };
    bool cut = add_value(&text, value, may_cut);
    const char *quote = value.form == DB_VALUE_BYTES || value_is_numeric(&source->type) ? "" : "'";
    utf8_add_printable(&printable, buf_span(&text));
    if (value.form == DB_VALUE_NULL)
        print_add("NULL");
    else
        print_add("%s%s%s%s", value.form == DB_VALUE_BYTES ? "0x" : quote, buf_text(&printable),
                  quote, cut ? "..." : "");
    buf_free(&text);
    buf_free(&printable);
}

static json_t *table_object(const char *type, const struct table_pair *p)
{
    return control_pack("{ss so so}", "type", type, "database",
                        control_text(p->tables[SOURCE].def.schema), "table",
                        control_text(p->tables[SOURCE].def.name));
}

static json_t *shard_object(const struct table_pair *shard)
{
    return control_pack("{so so}", "database", control_text(shard->tables[SOURCE].def.schema),
                        "table", control_text(shard->tables[SOURCE].def.name));
}

static json_t *source_and_target(json_t *source, json_t *target)
{
    return control_pack("{so so}", "source", source, "target", target);
}

static json_t *count_json(uint64_t number)
{
    return control_count((int64_t)number);
}

static void print_json(json_t *object)
{
    print_json_line(object);
    json_decref(object);
}

static void difference_as_json(const struct table_pair *p, const struct verify_difference *d)
{
    json_t *o = table_object("row", d->shard_count > 0 ? d->shards[0] : p);
    json_t *key = control_pack("{}"), *columns = control_pack("{}");
    struct span rest = buf_span(&d->candidate->key), source = d->values[SOURCE],
                target = d->values[TARGET];
    size_t width = table_pair_key_width(p);
    for (size_t i = 0; i < width; i++)
        control_set(key, p->columns[SOURCE][i]->name,
                    value_as_json(tuple_take(&rest), !p->key_count));
    for (size_t i = width; d->verdict == VERDICT_DIFFERS && i < p->count; i++) {
        struct db_value in_source = tuple_take(&source), in_target = tuple_take(&target);
        if (d->mismatches[i - width])
            control_set(
                columns, p->columns[SOURCE][i]->name,
                source_and_target(value_as_json(in_source, true), value_as_json(in_target, true)));
    }
    control_set(o, "kind", control_text(verdicts[d->verdict]));
    control_set(o, "key", key);
    control_set(o, "rows",
                source_and_target(count_json(d->rows[SOURCE]), count_json(d->rows[TARGET])));
    control_set(o, "columns", columns);
    if (p->next_shard) {
        json_t *shards = control_pack("[]");
        for (size_t i = 0; i < d->shard_count; i++)
            control_append(shards, shard_object(d->shards[i]));
        control_set(o, "shards", shards);
    }
    print_json(o);
}

static void print_name(const struct db_table *t)
{
    const struct table *table = &t->def;
    print_add("%s%s%s", table->schema ? table->schema : "", table->schema ? "." : "", table->name);
}

/* The tables that have the key. If none of several shards has it, that is their copy. */
static void print_row_tables(const struct table_pair *p, const struct verify_difference *d)
{
    if (d->shard_count == 0)
        print_name(&p->tables[p->next_shard ? TARGET : SOURCE]);
    for (size_t i = 0; i < d->shard_count; i++) {
        print_add("%s", i > 0 ? ", " : "");
        print_name(&d->shards[i]->tables[SOURCE]);
    }
}

static void difference_as_text(const struct table_pair *p, const struct verify_difference *d)
{
    struct span rest = buf_span(&d->candidate->key), source = d->values[SOURCE],
                target = d->values[TARGET];
    size_t width = table_pair_key_width(p);
    print_coloured(d->verdict == VERDICT_UNSETTLED ? COLOUR_YELLOW : COLOUR_RED, "%-*s", WORD_WIDTH,
                   verdicts[d->verdict]);
    print_row_tables(p, d);
    for (size_t i = 0; i < width; i++) {
        print_add(" %s=", p->columns[SOURCE][i]->name);
        print_value(p->columns[SOURCE][i], tuple_take(&rest), !p->key_count);
    }
    if (d->rows[SOURCE] > 1 || d->rows[TARGET] > 1)
        print_add(": %" PRIu64 " in the source, %" PRIu64 " in the target", d->rows[SOURCE],
                  d->rows[TARGET]);
    print_end_line(WORD_WIDTH);
    for (size_t i = width; d->verdict == VERDICT_DIFFERS && i < p->count; i++) {
        struct db_value in_source = tuple_take(&source), in_target = tuple_take(&target);
        if (!d->mismatches[i - width])
            continue;
        print_add("%*s%s: ", WORD_WIDTH + 2, "", p->columns[SOURCE][i]->name);
        print_value(p->columns[SOURCE][i], in_source, true);
        print_add(" in the source, ");
        print_value(p->columns[SOURCE][i], in_target, true);
        print_add(" in the target");
        print_end_line(WORD_WIDTH + 4);
    }
}

void verify_report_difference(const struct table_pair *p, const struct verify_difference *d)
{
    verify_report_erase_progress();
    if (print_is_json())
        difference_as_json(p, d);
    else
        difference_as_text(p, d);
}

static enum verify_result result_of(const struct table_pair *p)
{
    if (p->failure)
        return RESULT_FAILED;
    if (table_pair_differs(p))
        return RESULT_DIFFERENT;
    return p->verdicts[VERDICT_UNSETTLED] || p->counts == COUNTS_UNDECIDED ? RESULT_UNSETTLED
                                                                           : RESULT_EQUAL;
}

static json_t *shards_as_json(const struct table_pair *p)
{
    json_t *shards = control_pack("[]");
    for (const struct table_pair *shard = p; shard; shard = shard->next_shard) {
        json_t *o = shard_object(shard);
        control_set(o, "rows", p->failure ? json_null() : count_json(shard->shard_rows));
        control_append(shards, o);
    }
    return shards;
}

static void table_as_json(const struct verify *v, const struct table_pair *p)
{
    json_t *o = table_object("table", p);
    control_set(o, "result", control_text(results[result_of(p)].name));
    control_set(o, "target",
                control_pack("{so so}", "schema", control_text(p->tables[TARGET].def.schema),
                             "table", control_text(p->tables[TARGET].def.name)));
    control_set(o, "rows",
                p->failure
                    ? json_null()
                    : source_and_target(count_json(p->rows[SOURCE]), count_json(p->rows[TARGET])));
    if (p->next_shard)
        control_set(o, "shards", shards_as_json(p));
    control_set(o, "sampled", v->depth == DEPTH_SAMPLE ? count_json(p->sampled) : json_null());
    for (size_t i = 0; i < VERDICTS; i++)
        control_set(o, verdicts[i], count_json(p->verdicts[i]));
    control_set(o, "unlisted", count_json(p->unlisted));
    control_set(o, "resent", count_json(p->resent));
    control_set(o, "error", p->failure ? control_error(p->failure) : json_null());
    print_json(o);
}

static void print_counts(const struct verify *v, const struct table_pair *p)
{
    print_add("%" PRIu64 " %s", p->rows[SOURCE], p->rows[SOURCE] == 1 ? "row" : "rows");
    if (p->rows[SOURCE] != p->rows[TARGET])
        print_add(", %" PRIu64 " in the target", p->rows[TARGET]);
    if (v->depth == DEPTH_SAMPLE)
        print_add(", %" PRIu64 " sampled%s", p->sampled,
                  p->sampled || p->key_count ? "" : " for want of a key");
    for (size_t i = 0; i < VERDICTS; i++) {
        if (p->verdicts[i])
            print_add(", %" PRIu64 " %s", p->verdicts[i], verdicts[i]);
    }
    if (p->unlisted)
        print_add(", %" PRIu64 " not listed", p->unlisted);
    if (p->resent)
        print_add(", %" PRIu64 " sent again", p->resent);
}

static void table_as_text(const struct verify *v, const struct table_pair *p)
{
    print_coloured(results[result_of(p)].colour, "%-*s", WORD_WIDTH, results[result_of(p)].name);
    size_t others = 0;
    for (const struct table_pair *shard = p->next_shard; shard; shard = shard->next_shard)
        others++;
    print_name(&p->tables[SOURCE]);
    if (others > 0) {
        print_add(" and %zu more, merged in ", others);
        print_name(&p->tables[TARGET]);
    }
    print_add(": ");
    if (p->failure)
        print_add("%s%s%s", p->failure->cause, p->failure->remedy[0] ? ". " : "",
                  p->failure->remedy);
    else
        print_counts(v, p);
    print_end_line(WORD_WIDTH);
}

static void summary_as_json(const struct verify_options *o, const uint64_t tables[RESULTS],
                            enum verify_result worst, int64_t lag_ms)
{
    json_t *counts = control_pack("{}");
    for (size_t i = 0; i < RESULTS; i++)
        control_set(counts, results[i].name, count_json(tables[i]));
    print_json(control_pack("{ss so ss ss so so so}", "type", "summary", "instance",
                            control_text(o->instance), "depth", verify_depths[o->depth], "result",
                            results[worst].name, "tables", counts, "lag_ms", control_count(lag_ms),
                            "elapsed_ms", control_count(clock_ms() - progress.began_ms)));
}

static void summary_as_text(const struct verify *v, const uint64_t tables[RESULTS], int64_t lag_ms)
{
    print_add("%zu %s in %.1f s at depth %s", v->count, v->count == 1 ? "table" : "tables",
              (double)(clock_ms() - progress.began_ms) / 1000, verify_depths[v->depth]);
    const char *separator = ": ";
    for (size_t i = 0; i < RESULTS; i++) {
        if (tables[i])
            print_add("%s%" PRIu64 " %s", separator, tables[i], results[i].name);
        separator = tables[i] ? ", " : separator;
    }
    if (lag_ms >= 0)
        print_add("; the lag is %.1f s", (double)lag_ms / 1000);
    else
        print_add("; the lag is not known");
    print_end_line(0);
}

int verify_report_end(const struct verify_options *o, const struct verify *v, int64_t lag_ms)
{
    uint64_t tables[RESULTS] = { 0 };
    enum verify_result worst = RESULT_EQUAL;
    verify_report_erase_progress();
    for (const struct table_pair *p = v->pairs; p < v->pairs + v->count; p++) {
        tables[result_of(p)]++;
        worst = result_of(p) > worst ? result_of(p) : worst;
        if (o->quiet && result_of(p) == RESULT_EQUAL)
            continue;
        if (print_is_json())
            table_as_json(v, p);
        else
            table_as_text(v, p);
    }
    if (print_is_json())
        summary_as_json(o, tables, worst, lag_ms);
    else if (!o->quiet || worst != RESULT_EQUAL)
        summary_as_text(v, tables, lag_ms);
    return results[worst].status;
}
