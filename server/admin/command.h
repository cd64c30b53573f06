/* command.h: a command that cannot be answered at once. Event loop only, except command_wake.
 *
 * A command may first do blocking work on a thread. Then its step function, on the event loop,
 * checks the current state and does what can be done. The step runs whenever something may have
 * changed, so a needless run must be harmless. Until the step returns true the command lives on,
 * even if canalctl disconnects, and keeps its instance in memory through a reload. */
#pragma once

#include <pthread.h>

#include "admin/context.h"
#include "admin/control_server.h"

enum {
    COMMAND_POLL_MS = 5 /* for a step that waits for something that does not wake it */
};

struct command;

struct command_kind {
    const char *name;
    size_t size;  /* of a struct that begins with a struct command */
    size_t limit; /* how many may run at once */
    /* Runs on a thread of its own before the first step, and returns promptly on cmd->cancel. May
     * be NULL. */
    void (*work)(struct command *cmd);
    /* Returns true, having freed the members of its own struct, when the command is over. Once
     * cmd->conn is NULL it must get there soon. */
    bool (*step)(struct command *cmd);
};

struct command {
    const struct command_kind *kind;
    struct admin_context *context;
    struct control_conn *conn; /* NULL once canalctl has disconnected or been answered */
    struct instance *instance; /* may be NULL, or retired by a reload */
    json_t *request;
    struct state_row stored; /* the instance's stored state when the command began */
    struct cancel *cancel;   /* requested when canalctl disconnects */
    bool confirmed;          /* canalctl has confirmed what it was sent */

    /* The rest is private to command.c. */
    LIST_ENTRY(command) link;
    struct event *wakeup;
    struct consumer_waiter waiter;
    pthread_t thread;
    bool has_thread;
    atomic_bool work_done;
};

/* Returns a struct of kind->size that is zeroed after its struct command. If kind->limit is
 * reached, it fails conn and returns NULL. conn, request and instance may be NULL. */
void *command_new(struct admin_context *context, const struct command_kind *kind,
                  struct control_conn *conn, json_t *request, struct instance *instance);
/* Starts the work, or else the step. If no thread can be started, conn is failed and the step runs
 * without the work. */
void command_start(struct command *cmd);

/* Schedules a run of the step. Any thread. */
void command_wake(void *command);
/* Schedules a run of the step in ms. If the work has not ended by then, it is cancelled. */
void command_wake_in(struct command *cmd, int64_t ms);
/* Schedules a run of the step for the next change in cmd->instance. */
void command_watch_instance(struct command *cmd);
/* Whether a reload has replaced or removed cmd->instance. */
bool command_outdated(const struct command *cmd);
/* Fails unless this server still leads cmd->instance. If it does not, a change that cmd has made
 * may not have been stored. */
MUST_CHECK bool command_still_leader(const struct command *cmd, struct error *err);
/* Returns false, having scheduled the step, while canalctl must wait for write_seq to be stored.
 * Fails cmd if the state file cannot be written, or as command_still_leader does. */
MUST_CHECK bool command_await_write(struct command *cmd, uint64_t write_seq);

/* As control_conn_finish and control_conn_fail, if canalctl is still connected. */
void command_finish(struct command *cmd, json_t *result);
void command_fail(struct command *cmd, int status, const struct error *err);

/* Cancels every command. Call it after control_server_free. Returns whether all have ended within
 * timeout_ms. */
bool command_close_all(struct admin_context *context, int64_t timeout_ms);
