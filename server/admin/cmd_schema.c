/* The history belongs to the reader's thread, so the reader breaks off to do the job. */
#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/role.h"
#include "base/log.h"

static const char *const actions[] = { [SCHEMA_SHOW] = "show",
                                       [SCHEMA_REREAD] = "reread",
                                       [SCHEMA_DEFINE] = "define",
                                       [SCHEMA_SKIP] = "skip" };

struct schema_command {
    struct command command;
    struct reader_command job;
    char peer[48];
};

static bool read_request(const json_t *request, struct schema_override *out, struct error *err)
{
    const char *action = control_get_text(request, "action");
    *out = (struct schema_override){ .name = { control_get_text(request, "database"),
                                               control_get_text(request, "table") },
                                     .sql = control_get_text(request, "sql") };
    for (size_t n = 0; action && out->name.schema && out->name.table && n < COUNT_OF(actions);
         n++) {
        out->action = (unsigned)n;
        if (strcmp(action, actions[n]) == 0 && (n != SCHEMA_DEFINE || out->sql))
            return true;
    }
    return error_set(err, "the request lacks its table, its action or its statement");
}

static bool submit(struct schema_command *s, struct error *err)
{
    struct reader *reader = instance_reader(s->command.instance);
    if (!read_request(s->command.request, &s->job.request, err))
        return false;
    if (!reader) {
        error_set(err, "the instance is lazy, and has not started");
        return error_hint(err, "Start it with canalctl resume.");
    }
    return reader_submit(reader, &s->job) ||
           error_set(err, "the instance's reader is busy with another schema command");
}

static void answer(struct schema_command *s)
{
    const struct schema_override *r = &s->job.request;
    const char *name = instance_settings(s->command.instance)->name;
    if (r->action != SCHEMA_SHOW)
        log_warning(name, "%s gave the order \"%s\" for the table %s.%s", s->peer,
                    actions[r->action], r->name.schema, r->name.table);
    command_finish(&s->command,
                   control_pack("{so ss ss ss so}", "instance", control_text(name), "database",
                                r->name.schema, "table", r->name.table, "action",
                                actions[r->action], "text", control_text(buf_text(&s->job.text))));
}

static bool step(struct command *t)
{
    struct schema_command *s = (struct schema_command *)t;
    if (!s->job.done) {
        if (t->context->closing) /* interrupts the job, and is not stored */
            reader_pause(instance_reader(t->instance), true);
        command_watch_instance(t);
        return false;
    }
    if (s->job.good && role_confirm_leader(t->instance, &s->job.err))
        answer(s);
    else
        command_fail(t, EXIT_FAILURE, &s->job.err);
    buf_free(&s->job.text);
    return true;
}

void cmd_schema(struct admin_context *context, struct control_conn *call, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "schema", sizeof(struct schema_command), 32, NULL,
                                              step };
    struct schema_command *s = command_new(context, &kind, call, request, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", control_conn_peer(call));
    if (!submit(s, &s->job.err))
        s->job.done = true;
    command_start(&s->command);
}
