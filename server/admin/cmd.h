/* cmd.h: the daemon's side of each canalctl command; admin.c has the table of them. Event loop
 * only. Each function answers on conn, either at once or later from a struct command. */
#pragma once

#include "admin/command.h"
#include "admin/source_query.h"

/* i is the instance that request names, or NULL if it names none. */
typedef void cmd_fn(struct admin_context *context, struct control_conn *conn, json_t *request,
                    struct instance *i);

cmd_fn cmd_check, cmd_column_records, cmd_pause, cmd_reload, cmd_repair, cmd_resume, cmd_schema,
    cmd_seek, cmd_snapshot, cmd_status, cmd_tail;

static inline struct source_query command_source_query(const struct command *cmd)
{
    return (struct source_query){ .settings = instance_settings(cmd->instance),
                                  .stored = &cmd->stored,
                                  .cancel = cmd->cancel,
                                  .server = cmd->context->daemon.settings,
                                  .changelog = instance_is_passive(cmd->instance)
                                                   ? NULL
                                                   : instance_changelog(cmd->instance) };
}
