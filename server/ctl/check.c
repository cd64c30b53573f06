#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "schema/column_filter.h"
#include "state/column_filter_records.h"
#include "state/cursor_history.h"
#include "state/file.h"

enum {
    VERDICT_WIDTH = 9
};

static void print_finding(const json_t *finding, int subject_width)
{
    const char *verdict = control_get_text(finding, "verdict");
    const char *remedy = control_get_text(finding, "remedy");
    int indent = VERDICT_WIDTH + subject_width;
    enum colour colour = strcmp(verdict, "good") == 0      ? COLOUR_GREEN
                         : strcmp(verdict, "warning") == 0 ? COLOUR_YELLOW
                                                           : COLOUR_RED;
    print_coloured(colour, "%-*s", VERDICT_WIDTH, verdict);
    print_add("%-*s%s", subject_width, control_get_text(finding, "subject"),
              control_get_text(finding, "text"));
    print_end_line((size_t)indent);
    if (remedy) {
        print_add("%*s%s", indent, "", remedy);
        print_end_line((size_t)indent);
    }
}

static int print_result(const json_t *result)
{
    const json_t *findings = json_object_get(result, "findings");
    size_t width = 0;
    for (size_t n = 0; n < json_array_size(findings); n++) {
        size_t size = strlen(control_get_text(json_array_get(findings, n), "subject")) + 2;
        width = size > width ? size : width;
    }
    if (print_is_json())
        print_json_line(result);
    for (size_t n = 0; !print_is_json() && n < json_array_size(findings); n++)
        print_finding(json_array_get(findings, n), (int)width);
    return control_get_flag(result, "passed") ? EX_OK : EXIT_FAILURE;
}

/* The lock is given back at once, so a slow source does not keep a daemon from starting. */
static void read_cursor(struct offline_instance *local, struct buf *column_records)
{
    struct error err;
    if (access(local->state_dir, F_OK) == 0 && offline_lock(local, &err) != EX_OK) {
        print_note("the stored cursor is not checked: %s", err.cause);
        local->probe.cursor_unknown = !local->probe.server->zk_servers;
    }
    if (local->state && column_filter_is_set(&local->settings->filter) &&
        !column_filter_records_export(state_get_instance(local->state, local->settings->name),
                                      column_records, &err))
        print_note("the former names of columns are not known: %s", err.cause);
    if (local->state)
        local->probe.history = cursor_history_read(
            state_get_instance(local->state, local->settings->name), &local->facts);
    offline_unlock(local);
}

static int check_locally(const struct ctl_arguments *a, bool with_cursor)
{
    struct error err;
    struct offline_instance local = { 0 };
    int status = offline_open(&local, a->conf_dir, a->instance, &err);
    if (status == EX_OK) {
        struct buf column_records = { 0 };
        bool stored;
        if (with_cursor)
            read_cursor(&local, &column_records);
        else
            local.probe.cursor_unknown =
                !state_file_has_cursor(local.state_dir, a->instance, &stored, &err) || stored;
        local.probe.column_records = buf_span(&column_records);
        json_t *result = source_query_check(&local.probe);
        status = print_result(result);
        json_decref(result);
        history_free(local.probe.history);
        buf_free(&column_records);
    } else {
        print_fail(status, &err);
    }
    offline_close(&local);
    return status;
}

int ctl_check(const struct ctl_arguments *a)
{
    struct control_client link = { 0 };
    json_t *request = ctl_request(a);
    int status;
    if (control_client_ask(&link, a->conf_dir, request))
        status = print_result(link.reply);
    else if (link.absent || link.status == EX_CONFIG) /* the daemon has not taken it up */
        status = check_locally(a, link.absent);
    else
        status = control_client_close(&link);
    control_client_drop(&link);
    json_decref(request);
    return status;
}
