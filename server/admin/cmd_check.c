#include "admin/cmd.h"
#include "base/log.h"
#include "schema/column_filter.h"
#include "state/column_filter_records.h"
#include "state/cursor_history.h"

struct check_command {
    struct command command;
    json_t *result;
};

static void work(struct command *t)
{
    struct source_query probe = command_source_query(t);
    struct instance_state *instance_state =
        state_get_instance(t->context->daemon.state, probe.settings->name);
    struct buf records = { 0 };
    struct error err;
    if (column_filter_is_set(&probe.settings->filter) &&
        !column_filter_records_export(instance_state, &records, &err))
        log_warning(probe.settings->name, "the former names of columns are not known: %s",
                    err.cause);
    probe.column_records = buf_span(&records);
    struct state_row facts = { 0 };
    probe.history = cursor_history_read(instance_state, &facts);
    if (probe.history)
        probe.facts = &facts;
    ((struct check_command *)t)->result = source_query_check(&probe);
    history_free(probe.history);
    state_row_free(&facts);
    buf_free(&records);
}

static bool step(struct command *t)
{
    command_finish(t, ((struct check_command *)t)->result);
    return true;
}

void cmd_check(struct admin_context *context, struct control_conn *call, json_t *request,
               struct instance *i)
{
    static const struct command_kind kind = { "check", sizeof(struct check_command), 16, work,
                                              step };
    struct command *t = command_new(context, &kind, call, request, i);
    if (t)
        command_start(t);
}
