/* canalctl status: prints the daemon's reply (admin/status.c) as JSON or as text. --watch repeats
 * that each second, and adds rates. In this file, i is one element of the reply's "instances". */
#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/print.h"
#include "output/output.h"

enum {
    INDENT = 12,
    MAX_IN_FULL = 3, /* more instances get a line each */
    MAX_CLIENTS = 8,
    MAX_SNAPSHOTS = 4,
};

/* A short text that is returned by value, for use within one call of print_add. The format_
 * functions give "?" for a negative number, which means that the value is not known. */
struct phrase {
    char text[48];
};

static struct phrase format_duration(int64_t ms)
{
    struct phrase p = { "?" };
    int64_t s = ms / 1000, minutes = s / 60, hours = minutes / 60;
    if (hours >= 48)
        snprintf(p.text, sizeof p.text, "%" PRId64 " d %" PRId64 " h", hours / 24, hours % 24);
    else if (minutes >= 120)
        snprintf(p.text, sizeof p.text, "%" PRId64 " h %" PRId64 " min", hours, minutes % 60);
    else if (s >= 120)
        snprintf(p.text, sizeof p.text, "%" PRId64 " min", minutes);
    else if (ms >= 0)
        snprintf(p.text, sizeof p.text, "%" PRId64 " s", s);
    return p;
}

static struct phrase format_bytes(int64_t count)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    struct phrase p = { "?" };
    double value = (double)count;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    if (count >= 0)
        snprintf(p.text, sizeof p.text, "%.*f %s", unit > 0 && value < 10, value, units[unit]);
    return p;
}

static struct phrase format_count(int64_t count, const char *one, const char *many)
{
    struct phrase p = { "?" };
    if (count >= 0)
        snprintf(p.text, sizeof p.text, "%" PRId64 " %s", count, count == 1 ? one : many);
    return p;
}

/* Reads instance[part][key], as get_text does. */
static int64_t get_count(const json_t *instance, const char *part, const char *key)
{
    return control_get_count(json_object_get(instance, part), key);
}

static const char *get_text(const json_t *instance, const char *part, const char *key)
{
    return control_get_text(json_object_get(instance, part), key);
}

static void add_label(const char *name)
{
    print_add("  %-*s", INDENT - 2, name);
}

static enum colour state_colour(const json_t *instance)
{
    if (!control_get_flag(instance, "healthy"))
        return COLOUR_RED;
    return strcmp(control_get_text(instance, "state"), "streaming") == 0 ? COLOUR_GREEN
                                                                         : COLOUR_YELLOW;
}

static void add_error(const json_t *error, enum colour colour)
{
    const char *code = control_get_text(error, "code"), *remedy = control_get_text(error, "remedy");
    print_coloured(colour, "%s", control_get_text(error, "cause"));
    if (code)
        print_add(" [%s]", code);
    print_end_line(INDENT);
    if (remedy) {
        add_label("remedy");
        print_add("%s", remedy);
        print_end_line(INDENT);
    }
}

/* Prints the problems of the instance called name, or if name is NULL those of the daemon
 * itself. */
static void print_problems(const json_t *status, const json_t *name)
{
    const json_t *problems = json_object_get(status, "problems");
    for (size_t n = 0; n < json_array_size(problems); n++) {
        const json_t *problem = json_array_get(problems, n);
        if (!json_equal(json_object_get(problem, "instance"), name ? name : json_null()))
            continue;
        add_label("problem");
        if (strcmp(control_get_text(problem, "kind"), "configuration") == 0)
            print_add("an edit is not in force: ");
        add_error(problem, COLOUR_RED);
    }
}

