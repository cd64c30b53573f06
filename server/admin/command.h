/* command.h: a command that cannot be answered at once. Event loop only, but for command_wake.
 *
 * A task has one step, which looks at how things stand and does what can be done. It is run
 * whenever something may have changed, so a needless run must be harmless. A task outlives its
 * caller, and keeps its instance in memory through a reload, until the step says that it is over.
 */
#pragma once

#include <pthread.h>

#include "admin/context.h"
#include "admin/control_server.h"

struct command;

struct command_kind {
    const char *name;
    size_t size;  /* of a struct that begins with a struct command */
    size_t limit; /* how many may run at once */
    /* Runs on a thread of its own before the first step, and heeds t->stop. May be NULL. */
    void (*work)(struct command *t);
    /* Returns true, having freed its own members, when the task is over. Without a call it must
     * get there soon. */
    bool (*step)(struct command *t);
};

struct command {
    const struct command_kind *kind;
    struct admin_context *context;
    struct control_conn *call; /* NULL once it has gone or has been answered */
    struct instance *instance; /* may be NULL, or retired */
    json_t *request;
    struct state_row facts; /* the instance's, as they were at the start */
    struct cancel *cancel;  /* requested when the caller goes */
    bool confirmed;

    LIST_ENTRY(command) link;
    struct event *wakeup;
    struct consumer_waiter waiter;
    pthread_t thread;
    bool threaded;
    atomic_bool worked;
};

/* Returns a zeroed struct of the kind's size. If there are too many it fails the call, which may be
 * NULL, and returns NULL. */
void *command_new(struct admin_context *context, const struct command_kind *kind,
                  struct control_conn *call, json_t *request, struct instance *instance);
/* If no thread can be had, the call fails and the step is run without the work. */
void command_start(struct command *t);

/* Has the step run soon. Any thread. */
void command_wake(void *command);
/* Has it run after a while. If the work has not ended by then, it is asked to. */
void command_wake_in(struct command *t, int64_t ms);
/* Has it run at the next change in the instance. */
void command_watch_instance(struct command *t);
/* Whether a reload has replaced or removed the instance. */
bool command_outdated(const struct command *t);

/* As control_conn_finish and control_conn_fail, if the caller is still there. */
void command_finish(struct command *t, json_t *result);
void command_fail(struct command *t, int status, const struct error *err);

/* Once the calls are gone: returns whether every task has ended within that time. */
bool command_close_all(struct admin_context *context, int64_t patience_ms);
