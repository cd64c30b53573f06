#include "admin/command.h"

#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "protocol/alloc.h"

static void command_free(struct command *cmd)
{
    consumer_unwait(&cmd->waiter);
    if (cmd->instance)
        instance_unref(cmd->instance);
    LIST_REMOVE(cmd, link);
    event_free(cmd->wakeup);
    cancel_free(cmd->cancel);
    state_row_free(&cmd->stored);
    json_decref(cmd->request);
    free(cmd);
}

static void run_step(struct command *cmd)
{
    if (cmd->has_thread && !cmd->work_done)
        return;
    if (cmd->has_thread)
        pthread_join(cmd->thread, NULL);
    cmd->has_thread = false;
    if (cmd->kind->step(cmd))
        command_free(cmd);
}

static void on_wakeup(evutil_socket_t fd, short what, void *arg)
{
    struct command *cmd = arg;
    (void)fd;
    if ((what & EV_TIMEOUT) && cmd->has_thread && !cmd->work_done)
        cancel_request(cmd->cancel);
    run_step(cmd);
}

void command_wake(void *command)
{
    event_active(((struct command *)command)->wakeup, 0, 0);
}

void command_wake_in(struct command *cmd, int64_t ms)
{
    clock_set_timer(cmd->wakeup, ms);
}

static void on_instance_change(struct consumer_waiter *w)
{
    command_wake((char *)w - offsetof(struct command, waiter));
}

void command_watch_instance(struct command *cmd)
{
    consumer_wait(instance_consumer(cmd->instance), &cmd->waiter);
}

bool command_outdated(const struct command *cmd)
{
    return registry_find(cmd->context->daemon.registry, instance_settings(cmd->instance)->name) !=
           cmd->instance;
}

bool command_still_leader(const struct command *cmd, struct error *err)
{
    if (consumer_serving(instance_consumer(cmd->instance)))
        return true;
    error_set(err, "this server's term ended or the instance was reloaded, so the change may not "
                   "have reached ZooKeeper");
    return error_hint(err, "See canalctl status on the active server.");
}

static void on_conn_event(void *arg, enum control_event event)
{
    struct command *cmd = arg;
    cmd->confirmed |= event == CONTROL_CONFIRMED;
    if (event == CONTROL_GONE) {
        cmd->conn = NULL;
        cancel_request(cmd->cancel);
    }
    command_wake(cmd);
}

/* Returns false, and fails conn if there is one, when kind->limit such commands are running. */
static bool check_limit(const struct admin_context *context, const struct command_kind *kind,
                        struct control_conn *conn)
{
    size_t count = 0;
    for (const struct command *cmd = LIST_FIRST(&context->commands_running); cmd;
         cmd = LIST_NEXT(cmd, link))
        count += cmd->kind == kind;
    if (count >= kind->limit && conn) {
        struct error err;
        error_set(&err, "canald is busy with %zu %s commands", count, kind->name);
        error_hint(&err, "Try again when one of them has ended.");
        control_conn_fail(conn, EX_TEMPFAIL, &err);
    }
    return count < kind->limit;
}

void *command_new(struct admin_context *context, const struct command_kind *kind,
                  struct control_conn *conn, json_t *request, struct instance *instance)
{
    if (!check_limit(context, kind, conn))
        return NULL;
    struct command *cmd = xcalloc(1, kind->size);
    *cmd = (struct command){ .kind = kind,
                             .context = context,
                             .conn = conn,
                             .instance = instance,
                             .request = json_incref(request),
                             .cancel = cancel_new(),
                             .wakeup = xcheck(evtimer_new(context->daemon.loop, on_wakeup, cmd)),
                             .waiter.wake = on_instance_change };
    LIST_INSERT_HEAD(&context->commands_running, cmd, link);
    if (instance) {
        instance_ref(instance);
        if (!instance_is_passive(instance)) /* a passive instance's stored state is out of date */
            cmd->stored = instance_state_read(instance_stored_state(instance));
    }
    if (conn)
        control_conn_listen(conn, on_conn_event, cmd);
    return cmd;
}

static void *run_work(void *arg)
{
    struct command *cmd = arg;
    cmd->kind->work(cmd);
    cmd->work_done = true;
    command_wake(cmd);
    return NULL;
}

void command_start(struct command *cmd)
{
    int failure = cmd->kind->work ? pthread_create(&cmd->thread, NULL, run_work, cmd) : 0;
    cmd->has_thread = cmd->kind->work && failure == 0;
    if (failure != 0) {
        struct error err;
        error_set(&err, "canald cannot start a thread: %s", strerror(failure));
        error_hint(&err, "Raise its limit on tasks.");
        command_fail(cmd, EX_TEMPFAIL, &err);
    }
    if (!cmd->has_thread)
        command_wake(cmd);
}

bool command_await_write(struct command *cmd, uint64_t write_seq)
{
    struct state *state = cmd->context->daemon.state;
    struct error err;
    bool stored = state_has_stored(state, write_seq);
    if (!command_still_leader(cmd, &err)) {
        command_fail(cmd, EX_TEMPFAIL, &err);
    } else if (cmd->conn && !stored) {
        if (!state_failing(state, &err)) {
            command_wake_in(cmd, COMMAND_POLL_MS);
            return false;
        }
        error_prefix(&err, "the change is in force, but a restart would lose it");
        command_fail(cmd, EX_IOERR, &err);
    }
    return true;
}

void command_finish(struct command *cmd, json_t *result)
{
    if (cmd->conn)
        control_conn_finish(cmd->conn, result);
    else
        json_decref(result);
    cmd->conn = NULL;
}

void command_fail(struct command *cmd, int status, const struct error *err)
{
    if (cmd->conn)
        control_conn_fail(cmd->conn, status, err);
    cmd->conn = NULL;
}

bool command_close_all(struct admin_context *context, int64_t timeout_ms)
{
    context->closing = true;
    for (int64_t deadline = clock_ms() + timeout_ms; !LIST_EMPTY(&context->commands_running);
         usleep(1000)) {
        if (clock_ms() > deadline)
            return false;
        for (struct command *cmd = LIST_FIRST(&context->commands_running), *next; cmd; cmd = next) {
            next = LIST_NEXT(cmd, link);
            cancel_request(cmd->cancel);
            run_step(cmd);
        }
    }
    return true;
}
