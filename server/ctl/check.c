/* canalctl check: the daemon runs the checks if it has the instance, and otherwise canalctl
 * does. */
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control_client.h"
#include "ctl/offline.h"
#include "ctl/print.h"
#include "schema/column_filter.h"
#include "state/file.h"
#include "state/history_copy.h"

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
        width = MAX(size, width);
    }
    if (print_is_json())
        print_json_line(result);
    for (size_t n = 0; !print_is_json() && n < json_array_size(findings); n++)
        print_finding(json_array_get(findings, n), (int)width);
    return control_get_flag(result, "passed") ? EX_OK : EXIT_FAILURE;
}

/* Reads the stored cursor, its schema history and the field filters' records. The state lock is
 * released at once, so that a slow source does not keep a daemon from starting. */
static void read_cursor(struct offline_instance *offline, struct buf *column_records)
{
    struct error err;
    if (access(offline->state_dir, F_OK) == 0 && offline_lock(offline, &err) != EX_OK) {
        print_note("the stored cursor is not checked: %s", err.cause);
        offline->query.cursor_unknown = !offline->query.server->zk_servers;
    }
    if (offline->state && column_filter_is_set(&offline->settings->filter) &&
        !history_copy_export_filters(state_get_instance(offline->state, offline->settings->name),
                                     column_records, &err))
        print_note("the former names of columns are not known: %s", err.cause);
    if (offline->state)
        offline->query.history = history_copy_at_cursor(
            state_get_instance(offline->state, offline->settings->name), &offline->stored);
    offline_unlock(offline);
}

/* with_cursor says that no daemon runs, so the state file can be locked and its cursor checked. */
static int check_offline(const struct ctl_arguments *a, bool with_cursor)
{
    struct error err;
    struct offline_instance offline = { 0 };
    int status = offline_open(&offline, a->conf_dir, a->instance, &err);
    if (status == EX_OK) {
        struct buf column_records = { 0 };
        bool stored;
        if (with_cursor)
            read_cursor(&offline, &column_records);
        else
            offline.query.cursor_unknown =
                !state_file_has_cursor(offline.state_dir, a->instance, &stored, &err) || stored;
        offline.query.column_records = buf_span(&column_records);
        json_t *result = source_query_check(&offline.query);
        status = print_result(result);
        json_decref(result);
        history_free(offline.query.history);
        buf_free(&column_records);
    } else {
        print_fail(status, &err);
    }
    offline_close(&offline);
    return status;
}

int ctl_check(const struct ctl_arguments *a)
{
    struct control_client client = { 0 };
    json_t *request = ctl_request_new(a);
    int status;
    if (control_client_ask(&client, a->conf_dir, request))
        status = print_result(client.reply);
    else if (client.absent || client.status == EX_CONFIG) /* the daemon lacks the instance */
        status = check_offline(a, client.absent);
    else
        status = control_client_close(&client);
    control_client_drop(&client);
    json_decref(request);
    return status;
}
