/* canalctl snapshot: requests, lists and controls snapshots, and shows their progress with
 * --wait. */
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
    LINE_EVERY_MS = 10000, /* between progress lines if stderr is no terminal */
    RATE_SPAN_MS = 5000,
    INDENT = 4,
};

static bool has_state(const json_t *snapshot, const char *state)
{
    return strcmp(control_get_text(snapshot, "state"), state) == 0;
}

/* The estimate of rows may be too low, so only a snapshot that is done gets 100. */
static int percent_of(const json_t *snapshot)
{
    int64_t all = control_get_count(snapshot, "estimated_rows");
    int64_t percent = all > 0 ? control_get_count(snapshot, "scanned_rows") * 100 / all : 0;
    return has_state(snapshot, "done") ? 100 : percent > 99 ? 99 : (int)percent;
}

void ctl_snapshot_add_summary(struct buf *text, const json_t *snapshot)
{
    const char *table = control_get_text(snapshot, "table");
    const char *where = control_get_text(snapshot, "where");
    const char *kind = control_get_text(snapshot, "kind");
    int64_t tables = control_get_count(snapshot, "tables");
    int64_t rows = control_get_count(snapshot, "sent_rows");
    buf_printf(text, "%" PRId64 " %s: ", control_get_count(snapshot, "id"),
               control_get_text(snapshot, "state"));
    if (strcmp(kind, "tables") != 0)
        buf_printf(text, "%s, ", kind);
    if (tables != 1)
        buf_printf(text, "%" PRId64 " of %" PRId64 " tables, ",
                   control_get_count(snapshot, "done_tables"), tables);
    if (table)
        buf_printf(text, "%s%s%s, ", table, where ? " where " : "", where ? where : "");
    buf_printf(text, "%" PRId64 " row%s sent", rows, rows == 1 ? "" : "s");
    if (!control_get_flag(snapshot, "ended") && control_get_count(snapshot, "estimated_rows") > 0)
        buf_printf(text, ", about %d%%", percent_of(snapshot));
    if (json_is_object(json_object_get(snapshot, "trouble"))) {
        buf_add_text(text, "; ");
        print_describe_error(text, json_object_get(snapshot, "trouble"));
    }
}

static void print_snapshot(const json_t *snapshot)
{
    struct buf text = { 0 };
    if (print_is_json()) {
        print_json_line(snapshot);
        return;
    }
    ctl_snapshot_add_summary(&text, snapshot);
    print_add("snapshot %s", buf_text(&text));
    print_end_line(INDENT);
    buf_free(&text);
}

static void print_list(const json_t *result, int64_t id)
{
    const json_t *all = json_object_get(result, "snapshots");
    if (print_is_json()) {
        print_json_line(result);
        return;
    }
    for (size_t n = 0; n < json_array_size(all); n++) {
        if (id < 0 || control_get_count(json_array_get(all, n), "id") == id)
            print_snapshot(json_array_get(all, n));
    }
    if (json_array_size(all) == 0) {
        print_add("%s has no snapshots.", control_get_text(result, "instance"));
        print_end_line(0);
    }
}

/* The rate is measured from the sample older, which is five to ten seconds old. */
struct progress_meter {
    struct rate_sample {
        int64_t ms, rows;
    } older, newer;
    int64_t printed_ms;
};

static void add_rate(struct buf *text, struct progress_meter *m, const json_t *snapshot)
{
    struct rate_sample now = { clock_ms(), control_get_count(snapshot, "scanned_rows") };
    if (m->newer.ms == 0 || now.rows <= 0 || now.rows < m->newer.rows ||
        !has_state(snapshot, "running"))
        m->older = m->newer = now;
    if (now.ms - m->newer.ms >= RATE_SPAN_MS) {
        m->older = m->newer;
        m->newer = now;
    }
    if (!has_state(snapshot, "running")) {
        buf_printf(text, "  %s", control_get_text(snapshot, "state"));
        return;
    }
    if (now.ms == m->older.ms)
        return;
    int64_t rate = (now.rows - m->older.rows) * 1000 / (now.ms - m->older.ms);
    int64_t left = control_get_count(snapshot, "estimated_rows") - now.rows;
    buf_printf(text, "  %" PRId64 " rows/s", rate);
    if (rate > 0 && left > 0) {
        int64_t seconds = (left + rate - 1) / rate;
        buf_printf(text, "  %" PRId64 ":%02d:%02d left", seconds / 3600, (int)(seconds / 60 % 60),
                   (int)(seconds % 60));
    }
}

/* The line has no text from a user or a source, so it need not be escaped by print.h. */
static void draw_progress(struct progress_meter *m, const json_t *snapshot, bool terminal)
{
    struct buf text = { 0 };
    struct winsize size = { 0 };
    int percent = percent_of(snapshot);
    buf_add_byte(&text, '[');
    for (int n = 0; n < BAR_WIDTH; n++)
        buf_add_byte(&text, n < percent * BAR_WIDTH / 100 ? '#' : '.');
    buf_printf(&text, "] %2d%%  %" PRId64 " rows", percent,
               control_get_count(snapshot, "sent_rows"));
    add_rate(&text, m, snapshot);
    if (terminal) {
        bool has_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
        fprintf(stderr, "\r%.*s\033[K", has_width ? size.ws_col - 1 : (int)text.size,
                buf_text(&text));
    } else if (clock_ms() - m->printed_ms >= LINE_EVERY_MS) {
        m->printed_ms = clock_ms();
        fprintf(stderr, "%s\n", buf_text(&text));
    }
    buf_free(&text);
}

