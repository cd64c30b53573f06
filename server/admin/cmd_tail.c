/* A tail has a reader and a small ring of its own, and shares nothing with the consumers. Entries
 * go to canalctl as they are, so the event loop renders none. A slow caller holds up only its own
 * reader, and one that takes nothing for a minute is dropped (call.c). */
#include <stdlib.h>
#include <sysexits.h>

#include <event2/buffer.h>

#include "admin/cmd.h"
#include "base/log.h"
#include "protocol/alloc.h"

enum {
    MAX_TAILS = 8,
    RING_ENTRIES = 1024,
    RING_BYTES = 512 * 1024,
};

struct tail_command {
    struct command command;
    struct ring *ring;
    struct reader *reader;
    bool quitting;
    enum reader_state told; /* what the caller last heard */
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
    ring_unpin(pin);
}

/* Without a copy, for which a huge row might leave no memory. */
static void send_entries(struct tail_command *tail, struct ring_bounds level)
{
    struct evbuffer *out = control_conn_output(tail->command.call);
    struct buf head = { 0 };
    for (uint64_t seq = level.acked; seq < level.written; head.size = 0) {
        struct ring_pin *pin;
        struct span bytes = ring_borrow(tail->ring, &seq, level.written, &pin);
        control_add_head(&head, CONTROL_ENTRIES, bytes.size);
        if (evbuffer_add(out, head.data, head.size) != 0 ||
            evbuffer_add_reference(out, bytes.data, bytes.size, unpin, pin) != 0)
            xcheck(NULL);
    }
    buf_free(&head);
    ring_ack(tail->ring, level.written);
}

/* Returns whether everything that was read has been sent. */
static bool pump(struct tail_command *tail)
{
    if (evbuffer_get_length(control_conn_output(tail->command.call)) > 0)
        return false;
    struct ring_bounds level = ring_bounds(tail->ring);
    if (!ring_await(tail->ring, level.acked + 1, UINT64_MAX))
        return true;
    send_entries(tail, ring_bounds(tail->ring));
    return false;
}

/* Once the position is fixed, every later change will be shown. */
static void tell_state(struct tail_command *tail, const struct reader_status *status, bool settled)
{
    enum reader_state state = status->state;
    if (state == READER_STARTING && settled)
        state = READER_STREAMING;
    if (state != tail->told && state == READER_STREAMING)
        control_conn_send(tail->command.call, control_pack("{sb}", "following", true));
    if (state != tail->told && state == READER_RETRYING)
        control_conn_send(tail->command.call,
                          control_pack("{so}", "retrying", control_error(&status->failure)));
    tail->told = state;
}

static void serve(struct tail_command *tail)
{
    struct command *t = &tail->command;
    struct reader_status status;
    bool settled = reader_ready(tail->reader); /* first, since a failure settles it too */
    reader_status(tail->reader, &status);
    if (command_outdated(t)) {
        error_set(&status.failure, "the instance's settings have been changed or removed");
        error_hint(&status.failure, "Give the command again.");
        command_fail(t, EX_TEMPFAIL, &status.failure);
        return;
    }
    command_watch_instance(t);
    tell_state(tail, &status, settled);
    if (pump(tail) && status.state == READER_STOPPED)
        command_fail(t, EXIT_FAILURE, &status.failure);
    if (status.state == READER_RETRYING) /* a reader does not say when it is back */
        command_wake_in(t, 1000);
}

static bool step(struct command *t)
{
    struct tail_command *tail = (struct tail_command *)t;
    if (t->call)
        serve(tail);
    if (!t->call && !tail->quitting)
        reader_quit(tail->reader);
    tail->quitting = !t->call;
    if (t->call || !reader_ended(tail->reader))
        return false;
    log_info(instance_settings(t->instance)->name, "a tail has ended");
    reader_free(tail->reader);
    ring_free(tail->ring);
    return true;
}

void cmd_tail(struct admin_context *context, struct control_conn *call, json_t *request,
              struct instance *i)
{
    static const struct command_kind kind = { "tail", sizeof(struct tail_command), MAX_TAILS, NULL,
                                              step };
    const struct instance_settings *settings = instance_settings(i);
    const char *wish = control_get_text(request, "filter");
    struct error err;
    struct filter *trial = filter_new(&settings->filter, wish, &err);
    if (!trial) {
        control_conn_fail(call, EX_USAGE, &err);
        return;
    }
    filter_free(trial);
    struct tail_command *tail = command_new(context, &kind, call, request, i);
    if (!tail)
        return;
    log_info(settings->name, "starting a tail for %s", control_conn_peer(call));
    tail->ring = ring_new(
        &(struct ring_setup){ RING_ENTRIES, RING_BYTES, ignore_cursor, command_wake, tail });
    struct reader_setup setup = { .settings = settings,
                                  .ring = tail->ring,
                                  .spool_dir = context->daemon.state_dir,
                                  .observer_filter = wish ? wish : tail->command.facts.filter,
                                  .observed =
                                      state_get_instance(context->daemon.state, settings->name),
                                  .changed = command_wake,
                                  .arg = tail };
    tail->reader = reader_start(&setup, false);
    command_start(&tail->command);
}
