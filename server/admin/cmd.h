/* cmd.h: the daemon's side of each canalctl command. Event loop only.
 * Each ends the call, now or from a task. */
#pragma once

#include "admin/source_query.h"
#include "admin/command.h"

typedef void command_fn(struct desk *desk, struct call *call, json_t *request, struct instance *i);

command_fn command_check, command_column_records, command_pause, command_reload, command_repair,
    command_resume, command_schema, command_seek, command_snapshot, command_status, command_tail;

static inline struct probe command_probe(const struct task *t)
{
    return (struct probe){ .settings = instance_settings(t->instance),
                           .facts = &t->facts,
                           .stop = t->stop,
                           .server = t->desk->daemon.settings };
}
