#include "ctl/status_text.h"

#include <inttypes.h>

#include "ctl/format_position.h"
#include "ctl/print.h"
#include "ctl/snapshot.h"
#include "output/output.h"

enum {
    INDENT = 12,
    MOST_IN_FULL = 3, /* more instances get a line each */
    MOST_CLIENTS = 8,
    MOST_SNAPSHOTS = 4,
};

/* Short texts that are returned by value, for use within one call of print_add. */
struct phrase {
    char text[48];
};

static struct phrase duration(int64_t ms)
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

static struct phrase bytes(int64_t count)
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

static struct phrase counted(int64_t count, const char *one, const char *many)
{
    struct phrase p = { "?" };
    if (count >= 0)
        snprintf(p.text, sizeof p.text, "%" PRId64 " %s", count, count == 1 ? one : many);
    return p;
}

static int64_t number(const json_t *instance, const char *part, const char *key)
{
    return control_get_count(json_object_get(instance, part), key);
}

static const char *text(const json_t *instance, const char *part, const char *key)
{
    return control_get_text(json_object_get(instance, part), key);
}

static void label(const char *name)
{
    print_add("  %-*s", INDENT - 2, name);
}

static enum colour tint_of(const json_t *instance)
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
        label("remedy");
        print_add("%s", remedy);
        print_end_line(INDENT);
    }
}

/* Prints the problems of that instance, or with NULL the daemon's own. */
static void print_problems(const json_t *status, const json_t *name)
{
    const json_t *problems = json_object_get(status, "problems");
    for (size_t n = 0; n < json_array_size(problems); n++) {
        const json_t *problem = json_array_get(problems, n);
        if (!json_equal(json_object_get(problem, "instance"), name ? name : json_null()))
            continue;
        label("problem");
        if (strcmp(control_get_text(problem, "kind"), "configuration") == 0)
            print_add("an edit is not in force: ");
        add_error(problem, COLOUR_RED);
    }
}

static void print_source(const json_t *i)
{
    const char *address = text(i, "source", "address");
    int64_t age_ms = number(i, "source", "contact_age_ms");
    label("source");
    print_add("%s%s%s", text(i, "source", "kind"), address ? " at " : "", address ? address : "");
    if (control_get_flag(json_object_get(i, "source"), "standby"))
        print_coloured(COLOUR_YELLOW, " (the standby)");
    if (age_ms >= 0)
        print_add(", last heard %s ago", duration(age_ms).text);
    print_end_line(INDENT);
}

static void add_lag(int64_t ms, int64_t size)
{
    print_add("%s", duration(ms).text);
    if (size >= 0)
        print_add(", %s", bytes(size).text);
}

static void print_lag(const json_t *i)
{
    const char *side = control_get_text(i, "bottleneck");
    int64_t lag_ms = control_get_count(i, "lag_ms"), read_ms = control_get_count(i, "read_lag_ms");
    if (lag_ms < 0)
        return;
    label("lag");
    add_lag(lag_ms, number(i, "log", "unacknowledged_bytes"));
    if (number(i, "ring", "entries") > 0) {
        print_add(" (unread: ");
        add_lag(read_ms, number(i, "log", "unread_bytes"));
        print_add(")");
    }
    if (side) {
        print_add("; ");
        print_coloured(COLOUR_YELLOW, "the slow side is the %s", side);
    }
    print_end_line(INDENT);
    const json_t *delay = json_object_get(i, "archive_delay");
    if (json_is_object(delay) && control_get_flag(i, "healthy")) {
        label("archive");
        add_error(delay, COLOUR_YELLOW);
    }
}

static void print_positions(const json_t *i)
{
    const char *read = text(i, "position", "read"), *acked = text(i, "position", "acknowledged");
    label("read");
    if (read)
        format_position(read);
    else
        print_add("no position yet");
    print_end_line(INDENT);
    if (!read || !acked)
        return;
    label("acked");
    format_position(acked);
    print_end_line(INDENT);
}