static void print_source(const json_t *i)
{
    const char *address = get_text(i, "source", "address");
    int64_t age_ms = get_count(i, "source", "contact_age_ms");
    add_label("source");
    print_add("%s%s%s", get_text(i, "source", "kind"), address ? " at " : "",
              address ? address : "");
    if (control_get_flag(json_object_get(i, "source"), "standby"))
        print_coloured(COLOUR_YELLOW, " (the standby)");
    if (control_get_text(i, "upstream"))
        print_add(", through %s", control_get_text(i, "upstream"));
    if (age_ms >= 0)
        print_add(", last heard %s ago", format_duration(age_ms).text);
    print_end_line(INDENT);
}

static void add_lag(int64_t ms, int64_t size)
{
    print_add("%s", format_duration(ms).text);
    if (size >= 0)
        print_add(", %s", format_bytes(size).text);
}

static void print_lag(const json_t *i)
{
    const char *side = control_get_text(i, "bottleneck");
    int64_t lag_ms = control_get_count(i, "lag_ms"), read_ms = control_get_count(i, "read_lag_ms");
    if (lag_ms < 0)
        return;
    add_label("lag");
    add_lag(lag_ms, get_count(i, "log", "unacknowledged_bytes"));
    if (get_count(i, "ring", "entries") > 0) {
        print_add(" (unread: ");
        add_lag(read_ms, get_count(i, "log", "unread_bytes"));
        print_add(")");
    }
    if (side) {
        print_add("; ");
        print_coloured(COLOUR_YELLOW, "the slow side is the %s", side);
    }
    print_end_line(INDENT);
    const json_t *delay = json_object_get(i, "archive_delay");
    if (json_is_object(delay) && control_get_flag(i, "healthy")) {
        add_label("archive");
        add_error(delay, COLOUR_YELLOW);
    }
}

static void print_positions(const json_t *i)
{
    const char *read = get_text(i, "position", "read"),
               *acked = get_text(i, "position", "acknowledged");
    add_label("read");
    if (read)
        print_position(read);
    else
        print_add("no position yet");
    print_end_line(INDENT);
    if (!read || !acked)
        return;
    add_label("acked");
    print_position(acked);
    print_end_line(INDENT);
}

/* Appends when the source may purge the file that the cursor is in. */
static void add_margin(const json_t *i)
{
    int64_t margin_ms = get_count(i, "log", "margin_ms"),
            files = get_count(i, "log", "margin_files");
    int64_t room = get_count(i, "log", "room_bytes");
    if (margin_ms == 0)
        print_coloured(COLOUR_RED, "may come at any time; ");
    else if (margin_ms > 0 && room > 0)
        print_add("after %s, or when %s more is written; ", format_duration(margin_ms).text,
                  format_bytes(room).text);
    else if (margin_ms > 0)
        print_add("not for %s; ", format_duration(margin_ms).text);
    else if (room > 0)
        print_add("when %s more is written; ", format_bytes(room).text);
    if (control_get_flag(json_object_get(i, "log"), "retention_unknown"))
        print_add("the source's retention is unknown; ");
    if (files == 0)
        print_add("the cursor is in the oldest file");
    else
        print_add("the source keeps %s and %s before the cursor",
                  format_count(files, "file", "files").text,
                  format_bytes(get_count(i, "log", "margin_bytes")).text);
}

static void print_purge(const json_t *i)
{
    const char *failure = get_text(i, "log", "failure");
    const json_t *has_cursor = json_object_get(json_object_get(i, "log"), "has_cursor");
    const char *cause = get_text(i, "last_error", "cause");
    if (!failure && !json_is_boolean(has_cursor))
        return;
    add_label("purge");
    if (failure && cause && strcmp(failure, cause) == 0)
        print_add("not known");
    else if (failure)
        print_add("not known: %s", failure);
    else if (json_is_true(has_cursor))
        add_margin(i);
    else
        print_coloured(COLOUR_RED, "this server does not have the cursor's position");
    print_end_line(INDENT);
}

