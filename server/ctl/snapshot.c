#include "ctl/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"

enum {
    BAR_WIDTH = 24,
    LINE_EVERY_MS = 10000, /* where there is no terminal to draw on */
    RATE_SPAN_MS = 5000,
    INDENT = 4,
};

static bool is_in(const json_t *snapshot, const char *state)
{
    return strcmp(message_get_text(snapshot, "state"), state) == 0;
}

/* The estimate may be too low, so only the end is 100. */
static int percent_of(const json_t *snapshot)
{
    int64_t all = message_get_count(snapshot, "estimated_rows");
    int64_t percent = all > 0 ? message_get_count(snapshot, "scanned_rows") * 100 / all : 0;
    return is_in(snapshot, "done") ? 100 : percent > 99 ? 99 : (int)percent;
}

void snapshot_add_summary(struct buf *text, const json_t *snapshot)
{
    const char *table = message_get_text(snapshot, "table");
    const char *where = message_get_text(snapshot, "where");
    const char *kind = message_get_text(snapshot, "kind");
    int64_t tables = message_get_count(snapshot, "tables");
    int64_t rows = message_get_count(snapshot, "sent_rows");
    buf_printf(text, "%" PRId64 " %s: ", message_get_count(snapshot, "id"),
               message_get_text(snapshot, "state"));
    if (strcmp(kind, "tables") != 0)
        buf_printf(text, "%s, ", kind);
    if (tables != 1)
        buf_printf(text, "%" PRId64 " of %" PRId64 " tables, ",
                   message_get_count(snapshot, "done_tables"), tables);
    if (table)
        buf_printf(text, "%s%s%s, ", table, where ? " where " : "", where ? where : "");
    buf_printf(text, "%" PRId64 " row%s sent", rows, rows == 1 ? "" : "s");
    if (!message_get_flag(snapshot, "ended") && message_get_count(snapshot, "estimated_rows") > 0)
        buf_printf(text, ", about %d%%", percent_of(snapshot));
    if (json_is_object(json_object_get(snapshot, "trouble"))) {
        buf_add_text(text, "; ");
        output_describe_error(text, json_object_get(snapshot, "trouble"));
    }
}

static void print_snapshot(const json_t *snapshot)
{
    struct buf text = { 0 };
    if (output_is_json()) {
        output_json(snapshot);
        return;
    }
    snapshot_add_summary(&text, snapshot);
    output_add("snapshot %s", buf_text(&text));
    output_end(INDENT);
    buf_free(&text);
}

static void print_list(const json_t *result, int64_t id)
{
    const json_t *all = json_object_get(result, "snapshots");
    if (output_is_json()) {
        output_json(result);
        return;
    }
    for (size_t n = 0; n < json_array_size(all); n++) {
        if (id < 0 || message_get_count(json_array_get(all, n), "id") == id)
            print_snapshot(json_array_get(all, n));
    }
    if (json_array_size(all) == 0) {
        output_add("%s has no snapshots.", message_get_text(result, "instance"));
        output_end(0);
    }
}

/* The rate is taken over the last five to ten seconds. */
struct meter {
    struct sample {
        int64_t ms, rows;
    } older, newer;
    int64_t printed_ms;
};

static void add_pace(struct buf *text, struct meter *m, const json_t *snapshot)
{
    struct sample now = { clock_ms(), message_get_count(snapshot, "scanned_rows") };
    if (m->newer.ms == 0 || now.rows <= 0 || now.rows < m->newer.rows ||
        !is_in(snapshot, "running"))
        m->older = m->newer = now;
    if (now.ms - m->newer.ms >= RATE_SPAN_MS) {
        m->older = m->newer;
        m->newer = now;
    }
    if (!is_in(snapshot, "running")) {
        buf_printf(text, "  %s", message_get_text(snapshot, "state"));
        return;
    }
    if (now.ms == m->older.ms)
        return;
    int64_t rate = (now.rows - m->older.rows) * 1000 / (now.ms - m->older.ms);
    int64_t left = message_get_count(snapshot, "estimated_rows") - now.rows;
    buf_printf(text, "  %" PRId64 " rows/s", rate);
    if (rate > 0 && left > 0) {
        int64_t seconds = (left + rate - 1) / rate;
        buf_printf(text, "  %" PRId64 ":%02d:%02d left", seconds / 3600, (int)(seconds / 60 % 60),
                   (int)(seconds % 60));
    }
}

/* The line holds no text from outside, so it may go to a terminal as it is. */
static void draw(struct meter *m, const json_t *snapshot, bool terminal)
{
    struct buf text = { 0 };
    struct winsize size = { 0 };
    int percent = percent_of(snapshot);
    buf_add_byte(&text, '[');
    for (int n = 0; n < BAR_WIDTH; n++)
        buf_add_byte(&text, n < percent * BAR_WIDTH / 100 ? '#' : '.');
    buf_printf(&text, "] %2d%%  %" PRId64 " rows", percent,
               message_get_count(snapshot, "sent_rows"));
    add_pace(&text, m, snapshot);
    if (terminal) {
        bool narrow = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
        fprintf(stderr, "\r%.*s\033[K", narrow ? size.ws_col - 1 : (int)text.size, buf_text(&text));
    } else if (clock_ms() - m->printed_ms >= LINE_EVERY_MS) {
        m->printed_ms = clock_ms();
        fprintf(stderr, "%s\n", buf_text(&text));
    }
    buf_free(&text);
}

