/* Gives canalctl verify the field filters' records. They are no JSON, so they go before the result
 * in a message of the kind that carries entries. */
#include "admin/cmd.h"

#include <stdlib.h>

#include <event2/buffer.h>

#include "protocol/alloc.h"
#include "state/column_filter_records.h"

struct export
{
    struct command command;
    struct buf records;
    struct error err;
    bool good;
};

static void work(struct command *t)
{
    struct export *e = (struct export *)t;
    e->good = column_filter_records_export(
        state_get_instance(t->context->daemon.state, instance_settings(t->instance)->name),
        &e->records, &e->err);
}

static bool step(struct command *t)
{
    struct export *e = (struct export *)t;
    if (e->good && t->call) {
        struct buf message = { 0 };
        control_add_head(&message, CONTROL_ENTRIES, e->records.size);
        buf_add_span(&message, buf_span(&e->records));
        if (evbuffer_add(control_conn_output(t->call), message.data, message.size) != 0)
            xcheck(NULL);
        buf_free(&message);
        command_finish(t, control_pack("{}"));
    } else {
        command_fail(t, EXIT_FAILURE, &e->err);
    }
    buf_free(&e->records);
    return true;
}

void cmd_column_records(struct admin_context *context, struct control_conn *call, json_t *request,
                        struct instance *i)
{
    static const struct command_kind kind = { "verify", sizeof(struct export), 16, work, step };
    struct command *t = command_new(context, &kind, call, request, i);
    if (t)
        command_start(t);
}