static void add_margin(const json_t *i)
{
    int64_t margin_ms = number(i, "log", "margin_ms"), files = number(i, "log", "margin_files");
    int64_t room = number(i, "log", "room_bytes");
    if (margin_ms == 0)
        print_coloured(COLOUR_RED, "may come at any time; ");
    else if (margin_ms > 0 && room > 0)
        print_add("after %s or %s more of log; ", duration(margin_ms).text, bytes(room).text);
    else if (margin_ms > 0)
        print_add("not for %s; ", duration(margin_ms).text);
    else if (room > 0)
        print_add("after %s more of log; ", bytes(room).text);
    if (control_get_flag(json_object_get(i, "log"), "retention_unknown"))
        print_add("the source's retention is unknown; ");
    if (files == 0)
        print_add("the cursor is in the oldest log file");
    else
        print_add("the cursor is %s and %s into the log", counted(files, "file", "files").text,
                  bytes(number(i, "log", "margin_bytes")).text);
}

static void print_purge(const json_t *i)
{
    const char *failure = text(i, "log", "failure");
    const json_t *has_cursor = json_object_get(json_object_get(i, "log"), "has_cursor");
    const char *cause = text(i, "last_error", "cause");
    if (!failure && !json_is_boolean(has_cursor))
        return;
    label("purge");
    if (failure && cause && strcmp(failure, cause) == 0)
        print_add("not known");
    else if (failure)
        print_add("not known: %s", failure);
    else if (json_is_true(has_cursor))
        add_margin(i);
    else
        print_coloured(COLOUR_RED, "this server's log does not have the cursor's place");
    print_end_line(INDENT);
}

static void print_ring(const json_t *i)
{
    label("ring");
    if (control_get_flag(json_object_get(i, "ring"), "full"))
        print_coloured(COLOUR_YELLOW, "full: ");
    print_add("%" PRId64 " of %" PRId64 " entries, %s of %s; %s out", number(i, "ring", "entries"),
              number(i, "ring", "max_entries"), bytes(number(i, "ring", "bytes")).text,
              bytes(number(i, "ring", "max_bytes")).text,
              counted(number(i, "ring", "outstanding_batches"), "batch", "batches").text);
    print_end_line(INDENT);
    if (number(i, "held", "transactions") <= 0)
        return;
    label("held");
    print_add(
        "%s, the oldest for %s",
        counted(number(i, "held", "transactions"), "open transaction", "open transactions").text,
        duration(number(i, "held", "age_ms")).text);
    print_end_line(INDENT);
}

static void print_clients(const json_t *i)
{
    const json_t *clients = json_object_get(i, "clients");
    size_t count = json_array_size(clients);
    for (size_t n = 0; n == 0 || (n < count && n <= MOST_CLIENTS); n++) {
        const json_t *client = json_array_get(clients, n);
        label(n == 0 ? "clients" : "");
        if (!client)
            print_add("none");
        else if (n == MOST_CLIENTS)
            print_add("and %zu more", count - n);
        else
            print_add("%s, id %" PRId64 ", last request %s ago",
                      control_get_text(client, "address"), control_get_count(client, "id"),
                      duration(control_get_count(client, "request_age_ms")).text);
        print_end_line(INDENT);
    }
}

/* The name of the output whose member of the status is set, or NULL if clients fetch the changes.
 */
static const char *find_open_output(const json_t *i)
{
    for (const struct output_ops *const *output = outputs; *output; output++) {
        if (text(i, (*output)->config.name, "servers"))
            return (*output)->config.name;
    }
    return NULL;
}

