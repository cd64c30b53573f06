/* cmd.h: the daemon's side of each canalctl command. Event loop only.
 * Each ends the call, now or from a task. */
#pragma once

#include "admin/command.h"
#include "admin/source_query.h"

typedef void cmd_fn(struct admin_context *context, struct control_conn *call, json_t *request,
                    struct instance *i);

cmd_fn cmd_check, cmd_column_records, cmd_pause, cmd_reload, cmd_repair, cmd_resume, cmd_schema,
    cmd_seek, cmd_snapshot, cmd_status, cmd_tail;

static inline struct source_query command_source_query(const struct command *t)
{
    return (struct source_query){ .settings = instance_settings(t->instance),
                                  .facts = &t->facts,
                                  .cancel = t->cancel,
                                  .server = t->context->daemon.settings };
}
