#include "admin/command.h"

#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "protocol/alloc.h"

static void free_task(struct command *t)
{
    consumer_unwait(&t->waiter);
    if (t->instance)
        instance_unref(t->instance);
    LIST_REMOVE(t, link);
    event_free(t->wakeup);
    cancel_free(t->cancel);
    state_row_free(&t->facts);
    json_decref(t->request);
    free(t);
}

static void advance(struct command *t)
{
    if (t->threaded && !t->worked)
        return;
    if (t->threaded)
        pthread_join(t->thread, NULL);
    t->threaded = false;
    if (t->kind->step(t))
        free_task(t);
}

static void on_wakeup(evutil_socket_t fd, short what, void *arg)
{
    struct command *t = arg;
    (void)fd;
    if ((what & EV_TIMEOUT) && t->threaded && !t->worked)
        cancel_request(t->cancel);
    advance(t);
}

void command_wake(void *command)
{
    event_active(((struct command *)command)->wakeup, 0, 0);
}

void command_wake_in(struct command *t, int64_t ms)
{
    event_add(t->wakeup, &(struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

static void on_instance(struct consumer_waiter *w)
{
    command_wake((char *)w - offsetof(struct command, waiter));
}

void command_watch_instance(struct command *t)
{
    consumer_wait(instance_consumer(t->instance), &t->waiter);
}

bool command_outdated(const struct command *t)
{
    return registry_find(t->context->daemon.registry, instance_settings(t->instance)->name) !=
           t->instance;
}

static void on_call(void *arg, enum control_event event)
{
    struct command *t = arg;
    t->confirmed |= event == CONTROL_CONFIRMED;
    if (event == CONTROL_GONE) {
        t->call = NULL;
        cancel_request(t->cancel);
    }
    command_wake(t);
}

static bool has_room(const struct admin_context *context, const struct command_kind *kind,
                     struct control_conn *call)
{
    size_t count = 0;
    for (const struct command *t = LIST_FIRST(&context->commands_running); t;
         t = LIST_NEXT(t, link))
        count += t->kind == kind;
    if (count >= kind->limit && call) {
        struct error err;
        error_set(&err, "canald is busy with %zu %s commands", count, kind->name);
        error_hint(&err, "Try again when one of them has ended.");
        control_conn_fail(call, EX_TEMPFAIL, &err);
    }
    return count < kind->limit;
}

void *command_new(struct admin_context *context, const struct command_kind *kind,
                  struct control_conn *call, json_t *request, struct instance *instance)
{
    if (!has_room(context, kind, call))
        return NULL;
    struct command *t = xcalloc(1, kind->size);
    *t = (struct command){ .kind = kind,
                           .context = context,
                           .call = call,
                           .instance = instance,
                           .request = json_incref(request),
                           .cancel = cancel_new(),
                           .wakeup = xcheck(evtimer_new(context->daemon.loop, on_wakeup, t)),
                           .waiter.wake = on_instance };
    LIST_INSERT_HEAD(&context->commands_running, t, link);
    if (instance) {
        instance_ref(instance);
        if (!instance_is_follower(instance)) /* its ledger is out of date */
            t->facts = instance_state_read(instance_stored_state(instance));
    }
    if (call)
        control_conn_listen(call, on_call, t);
    return t;
}

static void *work(void *arg)
{
    struct command *t = arg;
    t->kind->work(t);
    t->worked = true;
    command_wake(t);
    return NULL;
}

void command_start(struct command *t)
{
    int failure = t->kind->work ? pthread_create(&t->thread, NULL, work, t) : 0;
    t->threaded = t->kind->work && failure == 0;
    if (failure != 0) {
        struct error err;
        error_set(&err, "canald cannot start a thread: %s", strerror(failure));
        error_hint(&err, "Raise its limit on tasks.");
        command_fail(t, EX_TEMPFAIL, &err);
    }
    if (!t->threaded)
        command_wake(t);
}

void command_finish(struct command *t, json_t *result)
{
    if (t->call)
        control_conn_finish(t->call, result);
    else
        json_decref(result);
    t->call = NULL;
}

void command_fail(struct command *t, int status, const struct error *err)
{
    if (t->call)
        control_conn_fail(t->call, status, err);
    t->call = NULL;
}

bool command_close_all(struct admin_context *context, int64_t patience_ms)
{
    context->closing = true;
    for (int64_t deadline = clock_ms() + patience_ms; !LIST_EMPTY(&context->commands_running);
         usleep(1000)) {
        if (clock_ms() > deadline)
            return false;
        for (struct command *t = LIST_FIRST(&context->commands_running), *next; t; t = next) {
            next = LIST_NEXT(t, link);
            cancel_request(t->cancel);
            advance(t);
        }
    }
    return true;
}
