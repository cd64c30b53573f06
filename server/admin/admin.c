#include "admin/admin.h"

#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/http.h"
#include "admin/seek_audit.h"
#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    COMMANDS_END_MS = 2000
};

static const struct cmd_entry {
    const char *name;
    cmd_fn *run;
    enum {
        READS_INSTANCE,
        WHOLE_DAEMON,     /* the request need not name an instance */
        CHANGES_INSTANCE, /* in a cluster, only the leader accepts it */
    } scope;
} commands[] = {
    { "check", cmd_check, READS_INSTANCE },
    { "pause", cmd_pause, CHANGES_INSTANCE },
    { "repair", cmd_repair, CHANGES_INSTANCE },
    { "resume", cmd_resume, CHANGES_INSTANCE },
    { "schema", cmd_schema, CHANGES_INSTANCE },
    { "seek", cmd_seek, CHANGES_INSTANCE },
    { "snapshot", cmd_snapshot, CHANGES_INSTANCE },
    { "status", cmd_status, WHOLE_DAEMON },
    { "tail", cmd_tail, READS_INSTANCE },
    { "column-records", cmd_column_records, READS_INSTANCE },
    { "reload", cmd_reload, WHOLE_DAEMON },
};

struct admin {
    struct admin_context context;
    struct control_server *control;
    struct http_server *http;
};

static const struct cmd_entry *find_command(const char *name)
{
    for (size_t n = 0; name && n < COUNT_OF(commands); n++) {
        if (strcmp(commands[n].name, name) == 0)
            return &commands[n];
    }
    return NULL;
}

/* Fails on a passive server, which must not change the instance's stored state. */
static bool require_leader(const struct instance *i, struct error *err)
{
    if (consumer_serving(instance_consumer(i)))
        return true;
    const char *leader_address = instance_leadership(i)->leader_address;
    error_set(err, "this server is a standby for the instance, so nothing was changed");
    if (leader_address[0])
        return error_hint(err, "Give the command on the active server, %s.", leader_address);
    return error_hint(err, "No server is known to be active: see canalctl status.");
}

static void dispatch(void *arg, struct control_conn *conn, json_t *request)
{
    struct admin_context *context = arg;
    struct error err;
    const struct cmd_entry *command = find_command(control_get_text(request, "command"));
    const char *name = control_get_text(request, "instance");
    struct instance *i = name ? registry_find(context->daemon.registry, name) : NULL;
    if (!command || (!name && command->scope != WHOLE_DAEMON)) {
        error_set(&err, "the running canald does not know this command");
        error_hint(&err, "Restart it, if it has been upgraded.");
        control_conn_fail(conn, EX_PROTOCOL, &err);
    } else if (name && !i) {
        error_set(&err, "canald runs no instance \"%s\"", name);
        error_hint(&err, "canalctl status lists those that it runs.");
        control_conn_fail(conn, EX_CONFIG, &err);
    } else if (command->scope == CHANGES_INSTANCE && !require_leader(i, &err)) {
        control_conn_fail(conn, EX_TEMPFAIL, &err);
    } else {
        command->run(context, conn, request, i);
    }
}

struct admin *admin_new(const struct admin_setup *setup, struct error *err)
{
    struct admin *a = xcalloc(1, sizeof *a);
    a->context = (struct admin_context){ .daemon = *setup, .started_ms = clock_wall_ms() };
    a->control = control_server_new(setup->loop, setup->state_dir, dispatch, &a->context, err);
    if (!a->control ||
        (setup->settings->metrics_port != 0 && !(a->http = http_server_new(&a->context, err)))) {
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
    control_server_free(a->control);
    http_server_free(a->http);
    a->control = NULL;
    a->http = NULL;
    return command_close_all(&a->context, COMMANDS_END_MS);
}

void admin_free(struct admin *a)
{
    free(a);
}
