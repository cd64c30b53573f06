#include "admin/command.h"

#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include <event2/event.h>

#include "base/clock.h"
#include "protocol/alloc.h"

static void free_task(struct task *t)
{
    instance_unwait(&t->waiter);
    if (t->instance)
        instance_release(t->instance);
    LIST_REMOVE(t, link);
    event_free(t->wakeup);
    stop_free(t->stop);
    ledger_facts_free(&t->facts);
    json_decref(t->request);
    free(t);
}

static void advance(struct task *t)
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
    struct task *t = arg;
    (void)fd;
    if ((what & EV_TIMEOUT) && t->threaded && !t->worked)
        stop_request(t->stop);
    advance(t);
}

void task_nudge(void *task)
{
    event_active(((struct task *)task)->wakeup, 0, 0);
}

void task_nudge_in(struct task *t, int64_t ms)
{
    event_add(t->wakeup, &(struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

static void on_instance(struct waiter *w)
{
    task_nudge((char *)w - offsetof(struct task, waiter));
}

void task_watch_instance(struct task *t)
{
    instance_wait(t->instance, &t->waiter);
}

bool task_outdated(const struct task *t)
{
    return fleet_find(t->desk->daemon.fleet, instance_settings(t->instance)->name) != t->instance;
}

static void on_call(void *arg, enum call_event event)
{
    struct task *t = arg;
    t->confirmed |= event == CALL_CONFIRMED;
    if (event == CALL_GONE) {
        t->call = NULL;
        stop_request(t->stop);
    }
    task_nudge(t);
}

static bool has_room(const struct desk *desk, const struct task_kind *kind, struct call *call)
{
    size_t count = 0;
    for (const struct task *t = LIST_FIRST(&desk->tasks); t; t = LIST_NEXT(t, link))
        count += t->kind == kind;
    if (count >= kind->limit && call) {
        struct error err;
        error_set(&err, "canald is busy with %zu %s commands", count, kind->name);
        error_hint(&err, "Try again when one of them has ended.");
        call_fail(call, EX_TEMPFAIL, &err);
    }
    return count < kind->limit;
}

void *task_new(struct desk *desk, const struct task_kind *kind, struct call *call, json_t *request,
               struct instance *instance)
{
    if (!has_room(desk, kind, call))
        return NULL;
    struct task *t = xcalloc(1, kind->size);
    *t = (struct task){ .kind = kind,
                        .desk = desk,
                        .call = call,
                        .instance = instance,
                        .request = json_incref(request),
                        .stop = stop_new(),
                        .wakeup = xcheck(evtimer_new(desk->daemon.loop, on_wakeup, t)),
                        .waiter.wake = on_instance };
    LIST_INSERT_HEAD(&desk->tasks, t, link);
    if (instance) {
        instance_hold(instance);
        if (!instance_standby(instance)) /* its ledger is out of date */
            t->facts = ledger_read(instance_ledger(instance));
    }
    if (call)
        call_listen(call, on_call, t);
    return t;
}

static void *work(void *arg)
{
    struct task *t = arg;
    t->kind->work(t);
    t->worked = true;
    task_nudge(t);
    return NULL;
}

void task_start(struct task *t)
{
    int failure = t->kind->work ? pthread_create(&t->thread, NULL, work, t) : 0;
    t->threaded = t->kind->work && failure == 0;
    if (failure != 0) {
        struct error err;
        error_set(&err, "canald cannot start a thread: %s", strerror(failure));
        error_hint(&err, "Raise its limit on tasks.");
        task_fail(t, EX_TEMPFAIL, &err);
    }
    if (!t->threaded)
        task_nudge(t);
}

void task_finish(struct task *t, json_t *result)
{
    if (t->call)
        call_finish(t->call, result);
    else
        json_decref(result);
    t->call = NULL;
}

void task_fail(struct task *t, int status, const struct error *err)
{
    if (t->call)
        call_fail(t->call, status, err);
    t->call = NULL;
}

bool tasks_close(struct desk *desk, int64_t patience_ms)
{
    desk->closing = true;
    for (int64_t deadline = clock_ms() + patience_ms; !LIST_EMPTY(&desk->tasks); usleep(1000)) {
        if (clock_ms() > deadline)
            return false;
        for (struct task *t = LIST_FIRST(&desk->tasks), *next; t; t = next) {
            next = LIST_NEXT(t, link);
            stop_request(t->stop);
            advance(t);
        }
    }
    return true;
}
