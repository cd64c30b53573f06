#include "admin/admin.h"

#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/http.h"
#include "admin/role.h"
#include "admin/seek_audit.h"
#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    TASKS_END_MS = 2000
};

static const struct cmd_entry {
    const char *name;
    cmd_fn *run;
    enum {
        LOOKS,
        LOOKS_AT_ALL, /* it needs no instance */
        ORDERS,       /* in a cluster, it is for the active server */
    } reach;
} commands[] = {
    { "check", cmd_check, LOOKS },
    { "pause", cmd_pause, ORDERS },
    { "repair", cmd_repair, ORDERS },
    { "resume", cmd_resume, ORDERS },
    { "schema", cmd_schema, ORDERS },
    { "seek", cmd_seek, ORDERS },
    { "snapshot", cmd_snapshot, ORDERS },
    { "status", cmd_status, LOOKS_AT_ALL },
    { "tail", cmd_tail, LOOKS },
    { "column-records", cmd_column_records, LOOKS },
    { "reload", cmd_reload, LOOKS_AT_ALL },
};

struct admin {
    struct admin_context context;
    struct control_server *calls;
    struct http_server *web;
};

static const struct cmd_entry *find_command(const char *name)
{
    for (size_t n = 0; name && n < COUNT_OF(commands); n++) {
        if (strcmp(commands[n].name, name) == 0)
            return &commands[n];
    }
    return NULL;
}

static void serve(void *arg, struct control_conn *call, json_t *request)
{
    struct admin_context *context = arg;
    struct error err;
    const struct cmd_entry *command = find_command(control_get_text(request, "command"));
    const char *name = control_get_text(request, "instance");
    struct instance *i = name ? registry_find(context->daemon.registry, name) : NULL;
    if (!command || (!name && command->reach != LOOKS_AT_ALL)) {
        error_set(&err, "the running canald does not know this command");
        error_hint(&err, "Restart it, if it has been upgraded.");
        control_conn_fail(call, EX_PROTOCOL, &err);
    } else if (name && !i) {
        error_set(&err, "canald runs no instance \"%s\"", name);
        error_hint(&err, "canalctl status lists those that it runs.");
        control_conn_fail(call, EX_CONFIG, &err);
    } else if (command->reach == ORDERS && !role_require_leader(i, &err)) {
        control_conn_fail(call, EX_TEMPFAIL, &err);
    } else {
        command->run(context, call, request, i);
    }
}

struct admin *admin_new(const struct admin_setup *setup, struct error *err)
{
    struct admin *a = xcalloc(1, sizeof *a);
    a->context = (struct admin_context){ .daemon = *setup, .started_ms = clock_wall_ms() };
    a->calls = control_server_new(setup->loop, setup->state_dir, serve, &a->context, err);
    if (!a->calls ||
        (setup->settings->metrics_port != 0 && !(a->web = http_server_new(&a->context, err)))) {
        admin_close(a);
        admin_free(a);
        return NULL;
    }
    seek_audit_load_offline(setup->state_dir, setup->registry);
    return a;
}

bool admin_close(struct admin *a)
{
    if (!a)
        return true;
    control_server_free(a->calls);
    http_server_free(a->web);
    a->calls = NULL;
    a->web = NULL;
    return command_close_all(&a->context, TASKS_END_MS);
}

void admin_free(struct admin *a)
{
    free(a);
}
