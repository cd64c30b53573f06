/* The command "schema", which shows or overrides a table's definition. The schema history belongs
 * to the reader's thread, so the work is handed to the reader, which interrupts its reading for
 * it. */
#include <stdlib.h>

#include "admin/cmd.h"
#include "base/log.h"

static const char *const actions[] = { [SCHEMA_SHOW] = "show",
                                       [SCHEMA_REREAD] = "reread",
                                       [SCHEMA_DEFINE] = "define",
                                       [SCHEMA_SKIP] = "skip" };

struct schema_command {
    struct command command;
    struct reader_command reader_command;
    char peer[48];
};

static bool parse_request(const json_t *request, struct schema_override *out, struct error *err)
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
    if (!parse_request(s->command.request, &s->reader_command.request, err))
        return false;
    if (!reader) {
        error_set(err, "the instance is lazy, and has not started");
        return error_hint(err, "Start it with canalctl resume.");
    }
    if (!reader_submit(reader, &s->reader_command))
        return error_set(err, "the instance's reader is busy with another schema command");
    return true;
}

static void send_result(struct schema_command *s)
{
    const struct schema_override *r = &s->reader_command.request;
    const char *name = instance_settings(s->command.instance)->name;
    if (r->action != SCHEMA_SHOW) {
        struct instance *i = s->command.instance;
        log_warning(name, "%s made the override \"%s\" for the table %s.%s", s->peer,
                    actions[r->action], r->name.schema, r->name.table);
        /* A skip is one consumer's choice, but a definition is of use to all. */
        if (r->action != SCHEMA_SKIP)
            group_adopt_history(registry_group(s->command.context->daemon.registry, i), i);
    }
    command_finish(&s->command, control_pack("{so ss ss ss so}", "instance", control_text(name),
                                             "database", r->name.schema, "table", r->name.table,
                                             "action", actions[r->action], "text",
                                             control_text(buf_text(&s->reader_command.text))));
}

static bool step(struct command *cmd)
{
    struct schema_command *s = (struct schema_command *)cmd;
    if (!s->reader_command.done) {
        if (cmd->context->closing) /* interrupts the reader; this pause is not stored */
            reader_pause(instance_reader(cmd->instance), true);
        command_watch_instance(cmd);
        return false;
    }
    if (s->reader_command.good && command_still_leader(cmd, &s->reader_command.err))
        send_result(s);
    else
        command_fail(cmd, EXIT_FAILURE, &s->reader_command.err);
    buf_free(&s->reader_command.text);
    return true;
}

void cmd_schema(struct admin_context *context, struct control_conn *conn, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "schema", sizeof(struct schema_command), 32, NULL,
                                              step };
    struct schema_command *s = command_new(context, &kind, conn, request, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", control_conn_peer(conn));
    if (!submit(s, &s->reader_command.err))
        s->reader_command.done = true;
    command_start(&s->command);
}
