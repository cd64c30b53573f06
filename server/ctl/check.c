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
    const char *verdict = message_get_text(finding, "verdict");
    const char *remedy = message_get_text(finding, "remedy");
    int indent = VERDICT_WIDTH + subject_width;
    enum tint tint = strcmp(verdict, "good") == 0      ? TINT_GREEN
                     : strcmp(verdict, "warning") == 0 ? TINT_YELLOW
                                                       : TINT_RED;
    output_tinted(tint, "%-*s", VERDICT_WIDTH, verdict);
    output_add("%-*s%s", subject_width, message_get_text(finding, "subject"),
               message_get_text(finding, "text"));
    output_end((size_t)indent);
    if (remedy) {
        output_add("%*s%s", indent, "", remedy);
        output_end((size_t)indent);
    }
}

static int print_result(const json_t *result)
{
    const json_t *findings = json_object_get(result, "findings");
    size_t width = 0;
    for (size_t n = 0; n < json_array_size(findings); n++) {
        size_t size = strlen(message_get_text(json_array_get(findings, n), "subject")) + 2;
        width = size > width ? size : width;
    }
    if (output_is_json())
        output_json(result);
    for (size_t n = 0; !output_is_json() && n < json_array_size(findings); n++)
        print_finding(json_array_get(findings, n), (int)width);
    return message_get_flag(result, "passed") ? EX_OK : EXIT_FAILURE;
}

/* The lock is given back at once, so a slow source does not keep a daemon from starting. */
static void read_cursor(struct local *local, struct buf *column_records)
{
    struct error err;
    if (access(local->state_dir, F_OK) == 0 && local_lock(local, &err) != EX_OK) {
        output_note("the stored cursor is not checked: %s", err.cause);
        local->probe.cursor_unknown = !local->probe.server->zk_servers;
    }
    if (local->state && column_filter_is_set(&local->settings->filter) &&
        !column_records_export(state_ledger(local->state, local->settings->name), column_records,
                               &err))
        output_note("the former names of columns are not known: %s", err.cause);
    if (local->state)
        local->probe.history =
            cursor_history_read(state_ledger(local->state, local->settings->name), &local->facts);
    local_unlock(local);
}

static int check_locally(const struct arguments *a, bool with_cursor)
{
    struct error err;
    struct local local = { 0 };
    int status = local_open(&local, a->conf_dir, a->instance, &err);
    if (status == EX_OK) {
        struct buf column_records = { 0 };
        bool stored;
        if (with_cursor)
            read_cursor(&local, &column_records);
        else
            local.probe.cursor_unknown =
                !state_file_has_cursor(local.state_dir, a->instance, &stored, &err) || stored;
        local.probe.column_records = buf_span(&column_records);
        json_t *result = probe_check(&local.probe);
        status = print_result(result);
        json_decref(result);
        history_free(local.probe.history);
        buf_free(&column_records);
    } else {
        output_fail(status, &err);
    }
    local_close(&local);
    return status;
}

int ctl_check(const struct arguments *a)
{
    struct link link = { 0 };
    json_t *request = ctl_request(a);
    int status;
    if (link_ask(&link, a->conf_dir, request))
        status = print_result(link.reply);
    else if (link.absent || link.status == EX_CONFIG) /* the daemon has not taken it up */
        status = check_locally(a, link.absent);
    else
        status = link_close(&link);
    link_drop(&link);
    json_decref(request);
    return status;
}