static void print_changelog(const json_t *status, const json_t *i)
{
    const char *held_by = get_text(i, "changelog", "held_by");
    int64_t bytes = get_count(i, "changelog", "bytes"),
            left_ms = get_count(i, "changelog", "time_left_ms");
    bool full = control_get_flag(json_object_get(i, "changelog"), "full");
    if (bytes <= 0 && !full)
        return;
    add_label("changelog");
    if (full)
        print_coloured(COLOUR_RED, "full: ");
    print_add("%s of %s", format_bytes(bytes).text,
              format_bytes(get_count(i, "changelog", "max_bytes")).text);
    if (get_count(i, "changelog", "oldest_ms") > 0)
        print_add(", for the last %s", format_duration(control_get_count(status, "time_ms") -
                                                       get_count(i, "changelog", "oldest_ms"))
                                           .text);
    if (held_by)
        print_add("; kept for %s", held_by);
    if (left_ms > 0)
        print_add("; full in %s at this rate", format_duration(left_ms).text);
    print_end_line(INDENT);
}

static void print_ring(const json_t *i)
{
    add_label("ring");
    if (control_get_flag(json_object_get(i, "ring"), "full"))
        print_coloured(COLOUR_YELLOW, "full: ");
    print_add("%" PRId64 " of %" PRId64 " entries, %s of %s; %s out",
              get_count(i, "ring", "entries"), get_count(i, "ring", "max_entries"),
              format_bytes(get_count(i, "ring", "bytes")).text,
              format_bytes(get_count(i, "ring", "max_bytes")).text,
              format_count(get_count(i, "ring", "outstanding_batches"), "batch", "batches").text);
    print_end_line(INDENT);
    if (get_count(i, "held", "transactions") <= 0)
        return;
    add_label("held");
    print_add(
        "%s, the oldest for %s",
        format_count(get_count(i, "held", "transactions"), "open transaction", "open transactions")
            .text,
        format_duration(get_count(i, "held", "age_ms")).text);
    print_end_line(INDENT);
}

static void print_clients(const json_t *i)
{
    const json_t *clients = json_object_get(i, "clients");
    size_t count = json_array_size(clients);
    for (size_t n = 0; n == 0 || (n < count && n <= MAX_CLIENTS); n++) {
        const json_t *client = json_array_get(clients, n);
        add_label(n == 0 ? "clients" : "");
        if (!client)
            print_add("none");
        else if (n == MAX_CLIENTS)
            print_add("and %zu more", count - n);
        else
            print_add("%s, id %" PRId64 ", last request %s ago",
                      control_get_text(client, "address"), control_get_count(client, "id"),
                      format_duration(control_get_count(client, "request_age_ms")).text);
        print_end_line(INDENT);
    }
}

/* The name of the output that the instance i sends to, or NULL if clients fetch its changes. */
static const char *find_open_output(const json_t *i)
{
    for (const struct output_ops *const *output = outputs; *output; output++) {
        if (get_text(i, (*output)->config.name, "servers"))
            return (*output)->config.name;
    }
    return NULL;
}

static void print_output(const json_t *i, const char *name)
{
    int64_t waiting = get_count(i, name, "waiting_messages");
    add_label(name);
    print_add("%s; %s confirmed", get_text(i, name, "servers"),
              format_count(get_count(i, name, "confirmed_messages"), "message", "messages").text);
    if (waiting > 0) {
        print_add("; ");
        if (control_get_flag(json_object_get(i, name), "blocked"))
            print_coloured(COLOUR_RED, "back-pressure: ");
        print_add("%s of %s waiting for %s", format_count(waiting, "message", "messages").text,
                  format_bytes(get_count(i, name, "waiting_bytes")).text,
                  format_duration(get_count(i, name, "waiting_ms")).text);
    }
    print_end_line(INDENT);
}