static void print_output(const json_t *i, const char *name)
{
    int64_t waiting = number(i, name, "waiting_messages");
    label(name);
    print_add("%s; %s confirmed", text(i, name, "servers"),
              counted(number(i, name, "confirmed_messages"), "message", "messages").text);
    if (waiting > 0) {
        print_add("; ");
        if (control_get_flag(json_object_get(i, name), "blocked"))
            print_coloured(COLOUR_RED, "back-pressure: ");
        print_add("%s of %s waiting for %s", counted(waiting, "message", "messages").text,
                  bytes(number(i, name, "waiting_bytes")).text,
                  duration(number(i, name, "waiting_ms")).text);
    }
    print_end_line(INDENT);
}

static void print_snapshots(const json_t *i)
{
    const json_t *snapshots = json_object_get(i, "snapshots");
    size_t count = json_array_size(snapshots);
    for (size_t n = 0; n < count && n <= MOST_SNAPSHOTS; n++) {
        struct buf summary = { 0 };
        const json_t *snapshot = json_array_get(snapshots, n);
        if (n == MOST_SNAPSHOTS)
            buf_printf(&summary, "and %zu more", count - n);
        else
            ctl_snapshot_add_summary(&summary, snapshot);
        if (n < MOST_SNAPSHOTS && strcmp(control_get_text(snapshot, "state"), "done") == 0)
            buf_add_text(&summary, ", not all acknowledged yet");
        label(n == 0 ? "snapshot" : "");
        print_add("%s", buf_text(&summary));
        print_end_line(INDENT);
        buf_free(&summary);
    }
}

static void print_filter(const json_t *i)
{
    const char *subscriber = text(i, "filter", "subscriber"), *file = text(i, "filter", "file");
    const char *black = text(i, "filter", "black");
    file = file && file[0] ? file : "every table";
    label("filter");
    if (subscriber)
        print_add("%s from a subscriber, %s the file's ", subscriber,
                  control_get_flag(json_object_get(i, "filter"), "ceiling") ? "within"
                                                                            : "in place of");
    print_add("%s", file);
    if (black)
        print_add(" except %s", black);
    print_end_line(INDENT);
}

static void add_if_any(const json_t *i, const char *key, const char *one, const char *many)
{
    if (number(i, "totals", key) > 0) {
        print_add("; ");
        print_coloured(COLOUR_YELLOW, "%s", counted(number(i, "totals", key), one, many).text);
    }
}

static void print_totals(const json_t *i)
{
    label("total");
    print_add("%s read, %" PRId64 " acked",
              counted(number(i, "totals", "read_rows"), "row", "rows").text,
              number(i, "totals", "acknowledged_rows"));
    add_if_any(i, "errors", "error", "errors");
    add_if_any(i, "skips", "skip", "skips");
    add_if_any(i, "statements_without_rows", "statement without rows", "statements without rows");
    print_end_line(INDENT);
    if (!json_object_get(i, "per_second"))
        return;
    label("rate");
    print_add("%s read, %s acked, %s, %s/s of log",
              counted(number(i, "per_second", "read_rows"), "row/s", "rows/s").text,
              counted(number(i, "per_second", "acknowledged_rows"), "row/s", "rows/s").text,
              counted(number(i, "per_second", "read_transactions"), "commit/s", "commits/s").text,
              bytes(number(i, "per_second", "received_bytes")).text);
    print_end_line(INDENT);
}

