/* command.h: a command that cannot be answered at once. Event loop only, but for task_nudge.
 *
 * A task has one step, which looks at how things stand and does what can be done. It is run
 * whenever something may have changed, so a needless run must be harmless. A task outlives its
 * caller, and keeps its instance in memory through a reload, until the step says that it is over.
 */
#pragma once

#include <pthread.h>

#include "admin/admin.h"
#include "admin/control_server.h"

/* What all commands share. */
struct desk {
    struct admin_setup daemon;
    int64_t started_ms; /* by the wall clock */
    LIST_HEAD(, task) tasks;
    size_t surveys;            /* that run */
    int64_t survey_started_ms; /* the last of them, by clock_ms */
    bool closing;
};

struct task;

struct task_kind {
    const char *name;
    size_t size;  /* of a struct that begins with a struct task */
    size_t limit; /* how many may run at once */
    /* Runs on a thread of its own before the first step, and heeds t->stop. May be NULL. */
    void (*work)(struct task *t);
    /* Returns true, having freed its own members, when the task is over. Without a call it must
     * get there soon. */
    bool (*step)(struct task *t);
};

struct task {
    const struct task_kind *kind;
    struct desk *desk;
    struct call *call;         /* NULL once it has gone or has been answered */
    struct instance *instance; /* may be NULL, or retired */
    json_t *request;
    struct ledger_facts facts; /* the instance's, as they were at the start */
    struct stop *stop;         /* requested when the caller goes */
    bool confirmed;

    LIST_ENTRY(task) link;
    struct event *wakeup;
    struct waiter waiter;
    pthread_t thread;
    bool threaded;
    atomic_bool worked;
};

/* Returns a zeroed struct of the kind's size. If there are too many it fails the call, which may be
 * NULL, and returns NULL. */
void *task_new(struct desk *desk, const struct task_kind *kind, struct call *call, json_t *request,
               struct instance *instance);
/* If no thread can be had, the call fails and the step is run without the work. */
void task_start(struct task *t);

/* Has the step run soon. Any thread. */
void task_nudge(void *task);
/* Has it run after a while. If the work has not ended by then, it is asked to. */
void task_nudge_in(struct task *t, int64_t ms);
/* Has it run at the next change in the instance. */
void task_watch_instance(struct task *t);
/* Whether a reload has replaced or removed the instance. */
bool task_outdated(const struct task *t);

/* As call_finish and call_fail, if the caller is still there. */
void task_finish(struct task *t, json_t *result);
void task_fail(struct task *t, int status, const struct error *err);

/* Once the calls are gone: returns whether every task has ended within that time. */
bool tasks_close(struct desk *desk, int64_t patience_ms);
