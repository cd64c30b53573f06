#include "admin/admin.h"

#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/role.h"
#include "admin/seek_audit.h"
#include "admin/http.h"
#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    TASKS_END_MS = 2000
};

static const struct command {
    const char *name;
    command_fn *run;
    enum {
        LOOKS,
        LOOKS_AT_ALL, /* it needs no instance */
        ORDERS,       /* in a cluster, it is for the active server */
    } reach;
} commands[] = {
    { "check", command_check, LOOKS },
    { "pause", command_pause, ORDERS },
    { "repair", command_repair, ORDERS },
    { "resume", command_resume, ORDERS },
    { "schema", command_schema, ORDERS },
    { "seek", command_seek, ORDERS },
    { "snapshot", command_snapshot, ORDERS },
    { "status", command_status, LOOKS_AT_ALL },
    { "tail", command_tail, LOOKS },
    { "column-records", command_column_records, LOOKS },
    { "reload", command_reload, LOOKS_AT_ALL },
};

struct admin {
    struct desk desk;
    struct calls *calls;
    struct web *web;
};

static const struct command *find_command(const char *name)
{
    for (size_t n = 0; name && n < COUNT_OF(commands); n++) {
        if (strcmp(commands[n].name, name) == 0)
            return &commands[n];
    }
    return NULL;
}

static void serve(void *arg, struct call *call, json_t *request)
{
    struct desk *desk = arg;
    struct error err;
    const struct command *command = find_command(message_get_text(request, "command"));
    const char *name = message_get_text(request, "instance");
    struct instance *i = name ? fleet_find(desk->daemon.fleet, name) : NULL;
    if (!command || (!name && command->reach != LOOKS_AT_ALL)) {
        error_set(&err, "the running canald does not know this command");
        error_hint(&err, "Restart it, if it has been upgraded.");
        call_fail(call, EX_PROTOCOL, &err);
    } else if (name && !i) {
        error_set(&err, "canald runs no instance \"%s\"", name);
        error_hint(&err, "canalctl status lists those that it runs.");
        call_fail(call, EX_CONFIG, &err);
    } else if (command->reach == ORDERS && !role_may_order(i, &err)) {
        call_fail(call, EX_TEMPFAIL, &err);
    } else {
        command->run(desk, call, request, i);
    }
}

struct admin *admin_new(const struct admin_setup *setup, struct error *err)
{
    struct admin *a = xcalloc(1, sizeof *a);
    a->desk = (struct desk){ .daemon = *setup, .started_ms = clock_wall_ms() };
    a->calls = calls_new(setup->loop, setup->state_dir, serve, &a->desk, err);
    if (!a->calls || (setup->settings->metrics_port != 0 && !(a->web = web_new(&a->desk, err)))) {
        admin_close(a);
        admin_free(a);
        return NULL;
    }
    seeks_collect_notes(setup->state_dir, setup->fleet);
    return a;
}

bool admin_close(struct admin *a)
{
    if (!a)
        return true;
    calls_free(a->calls);
    web_free(a->web);
    a->calls = NULL;
    a->web = NULL;
    return tasks_close(&a->desk, TASKS_END_MS);
}

void admin_free(struct admin *a)
{
    free(a);
}