static void print_snapshots(const json_t *i)
{
    const json_t *snapshots = json_object_get(i, "snapshots");
    size_t count = json_array_size(snapshots);
    for (size_t n = 0; n < count && n <= MAX_SNAPSHOTS; n++) {
        struct buf summary = { 0 };
        const json_t *snapshot = json_array_get(snapshots, n);
        if (n == MAX_SNAPSHOTS)
            buf_printf(&summary, "and %zu more", count - n);
        else
            ctl_snapshot_add_summary(&summary, snapshot);
        if (n < MAX_SNAPSHOTS && strcmp(control_get_text(snapshot, "state"), "done") == 0)
            buf_add_text(&summary, ", not all acknowledged yet");
        add_label(n == 0 ? "snapshot" : "");
        print_add("%s", buf_text(&summary));
        print_end_line(INDENT);
        buf_free(&summary);
    }
}

static void print_filter(const json_t *i)
{
    const char *subscriber = get_text(i, "filter", "subscriber"),
               *file = get_text(i, "filter", "file");
    const char *black = get_text(i, "filter", "black");
    file = file && file[0] ? file : "every table";
    add_label("filter");
    if (subscriber)
        print_add("%s from a subscriber, %s the file's ", subscriber,
                  control_get_flag(json_object_get(i, "filter"), "ceiling") ? "within"
                                                                            : "in place of");
    print_add("%s", file);
    if (black)
        print_add(" except %s", black);
    print_end_line(INDENT);
}

static void add_total_if_any(const json_t *i, const char *key, const char *one, const char *many)
{
    if (get_count(i, "totals", key) > 0) {
        print_add("; ");
        print_coloured(COLOUR_YELLOW, "%s",
                       format_count(get_count(i, "totals", key), one, many).text);
    }
}

static void print_totals(const json_t *i)
{
    add_label("total");
    print_add("%s read, %" PRId64 " acked",
              format_count(get_count(i, "totals", "read_rows"), "row", "rows").text,
              get_count(i, "totals", "acknowledged_rows"));
    add_total_if_any(i, "errors", "error", "errors");
    add_total_if_any(i, "skips", "skip", "skips");
    add_total_if_any(i, "statements_without_rows", "statement without rows",
                     "statements without rows");
    print_end_line(INDENT);
    if (!json_object_get(i, "per_second"))
        return;
    add_label("rate");
    print_add(
        "%s read, %s acked, %s, %s/s received",
        format_count(get_count(i, "per_second", "read_rows"), "row/s", "rows/s").text,
        format_count(get_count(i, "per_second", "acknowledged_rows"), "row/s", "rows/s").text,
        format_count(get_count(i, "per_second", "read_transactions"), "commit/s", "commits/s").text,
        format_bytes(get_count(i, "per_second", "received_bytes")).text);
    print_end_line(INDENT);
}

/* Prints the last error of the instance i, unless it persists: then print_problems has printed
 * it. */
static void print_past_error(const json_t *status, const json_t *i)
{
    const char *state = control_get_text(i, "state");
    int64_t time_ms = get_count(i, "last_error", "time_ms");
    if (time_ms < 0 || strcmp(state, "stopped") == 0 || strcmp(state, "retrying") == 0)
        return;
    add_label("error");
    print_add("%s ago: ", format_duration(control_get_count(status, "time_ms") - time_ms).text);
    add_error(json_object_get(i, "last_error"), COLOUR_NONE);
}

static void print_heading(const char *name, const char *state, enum colour colour)
{
    print_end_line(0);
    print_coloured(COLOUR_BOLD, "%s", name);
    print_add(": ");
    print_coloured(colour, "%s", state);
    print_end_line(0);
}

/* Returns false if this server is a standby for the instance i, so that there is no more to
 * print. */
static bool print_role(const json_t *i)
{
    const char *role = get_text(i, "cluster", "role"),
               *active = get_text(i, "cluster", "active_server");
    if (!role)
        return true;
    bool standby = strcmp(role, "standby") == 0;
    add_label("role");
    if (active)
        print_add(standby ? "standby for %s" : "active, as %s", active);
    else
        print_add("%s%s", role, standby ? "; no server is known to be active" : "");
    print_end_line(INDENT);
    return !standby;
}

