/* Gives canalctl verify the field filters' records. They are no JSON, so they go before the result
 * in a message of the kind that carries entries. */
#include "admin/cmd.h"

#include <stdlib.h>

#include <event2/buffer.h>

#include "protocol/alloc.h"
#include "state/column_filter_records.h"

struct export
{
    struct task task;
    struct buf records;
    struct error err;
    bool good;
};

static void work(struct task *t)
{
    struct export *e = (struct export *)t;
    e->good = column_records_export(
        state_ledger(t->desk->daemon.state, instance_settings(t->instance)->name), &e->records,
        &e->err);
}

static bool step(struct task *t)
{
    struct export *e = (struct export *)t;
    if (e->good && t->call) {
        struct buf message = { 0 };
        message_add_head(&message, MESSAGE_ENTRIES, e->records.size);
        buf_add_span(&message, buf_span(&e->records));
        if (evbuffer_add(call_output(t->call), message.data, message.size) != 0)
            xcheck(NULL);
        buf_free(&message);
        task_finish(t, message_pack("{}"));
    } else {
        task_fail(t, EXIT_FAILURE, &e->err);
    }
    buf_free(&e->records);
    return true;
}

void command_column_records(struct desk *desk, struct call *call, json_t *request,
                            struct instance *i)
{
    static const struct task_kind kind = { "verify", sizeof(struct export), 16, work, step };
    struct task *t = task_new(desk, &kind, call, request, i);
    if (t)
        task_start(t);
}