/* Prints error, unless it is no object or equals *last, and keeps a reference in *last. */
static void print_error_once(json_t *error, json_t **last, bool terminal)
{
    if (!json_is_object(error) || json_equal(error, *last))
        return;
    struct buf text = { 0 };
    print_describe_error(&text, error);
    fputs(terminal ? "\r\033[K" : "", stderr);
    print_note("%s", buf_text(&text));
    buf_free(&text);
    json_decref(*last);
    *last = json_incref(error);
}

static int wait_for_snapshot(const struct ctl_arguments *a, int64_t id)
{
    struct control_client client = { 0 };
    struct progress_meter meter = { .printed_ms = clock_ms() };
    bool terminal = isatty(STDERR_FILENO) && !print_is_json();
    json_t *request = ctl_request_new(a), *last_error = NULL;
    control_set(request, "action", control_text("wait"));
    control_set(request, "id", control_count(id));
    bool good = control_client_ask(&client, a->conf_dir, request);
    for (; good && !control_get_flag(client.reply, "ended");
         good = control_client_receive(&client)) {
        print_error_once(json_object_get(client.reply, "trouble"), &last_error, terminal);
        if (!print_is_json())
            draw_progress(&meter, client.reply, terminal);
    }
    fputs(terminal ? "\r\033[K" : "", stderr);
    json_decref(request);
    json_decref(last_error);
    if (!good)
        return control_client_close(&client);
    bool done = has_state(client.reply, "done");
    print_snapshot(client.reply);
    control_client_drop(&client);
    return done ? EX_OK : EXIT_FAILURE;
}

/* Waits for the snapshot id, or if id is negative for each one in result that has not ended. */
static int wait_for_list(const struct ctl_arguments *a, const json_t *result, int64_t id)
{
    const json_t *all = json_object_get(result, "snapshots");
    int status = id > 0 ? wait_for_snapshot(a, id) : EX_OK;
    for (size_t n = 0; id < 0 && status <= EXIT_FAILURE && n < json_array_size(all); n++) {
        const json_t *snapshot = json_array_get(all, n);
        int result_status = control_get_flag(snapshot, "ended")
                                ? EX_OK
                                : wait_for_snapshot(a, control_get_count(snapshot, "id"));
        status = result_status != EX_OK ? result_status : status;
    }
    return status;
}

static bool add_start_action(json_t *request, const struct ctl_arguments *a, struct error *err)
{
    int64_t rate = -1;
    if (a->id || a->pause || a->resume || a->cancel)
        return error_set(err, "--id, --pause, --resume and --cancel take no TABLE");
    if (a->rate && !ctl_parse_number("rate", a->rate, 1, INT32_MAX, &rate, err))
        return false;
    control_set(request, "action", control_text("start"));
    control_set(request, "where", control_text(a->where));
    control_set(request, "create", json_boolean(a->create));
    control_set(request, "rate", control_count(rate));
    control_set(request, "tables", control_pack("[]"));
    for (size_t n = 0; n < a->table_count; n++) {
        json_t *table = control_pack("{}");
        control_append(json_object_get(request, "tables"), table);
        if (!ctl_parse_table(table, "schema", a->tables[n], err))
            return false;
    }
    return true;
}

static bool add_control_action(json_t *request, const struct ctl_arguments *a, int64_t *id,
                               struct error *err)
{
    if (a->where || a->create || a->rate)
        return error_set(err, "--where, --create and --rate need a TABLE");
    if (!!a->pause + !!a->resume + !!a->cancel > 1)
        return error_set(err, "give only one of --pause, --resume and --cancel");
    if (a->id && !ctl_parse_number("id", a->id, 1, INT64_MAX, id, err))
        return false;
    const char *action = a->pause ? "pause" : a->resume ? "resume" : a->cancel ? "cancel" : "list";
    control_set(request, "action", control_text(action));
    control_set(request, "id", control_count(*id));
    return true;
}

int ctl_snapshot(const struct ctl_arguments *a)
{
    struct error err;
    struct control_client client = { 0 };
    int64_t id = -1;
    json_t *request = ctl_request_new(a);
    bool usable =
        a->table ? add_start_action(request, a, &err) : add_control_action(request, a, &id, &err);
    json_t *result = NULL;
    if (usable && control_client_ask(&client, a->conf_dir, request))
        result = json_incref(client.reply);
    json_decref(request);
    int status = usable ? control_client_close(&client) : print_fail(EX_USAGE, &err);
    json_t *printed = NULL;
    if (!print_is_json())
        print_error_once(json_object_get(result, "warning"), &printed, false);
    json_decref(printed);
    if (result && a->wait)
        status = wait_for_list(a, result, a->table ? control_get_count(result, "id") : id);
    else if (result && a->table)
        print_snapshot(result);
    else if (result)
        print_list(result, id);
    json_decref(result);
    return status;
}