static void print_instance(const json_t *status, const json_t *i)
{
    print_heading(control_get_text(i, "name"), control_get_text(i, "state"), state_colour(i));
    print_problems(status, json_object_get(i, "name"));
    if (!print_role(i))
        return;
    print_source(i);
    print_lag(i);
    print_positions(i);
    print_purge(i);
    print_changelog(status, i);
    print_ring(i);
    const char *output = find_open_output(i), *kind = control_get_text(i, "output");
    if (output)
        print_output(i, output);
    else if (!kind || strcmp(kind, none_output.config.name) != 0)
        print_clients(i);
    print_filter(i);
    print_snapshots(i);
    print_totals(i);
    print_past_error(status, i);
}

static void print_row(const json_t *i, int width, bool rates)
{
    const char *side = control_get_text(i, "bottleneck");
    const char *name = control_get_text(i, "name");
    print_add("%s%*s  ", name, width - (int)print_width(name), "");
    print_coloured(state_colour(i), "%-9s", control_get_text(i, "state"));
    print_add(" %11s %9s %7" PRId64 " %7zu", format_duration(control_get_count(i, "lag_ms")).text,
              format_bytes(get_count(i, "log", "unacknowledged_bytes")).text,
              get_count(i, "ring", "entries"), json_array_size(json_object_get(i, "clients")));
    if (rates)
        print_add(" %8s",
                  format_count(get_count(i, "per_second", "acknowledged_rows"), "", "").text);
    print_add("  %s", side ? side : "-");
    print_end_line(0);
}

static void print_table(const json_t *instances)
{
    size_t width = strlen("INSTANCE");
    bool rates = false;
    for (size_t n = 0; n < json_array_size(instances); n++) {
        size_t size = print_width(control_get_text(json_array_get(instances, n), "name"));
        width = MAX(size, width);
        rates |= json_object_get(json_array_get(instances, n), "per_second") != NULL;
    }
    print_end_line(0);
    print_coloured(COLOUR_BOLD, "%-*s  %-9s %11s %9s %7s %7s%s  SLOW", (int)width, "INSTANCE",
                   "STATE", "LAG", "BYTES", "RING", "CLIENTS", rates ? "  ROWS/S " : "");
    print_end_line(0);
    for (size_t n = 0; n < json_array_size(instances); n++)
        print_row(json_array_get(instances, n), (int)width, rates);
}

/* Whether one of the first count objects in list has name as its member key. */
static bool list_contains(const json_t *list, size_t count, const char *key, const json_t *name)
{
    for (size_t n = 0; n < count; n++) {
        if (json_equal(json_object_get(json_array_get(list, n), key), name))
            return true;
    }
    return false;
}

/* Prints the problems of instances that do not run, or are not among the first in_full. */
static void print_other_problems(const json_t *status, size_t in_full)
{
    const json_t *problems = json_object_get(status, "problems");
    const json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; n < json_array_size(problems); n++) {
        const json_t *name = json_object_get(json_array_get(problems, n), "instance");
        if (json_is_null(name) || list_contains(problems, n, "instance", name) ||
            list_contains(instances, in_full, "name", name))
            continue;
        bool runs = list_contains(instances, json_array_size(instances), "name", name);
        print_heading(json_string_value(name), runs ? "not healthy" : "not running", COLOUR_RED);
        print_problems(status, name);
    }
}

static void print_text(const json_t *status)
{
    const json_t *instances = json_object_get(status, "instances");
    size_t count = json_array_size(instances), in_full = count <= MAX_IN_FULL ? count : 0;
    int64_t problems = (int64_t)json_array_size(json_object_get(status, "problems"));
    int64_t up_ms = control_get_count(status, "time_ms") - control_get_count(status, "started_ms");
    print_add("canald %s, pid %" PRId64 ", up %s: ", control_get_text(status, "version"),
              control_get_count(status, "pid"), format_duration(up_ms).text);
    print_coloured(problems ? COLOUR_RED : COLOUR_GREEN, "%s",
                   problems ? format_count(problems, "problem", "problems").text : "healthy");
    print_add("%s", count == 0 ? ", and no instance runs" : "");
    print_end_line(0);
    print_problems(status, NULL);
    for (size_t n = 0; n < in_full; n++)
        print_instance(status, json_array_get(instances, n));
    if (in_full < count)
        print_table(instances);
    print_other_problems(status, in_full);
}