/* Prints an error object, unless it is the one that was printed last. */
static void mention(json_t *error, json_t **known, bool terminal)
{
    if (!json_is_object(error) || json_equal(error, *known))
        return;
    struct buf text = { 0 };
    output_describe_error(&text, error);
    fputs(terminal ? "\r\033[K" : "", stderr);
    output_note("%s", buf_text(&text));
    buf_free(&text);
    json_decref(*known);
    *known = json_incref(error);
}

static int wait_for(const struct arguments *a, int64_t id)
{
    struct link link = { 0 };
    struct meter meter = { .printed_ms = clock_ms() };
    bool terminal = isatty(STDERR_FILENO) && !output_is_json();
    json_t *request = ctl_request(a), *trouble = NULL;
    message_set(request, "action", message_text("wait"));
    message_set(request, "id", message_count(id));
    bool good = link_ask(&link, a->conf_dir, request);
    for (; good && !message_get_flag(link.reply, "ended"); good = link_receive(&link)) {
        mention(json_object_get(link.reply, "trouble"), &trouble, terminal);
        if (!output_is_json())
            draw(&meter, link.reply, terminal);
    }
    fputs(terminal ? "\r\033[K" : "", stderr);
    json_decref(request);
    json_decref(trouble);
    if (!good)
        return link_close(&link);
    bool done = is_in(link.reply, "done");
    print_snapshot(link.reply);
    link_drop(&link);
    return done ? EX_OK : EXIT_FAILURE;
}

static int wait_for_list(const struct arguments *a, const json_t *result, int64_t id)
{
    const json_t *all = json_object_get(result, "snapshots");
    int status = id > 0 ? wait_for(a, id) : EX_OK;
    for (size_t n = 0; id < 0 && status <= EXIT_FAILURE && n < json_array_size(all); n++) {
        const json_t *snapshot = json_array_get(all, n);
        int one = message_get_flag(snapshot, "ended")
                      ? EX_OK
                      : wait_for(a, message_get_count(snapshot, "id"));
        status = one != EX_OK ? one : status;
    }
    return status;
}

static bool add_order(json_t *request, const struct arguments *a, struct error *err)
{
    int64_t rate = -1;
    if (a->id || a->pause || a->resume || a->cancel)
        return error_set(err, "--id, --pause, --resume and --cancel take no TABLE");
    if (a->rate && !ctl_number("rate", a->rate, INT32_MAX, &rate, err))
        return false;
    message_set(request, "action", message_text("start"));
    message_set(request, "where", message_text(a->where));
    message_set(request, "create", json_boolean(a->create));
    message_set(request, "rate", message_count(rate));
    message_set(request, "tables", message_pack("[]"));
    for (size_t n = 0; n < a->table_count; n++) {
        json_t *table = message_pack("{}");
        message_append(json_object_get(request, "tables"), table);
        if (!ctl_table(table, "schema", a->tables[n], err))
            return false;
    }
    return true;
}

static bool add_wish(json_t *request, const struct arguments *a, int64_t *id, struct error *err)
{
    if (a->where || a->create || a->rate)
        return error_set(err, "--where, --create and --rate need a TABLE");
    if (!!a->pause + !!a->resume + !!a->cancel > 1)
        return error_set(err, "give only one of --pause, --resume and --cancel");
    if (a->id && !ctl_number("id", a->id, INT64_MAX, id, err))
        return false;
    const char *action = a->pause ? "pause" : a->resume ? "resume" : a->cancel ? "cancel" : "list";
    message_set(request, "action", message_text(action));
    message_set(request, "id", message_count(*id));
    return true;
}

int ctl_snapshot(const struct arguments *a)
{
    struct error err;
    struct link link = { 0 };
    int64_t id = -1;
    json_t *request = ctl_request(a);
    bool usable = a->table ? add_order(request, a, &err) : add_wish(request, a, &id, &err);
    json_t *result =
        usable && link_ask(&link, a->conf_dir, request) ? json_incref(link.reply) : NULL;
    json_decref(request);
    int status = usable ? link_close(&link) : output_fail(EX_USAGE, &err);
    json_t *mentioned = NULL;
    if (!output_is_json())
        mention(json_object_get(result, "warning"), &mentioned, false);
    json_decref(mentioned);
    if (result && a->wait)
        status = wait_for_list(a, result, a->table ? message_get_count(result, "id") : id);
    else if (result && a->table)
        print_snapshot(result);
    else if (result)
        print_list(result, id);
    json_decref(result);
    return status;
}
