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

struct schema {
    struct task task;
    struct reader_job job;
    char peer[48];
};

static bool read_request(const json_t *request, struct schema_request *out, struct error *err)
{
    const char *action = message_get_text(request, "action");
    *out = (struct schema_request){ .name = { message_get_text(request, "database"),
                                              message_get_text(request, "table") },
                                    .sql = message_get_text(request, "sql") };
    for (size_t n = 0; action && out->name.schema && out->name.table && n < COUNT_OF(actions);
         n++) {
        out->action = (unsigned)n;
        if (strcmp(action, actions[n]) == 0 && (n != SCHEMA_DEFINE || out->sql))
            return true;
    }
    return error_set(err, "the request lacks its table, its action or its statement");
}

static bool submit(struct schema *s, struct error *err)
{
    struct reader *reader = instance_reader(s->task.instance);
    if (!read_request(s->task.request, &s->job.request, err))
        return false;
    if (!reader) {
        error_set(err, "the instance is lazy, and has not started");
        return error_hint(err, "Start it with canalctl resume.");
    }
    return reader_submit(reader, &s->job) ||
           error_set(err, "the instance's reader is busy with another schema command");
}

static void answer(struct schema *s)
{
    const struct schema_request *r = &s->job.request;
    const char *name = instance_settings(s->task.instance)->name;
    if (r->action != SCHEMA_SHOW)
        log_warning(name, "%s gave the order \"%s\" for the table %s.%s", s->peer,
                    actions[r->action], r->name.schema, r->name.table);
    task_finish(&s->task,
                message_pack("{so ss ss ss so}", "instance", message_text(name), "database",
                             r->name.schema, "table", r->name.table, "action", actions[r->action],
                             "text", message_text(buf_text(&s->job.text))));
}

static bool step(struct task *t)
{
    struct schema *s = (struct schema *)t;
    if (!s->job.done) {
        if (t->desk->closing) /* interrupts the job, and is not stored */
            reader_pause(instance_reader(t->instance), true);
        task_watch_instance(t);
        return false;
    }
    if (s->job.good && role_order_stands(t->instance, &s->job.err))
        answer(s);
    else
        task_fail(t, EXIT_FAILURE, &s->job.err);
    buf_free(&s->job.text);
    return true;
}

void command_schema(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind kind = { "schema", sizeof(struct schema), 32, NULL, step };
    struct schema *s = task_new(desk, &kind, call, request, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", call_peer(call));
    if (!submit(s, &s->job.err))
        s->job.done = true;
    task_start(&s->task);
}
