/* The command "check", which runs source_query_check on a thread. */
#include "admin/cmd.h"
#include "base/log.h"
#include "schema/column_filter.h"
#include "state/column_filter_records.h"
#include "state/cursor_history.h"

struct check_command {
    struct command command;
    json_t *result;
};

static void run_checks(struct command *cmd)
{
    struct source_query query = command_source_query(cmd);
    struct instance_state *instance_state =
        state_get_instance(cmd->context->daemon.state, query.settings->name);
    struct buf records = { 0 };
    struct error err;
    if (column_filter_is_set(&query.settings->filter) &&
        !column_filter_records_export(instance_state, &records, &err))
        log_warning(query.settings->name, "the former names of columns are not known: %s",
                    err.cause);
    query.column_records = buf_span(&records);
    struct state_row stored = { 0 };
    query.history = cursor_history_read(instance_state, &stored);
    if (query.history)
        query.stored = &stored;
    ((struct check_command *)cmd)->result = source_query_check(&query);
    history_free(query.history);
    state_row_free(&stored);
    buf_free(&records);
}

static bool send_result(struct command *cmd)
{
    command_finish(cmd, ((struct check_command *)cmd)->result);
    return true;
}

void cmd_check(struct admin_context *context, struct control_conn *conn, json_t *request,
               struct instance *i)
{
    static const struct command_kind kind = { "check", sizeof(struct check_command), 16, run_checks,
                                              send_result };
    struct command *cmd = command_new(context, &kind, conn, request, i);
    if (cmd)
        command_start(cmd);
}
