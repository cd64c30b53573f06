/* The command "column-records", which gives canalctl verify the field filters' stored records. They
 * are not JSON, so they go in a CONTROL_ENTRIES message before the result. */
#include "admin/cmd.h"

#include <stdlib.h>

#include <event2/buffer.h>

#include "protocol/alloc.h"
#include "state/column_filter_records.h"

struct column_records_command {
    struct command command;
    struct buf records;
    struct error err;
    bool good;
};

static void export_records(struct command *cmd)
{
    struct column_records_command *c = (struct column_records_command *)cmd;
    c->good = column_filter_records_export(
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
