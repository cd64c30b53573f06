/* The command "tail". A tail has a reader and a small ring of its own. It replays the change log
 * where that has its tables and is up to date, and otherwise reads the source. Nothing is kept for
 * it, so a slow canalctl holds up only its own reader; one that reads nothing for a minute is
 * disconnected (control_server.c). Entries go to canalctl as they are, so the event loop renders
 * none. */
#include <stdlib.h>
#include <sysexits.h>

#include <event2/buffer.h>

#include "admin/cmd.h"
#include "admin/health.h"
#include "base/log.h"
#include "instance/filter_check.h"
#include "protocol/alloc.h"

enum {
    MAX_TAILS = 8,
    MAX_LAG_MS = 2000, /* of a reader whose changes still count as new */
    RING_ENTRIES = 1024,
    RING_BYTES = 512 * 1024,
};

struct tail_command {
    struct command command;
    struct filter_check *filter_check; /* of --filter, until the reader starts */
    struct ring *ring;
    struct reader *reader;
    bool quitting;
    enum reader_state reported; /* the state that canalctl was last sent */
};

static void ignore_cursor(void *arg, struct span position, struct span changes)
{
    (void)arg;
    (void)position;
    (void)changes;
}

static void unpin(const void *bytes, size_t size, void *pin)
{
    (void)bytes;
    (void)size;
    block_unpin(pin);
}

/* Sends the entries by reference: a huge row might leave no memory for a copy. */
static void send_entries(struct tail_command *tail, struct ring_bounds bounds)
{
    struct evbuffer *out = control_conn_output(tail->command.conn);
    struct buf head = { 0 };
    for (uint64_t seq = bounds.acked; seq < bounds.written; head.size = 0) {
        struct block *pin;
        struct span bytes = ring_borrow(tail->ring, &seq, bounds.written, &pin);
        control_add_head(&head, CONTROL_ENTRIES, bytes.size);
        if (evbuffer_add(out, head.data, head.size) != 0 ||
            evbuffer_add_reference(out, bytes.data, bytes.size, unpin, pin) != 0)
            xcheck(NULL);
    }
    buf_free(&head);
    ring_ack(tail->ring, bounds.written);
}

/* Returns whether everything that was read has been sent. */
static bool send_available(struct tail_command *tail)
{
    if (evbuffer_get_length(control_conn_output(tail->command.conn)) > 0)
        return false;
    struct ring_bounds bounds = ring_bounds(tail->ring);
    if (!ring_await(tail->ring, bounds.acked + 1, UINT64_MAX))
        return true;
    send_entries(tail, ring_bounds(tail->ring));
    return false;
}

/* A reader that is ready has fixed its start position, so every later change will be shown, and the
 * tail is reported as following. */
static void report_state(struct tail_command *tail, const struct reader_status *status, bool ready)
{
    enum reader_state state = status->state;
    if (state == READER_STARTING && ready)
        state = READER_STREAMING;
    if (state != tail->reported && state == READER_STREAMING)
        control_conn_send(tail->command.conn, control_pack("{sb}", "following", true));
    if (state != tail->reported && state == READER_RETRYING)
        control_conn_send(tail->command.conn,
                          control_pack("{so}", "retrying", control_error(&status->failure)));
    tail->reported = state;
}

static void serve(struct tail_command *tail)
{
    struct command *cmd = &tail->command;
    struct reader_status status;
    bool ready = reader_ready(tail->reader); /* first, since a failure sets it too */
    reader_status(tail->reader, &status);
    if (command_outdated(cmd)) {
        error_set(&status.failure, "the instance's settings have been changed or removed");
        error_hint(&status.failure, "Give the command again.");
        command_fail(cmd, EX_TEMPFAIL, &status.failure);
        return;
    }
    command_watch_instance(cmd);
    report_state(tail, &status, ready);
    if (send_available(tail) && status.state == READER_STOPPED)
        command_fail(cmd, EXIT_FAILURE, &status.failure);
    if (status.state == READER_RETRYING) /* a reader does not signal that it has recovered */
        command_wake_in(cmd, 1000);
}

/* With the change log turned off, any consumer can hold up the instance's reader. */
static bool can_replay(struct instance *i)
{
    struct health h;
    health_get(i, HEALTH_STALL_MS, &h);
    return instance_settings(i)->changelog_bytes > 0 && h.state == HEALTH_STREAMING &&
           h.read_lag_ms < MAX_LAG_MS;
}

static void start_reader(struct tail_command *tail)
{
    struct command *cmd = &tail->command;
    const struct instance_settings *settings = instance_settings(cmd->instance);
    const char *regex = control_get_text(cmd->request, "filter");
    log_info(settings->name, "starting a tail for %s", control_conn_peer(cmd->conn));
    tail->ring = ring_new(
        &(struct ring_setup){ RING_ENTRIES, RING_BYTES, ignore_cursor, command_wake, tail });
    struct reader_setup setup = { .settings = settings,
                                  .ring = tail->ring,
                                  .spool_dir = cmd->context->daemon.state_dir,
                                  .shared = can_replay(cmd->instance)
                                                ? instance_shared_reader(cmd->instance)
                                                : NULL,
                                  .observer_filter = regex ? regex : cmd->stored.filter,
                                  .observed = instance_stored_state(cmd->instance),
                                  .changed = command_wake,
                                  .arg = tail };
    tail->reader = reader_start(&setup, false);
}

/* The step while there is no reader. Returns true if the command is over. */
static bool start_if_checked(struct tail_command *tail)
{
    struct command *cmd = &tail->command;
    struct error err;
    enum filter_check_result result = filter_check_poll(tail->filter_check, &err);
    if (cmd->conn && result == FILTER_CHECK_RUNNING) {
        command_wake_in(cmd, FILTER_CHECK_POLL_MS);
        return false;
    }
    filter_check_free(tail->filter_check);
    if (result == FILTER_CHECK_REFUSED)
        command_fail(cmd, EX_USAGE, &err);
    if (!cmd->conn)
        return true;
    start_reader(tail);
    command_wake(cmd);
    return false;
}

static bool step(struct command *cmd)
{
    struct tail_command *tail = (struct tail_command *)cmd;
    if (!tail->reader)
        return start_if_checked(tail);
    if (cmd->conn)
        serve(tail);
    if (!cmd->conn && !tail->quitting)
        reader_quit(tail->reader);
    tail->quitting = !cmd->conn;
    if (cmd->conn || !reader_ended(tail->reader))
        return false;
    log_info(instance_settings(cmd->instance)->name, "a tail has ended");
    reader_free(tail->reader);
    ring_free(tail->ring);
    return true;
}

void cmd_tail(struct admin_context *context, struct control_conn *conn, json_t *request,
              struct instance *i)
{
    static const struct command_kind kind = { "tail", sizeof(struct tail_command), MAX_TAILS, NULL,
                                              step };
    struct tail_command *tail = command_new(context, &kind, conn, request, i);
    if (!tail)
        return;
    const char *regex = control_get_text(request, "filter");
    tail->filter_check = filter_check_new(&instance_settings(i)->filter, regex ? regex : "");
    command_start(&tail->command);
}