static const json_t *find_instance(const json_t *status, const json_t *name)
{
    const json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; n < json_array_size(instances); n++) {
        if (json_equal(json_object_get(json_array_get(instances, n), "name"), name))
            return json_array_get(instances, n);
    }
    return NULL;
}

/* Totals start again when an instance is reloaded, and a rate is then not known. */
static void add_rates(json_t *instance, const json_t *before, int64_t elapsed_ms)
{
    static const char *const keys[] = { "received_bytes", "read_rows", "read_transactions",
                                        "acknowledged_rows", "acknowledged_transactions" };
    json_t *rates = control_pack("{}");
    for (size_t n = 0; n < COUNT_OF(keys); n++) {
        int64_t growth = control_get_count(json_object_get(instance, "totals"), keys[n]) -
                         control_get_count(json_object_get(before, "totals"), keys[n]);
        control_set(rates, keys[n],
                    control_count(growth < 0 ? -1 : (growth * 1000 + elapsed_ms / 2) / elapsed_ms));
    }
    control_set(instance, "per_second", rates);
}

static void add_all_rates(json_t *status, const json_t *previous)
{
    int64_t elapsed_ms =
        control_get_count(status, "time_ms") - control_get_count(previous, "time_ms");
    json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; elapsed_ms > 0 && n < json_array_size(instances); n++) {
        json_t *instance = json_array_get(instances, n);
        const json_t *before = find_instance(previous, json_object_get(instance, "name"));
        if (before)
            add_rates(instance, before, elapsed_ms);
    }
}

static void print_status(const json_t *status)
{
    if (print_is_json())
        print_json_line(status);
    else
        print_text(status);
}

/* Continues through a restart of the daemon. Only a failure of the first request, which may be a
 * mistake in the command, ends it. */
static int watch(const struct ctl_arguments *a, json_t *request)
{
    bool redraws = isatty(STDOUT_FILENO) && !print_is_json();
    json_t *previous = NULL;
    int status = EX_OK;
    for (bool first = true; status == EX_OK; first = false) {
        struct control_client client = { 0 };
        bool answered = control_client_ask(&client, a->conf_dir, request);
        if (!answered && first)
            return control_client_close(&client);
        if (!print_is_json())
            fputs(redraws ? "\033[H\033[J" : first ? "" : "\n", stdout);
        if (answered) {
            add_all_rates(client.reply, previous);
            print_status(client.reply);
        }
        json_decref(previous);
        previous = answered ? json_incref(client.reply) : NULL;
        control_client_close(&client);
        if (fflush(stdout) == 0)
            sleep(1);
        else
            status = EX_IOERR;
    }
    json_decref(previous);
    return status;
}

static int show_once(const struct ctl_arguments *a, json_t *request)
{
    struct control_client client = { 0 };
    if (!control_client_ask(&client, a->conf_dir, request))
        return control_client_close(&client);
    bool healthy = control_get_flag(client.reply, "healthy");
    print_status(client.reply);
    control_client_drop(&client);
    return healthy ? EX_OK : EXIT_FAILURE;
}

int ctl_status(const struct ctl_arguments *a)
{
    struct error err;
    int64_t stall = -1;
    if (a->stall && !ctl_parse_number("stall", a->stall, 1, INT32_MAX, &stall, &err))
        return print_fail(EX_USAGE, &err);
    json_t *request = ctl_request_new(a);
    control_set(request, "stall_ms", control_count(stall * 1000));
    control_set(request, "watch", json_boolean(a->watch));
    int status = a->watch ? watch(a, request) : show_once(a, request);
    json_decref(request);
    return status;
}
