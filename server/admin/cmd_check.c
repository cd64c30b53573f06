/* The commands "check" and "column-records", which read an instance's stored history on a thread.
 *
 * The first runs source_query_check. The second gives canalctl verify the field filters' stored
 * records. They are not JSON, so they go in a CONTROL_ENTRIES message before the result. */
#include <stdlib.h>

#include <event2/buffer.h>

#include "admin/cmd.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "state/history_copy.h"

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
        !history_copy_export_filters(instance_state, &records, &err))
        log_warning(query.settings->name, "the former names of columns are not known: %s",
                    err.cause);
    query.column_records = buf_span(&records);
    struct state_row stored = { 0 };
    query.history = history_copy_at_cursor(instance_state, &stored);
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

struct column_records_command {
    struct command command;
    struct buf records;
    struct error err;
    bool good;
};

static void export_records(struct command *cmd)
{
    struct column_records_command *c = (struct column_records_command *)cmd;
    c->good = history_copy_export_filters(
        state_get_instance(cmd->context->daemon.state, instance_settings(cmd->instance)->name),
        &c->records, &c->err);
}

static bool send_records(struct command *cmd)
{
    struct column_records_command *c = (struct column_records_command *)cmd;
    if (c->good && cmd->conn) {
        struct buf message = { 0 };
        control_add_head(&message, CONTROL_ENTRIES, c->records.size);
        buf_add_span(&message, buf_span(&c->records));
        if (evbuffer_add(control_conn_output(cmd->conn), message.data, message.size) != 0)
            xcheck(NULL);
        buf_free(&message);
        command_finish(cmd, control_pack("{}"));
    } else {
        command_fail(cmd, EXIT_FAILURE, &c->err);
    }
    buf_free(&c->records);
    return true;
}

void cmd_column_records(struct admin_context *context, struct control_conn *conn, json_t *request,
                        struct instance *i)
{
    static const struct command_kind kind = { "verify", sizeof(struct column_records_command), 16,
                                              export_records, send_records };
    struct command *cmd = command_new(context, &kind, conn, request, i);
    if (cmd)
        command_start(cmd);
}