/* One that still holds has been printed as a problem. */
static void print_past_error(const json_t *status, const json_t *i)
{
    const char *state = control_get_text(i, "state");
    int64_t time_ms = number(i, "last_error", "time_ms");
    if (time_ms < 0 || strcmp(state, "stopped") == 0 || strcmp(state, "retrying") == 0)
        return;
    label("error");
    print_add("%s ago: ", duration(control_get_count(status, "time_ms") - time_ms).text);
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

/* Returns false for a standby, of which there is no more to say. */
static bool print_role(const json_t *i)
{
    const char *role = text(i, "cluster", "role"), *active = text(i, "cluster", "active_server");
    if (!role)
        return true;
    bool standby = strcmp(role, "standby") == 0;
    label("role");
    if (active)
        print_add(standby ? "standby for %s" : "active, as %s", active);
    else
        print_add("%s%s", role, standby ? "; no server is known to be active" : "");
    print_end_line(INDENT);
    return !standby;
}

static void print_instance(const json_t *status, const json_t *i)
{
    print_heading(control_get_text(i, "name"), control_get_text(i, "state"), tint_of(i));
    print_problems(status, json_object_get(i, "name"));
    if (!print_role(i))
        return;
    print_source(i);
    print_lag(i);
    print_positions(i);
    print_purge(i);
    print_ring(i);
    const char *output = find_open_output(i);
    if (output)
        print_output(i, output);
    else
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
    print_coloured(tint_of(i), "%-9s", control_get_text(i, "state"));
    print_add(" %11s %9s %7" PRId64 " %7zu", duration(control_get_count(i, "lag_ms")).text,
              bytes(number(i, "log", "unacknowledged_bytes")).text, number(i, "ring", "entries"),
              json_array_size(json_object_get(i, "clients")));
    if (rates)
        print_add(" %8s", counted(number(i, "per_second", "acknowledged_rows"), "", "").text);
    print_add("  %s", side ? side : "-");
    print_end_line(0);
}

static void print_table(const json_t *instances)
{
    size_t width = strlen("INSTANCE");
    bool rates = false;
    for (size_t n = 0; n < json_array_size(instances); n++) {
        size_t size = print_width(control_get_text(json_array_get(instances, n), "name"));
        width = size > width ? size : width;
        rates |= json_object_get(json_array_get(instances, n), "per_second") != NULL;
    }
    print_end_line(0);
    print_coloured(COLOUR_BOLD, "%-*s  %-9s %11s %9s %7s %7s%s  SLOW", (int)width, "INSTANCE",
                   "STATE", "LAG", "BYTES", "RING", "CLIENTS", rates ? "  ROWS/S " : "");
    print_end_line(0);
    for (size_t n = 0; n < json_array_size(instances); n++)
        print_row(json_array_get(instances, n), (int)width, rates);
}

static bool names(const json_t *list, size_t count, const char *key, const json_t *name)
{
    for (size_t n = 0; n < count; n++) {
        if (json_equal(json_object_get(json_array_get(list, n), key), name))
            return true;
    }
    return false;
}

/* Those of instances that have not been printed in full, or that do not run at all. */
static void print_other_problems(const json_t *status, size_t in_full)
{
    const json_t *problems = json_object_get(status, "problems");
    const json_t *instances = json_object_get(status, "instances");
    for (size_t n = 0; n < json_array_size(problems); n++) {
        const json_t *name = json_object_get(json_array_get(problems, n), "instance");
        if (json_is_null(name) || names(problems, n, "instance", name) ||
            names(instances, in_full, "name", name))
            continue;
        bool runs = names(instances, json_array_size(instances), "name", name);
        print_heading(json_string_value(name), runs ? "not healthy" : "not running", COLOUR_RED);
        print_problems(status, name);
    }
}

void status_text_print(const json_t *status)
{
    const json_t *instances = json_object_get(status, "instances");
    size_t count = json_array_size(instances), in_full = count <= MOST_IN_FULL ? count : 0;
    int64_t problems = (int64_t)json_array_size(json_object_get(status, "problems"));
    int64_t up_ms = control_get_count(status, "time_ms") - control_get_count(status, "started_ms");
    print_add("canald %s, pid %" PRId64 ", up %s: ", control_get_text(status, "version"),
              control_get_count(status, "pid"), duration(up_ms).text);
    print_coloured(problems ? COLOUR_RED : COLOUR_GREEN, "%s",
                   problems ? counted(problems, "problem", "problems").text : "healthy");
    print_add("%s", count == 0 ? ", and no instance runs" : "");
    print_end_line(0);
    print_problems(status, NULL);
    for (size_t n = 0; n < in_full; n++)
        print_instance(status, json_array_get(instances, n));
    if (in_full < count)
        print_table(instances);
    print_other_problems(status, in_full);
}
