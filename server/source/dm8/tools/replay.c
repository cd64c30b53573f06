#include "source/dm8/tools/replay.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "protocol/flat.h"
#include "source/dm8/emit.h"
#include "source/dm8/settings.h"
#include "source/dm8/tools/capture_format.h"
#include "source/dm8/tools/pipeline.h"

struct printer {
    FILE *out;
    struct buf line;
    int64_t count;
    bool failed;
};

struct capture_replay {
    struct dm8_position at;
    struct dm8_schema *tables; /* NULL before the first line */
    struct dm8_reassembly *reassembly;
    struct dm8_emit *emit;
    struct buf scratch;
};

static bool print_entry(void *arg, struct span entry)
{
    struct printer *p = arg;
    buf_clear(&p->line);
    p->failed = !flat_append(&p->line, entry, p->count + 1, clock_wall_ms());
    if (!p->failed && p->line.size > 0) {
        p->count++;
        buf_add_byte(&p->line, '\n');
        p->failed = fwrite(p->line.data, 1, p->line.size, p->out) != p->line.size;
    }
    return !p->failed;
}

static bool read_header(struct capture_replay *r, json_t *line, struct error *err)
{
    json_t *format = json_object_get(line, "capture");
    if (!format)
        return error_set(err, "this is not a capture, which starts with {\"capture\":1}");
    if (json_integer_value(format) != DM8_CAPTURE_FORMAT) {
        error_set(err, "the capture is not in format %d", DM8_CAPTURE_FORMAT);
        return error_hint(err, "Replay it with the release that made it.");
    }
    json_int_t from = json_integer_value(json_object_get(line, "from_scn"));
    r->at = dm8_position_after("0", from > 0 ? (uint64_t)from - 1 : 0, 0);
    json_int_t proved = json_integer_value(json_object_get(line, "proved_scn"));
    r->at.proof.proved = proved > 0 ? (uint64_t)proved : 1;
    r->at.proof.older = (uint64_t)json_integer_value(json_object_get(line, "older_xid"));
    r->tables = dm8_schema_new((struct dm8_syntax){
        .ignores_case = json_is_false(json_object_get(line, "case_sensitive")),
        .dates_hold_time = json_is_true(json_object_get(line, "dates_hold_time")),
        .decimal_floats = json_is_true(json_object_get(line, "decimal_floats")),
        .backslash_escapes = json_is_true(json_object_get(line, "backslash_escape")) });
    return true;
}

static bool read_object(struct capture_replay *r, json_t *line, struct error *err)
{
    if (!json_is_object(line))
        return error_set(err, "this is not a JSON object");
    if (!r->tables)
        return read_header(r, line, err);
    json_t *table = json_object_get(line, "table"), *object = json_object_get(line, "row");
    if (table) {
        struct dm8_table *t = dm8_table_from_json(table, err);
        if (!t)
            return false;
        dm8_schema_put(r->tables, t);
    }
    struct dm8_row row;
    if (!object)
        return true;
    return dm8_row_from_json(&row, object, &r->scratch, err) &&
           dm8_reassembly_add(r->reassembly, &row, err);
}

static bool read_line(struct capture_replay *r, const char *text, size_t size, struct error *err)
{
    static const char bom[] = "\xEF\xBB\xBF";
    size_t start = text_starts_with(text, bom) ? strlen(bom) : 0;
    if (start + strspn(text + start, " \t\r\n") == size)
        return true;
    json_error_t why;
    json_t *line = json_loadb(text + start, size - start, JSON_ALLOW_NUL, &why);
    bool good = line ? read_object(r, line, err) : error_set(err, "this is not JSON: %s", why.text);
    json_decref(line);
    return good;
}

static bool read_lines(struct capture_replay *r, FILE *in, struct error *err)
{
    char *text = NULL;
    size_t capacity = 0, number = 0;
    bool good = true;
    for (ssize_t size; good && (size = getline(&text, &capacity, in)) > 0;) {
        number++;
        good = read_line(r, text, (size_t)size, err) || error_prefix(err, "line %zu", number);
    }
    if (good && ferror(in))
        good = error_set(err, "cannot read it: %m");
    free(text);
    return good && (r->tables || error_set(err, "it is empty"));
}

static bool on_commit(void *arg, const struct dm8_commit *c, struct error *err)
{
    struct capture_replay *r = arg;
    if (c->bare && !dm8_position_proves(&r->at, c->scn, c->xid))
        return dm8_commit_lacks_start(c, err);
    dm8_position_advance(&r->at, c->scn, c->xid, c->restart);
    return dm8_emit_txn(r->emit, c, err);
}

static bool replay_lines(const struct source_context *context, struct time_zone *zone, FILE *in,
                         struct error *err)
{
    struct capture_replay r = { 0 };
    r.reassembly = dm8_reassembly_new(context->spool, &r.at, DM8_KEEP_ALL);
    bool good = read_lines(&r, in, err) && dm8_reassembly_close(r.reassembly, err);
    if (good) {
        r.emit = dm8_emit_new(context, zone, r.tables, NULL, &r.at);
        good = dm8_reassembly_each(r.reassembly, on_commit, &r, err);
    }
    dm8_emit_free(r.emit);
    dm8_reassembly_free(r.reassembly);
    dm8_schema_free(r.tables);
    dm8_position_free(&r.at);
    buf_free(&r.scratch);
    return good;
}

bool dm8_replay(FILE *in, FILE *out, struct error *err)
{
    static char name[] = "INSTANCE";
    struct dm8_settings dm8 = { 0 };
    const struct instance_settings settings = { .name = name,
                                                .source_settings = &dm8,
                                                .filter = { .max_length = INT32_MAX,
                                                            .max_steps = INT32_MAX } };
    struct time_zone *zone = timezone_open(NULL, err);
    if (!zone)
        return false;
    struct printer printer = { .out = out };
    struct dm8_pipeline *pipeline = dm8_pipeline_new(&settings, print_entry, &printer, err);
    bool good = pipeline && replay_lines(dm8_pipeline_context(pipeline), zone, in, err);
    dm8_pipeline_free(pipeline);
    timezone_free(zone);
    buf_free(&printer.line);
    if (printer.failed || fflush(out) != 0)
        return error_set(err, "cannot write its changes out");
    return good;
}
