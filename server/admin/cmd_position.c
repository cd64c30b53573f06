/* The commands that change an instance's ledger. Each is answered once the change is stored. */
#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/role.h"
#include "admin/seek_audit.h"
#include "base/log.h"
#include "snapshot/request.h"

enum {
    STORED_POLL_MS = 5
};

struct position_command {
    struct command command;
    json_t *result; /* once the change is made */
    uint64_t write_seq;

    /* A seek's. */
    struct seek_plan move;
    json_t *unknown_tables;
    struct error err;
    bool located, proposed;
    uint64_t seeks_before;

    /* A skip's. */
    struct reader_command job;
    char peer[48];
};

static void await_stored(struct position_command *s, json_t *result)
{
    s->result = result;
    s->write_seq = state_request_write(s->command.context->daemon.state);
}

static bool answer_when_stored(struct command *t)
{
    struct position_command *s = (struct position_command *)t;
    struct state *state = t->context->daemon.state;
    if (!role_confirm_leader(t->instance, &s->err)) {
        command_fail(t, EX_TEMPFAIL, &s->err);
        json_decref(s->result);
        return true;
    }
    if (!t->call || state_has_stored(state, s->write_seq)) {
        command_finish(t, s->result);
        return true;
    }
    if (!state_failing(state, &s->err)) {
        command_wake_in(t, STORED_POLL_MS);
        return false;
    }
    error_prefix(&s->err, "the order is in force, but a restart would forget it");
    command_fail(t, EX_IOERR, &s->err);
    json_decref(s->result);
    return true;
}

static void set_paused(struct admin_context *context, struct control_conn *call, struct instance *i,
                       bool paused)
{
    static const struct command_kind kind = { "pause and resume", sizeof(struct position_command),
                                              32, NULL, answer_when_stored };
    struct position_command *s = command_new(context, &kind, call, NULL, i);
    if (!s)
        return;
    const char *name = instance_settings(i)->name;
    struct reader_status status = { .state = READER_STOPPED };
    consumer_status(instance_consumer(i), &status);
    bool stuck = status.state == READER_STOPPED || status.state == READER_RETRYING;
    bool changed = paused != s->command.facts.paused || (!paused && stuck);
    if (changed) {
        log_info(name, "%s by %s", paused ? "paused" : "resumed", control_conn_peer(call));
        if (paused)
            instance_pause(i);
        else
            instance_resume(i);
    }
    if (!paused)
        instance_start(i);
    await_stored(s, control_pack("{so sb sb}", "instance", control_text(name), "paused", paused,
                                 "changed", changed));
    command_start(&s->command);
}

void cmd_pause(struct admin_context *context, struct control_conn *call, json_t *request,
               struct instance *i)
{
    (void)request;
    set_paused(context, call, i, true);
}

static json_t *describe_skip(struct position_command *s)
{
    json_t *tables = control_pack("[]");
    struct table_name name;
    for (struct input c = input_over(buf_span(&s->job.tables)); packed_name_next(&c, &name);)
        control_append(tables, control_pack("{so so}", "database", control_text(name.schema),
                                            "table", control_text(name.table)));
    return control_pack("{so sb sb s{so so sb} so}", "instance",
                        control_text(instance_settings(s->command.instance)->name), "paused", false,
                        "changed", true, "skipped", "cause", control_text(buf_text(&s->job.text)),
                        "tables", tables, "unnamed_tables", s->job.unnamed, "snapshot",
                        control_count(s->job.snapshot ? (int64_t)s->job.snapshot : -1));
}

static void conclude_skip(struct position_command *s)
{
    struct instance *i = s->command.instance;
    const char *name = instance_settings(i)->name;
    log_warning(name, "%s ordered a change without rows to be skipped: %s", s->peer,
                buf_text(&s->job.text));
    if (s->job.snapshot)
        log_info(name, "%s ordered snapshot %" PRIu64 " of its tables", s->peer, s->job.snapshot);
    if (s->command.facts.paused && !command_outdated(&s->command))
        instance_resume(i);
    await_stored(s, describe_skip(s));
    buf_free(&s->job.text);
    buf_free(&s->job.tables);
}

static bool step_skip(struct command *t)
{
    struct position_command *s = (struct position_command *)t;
    if (!s->job.done) {
        command_watch_instance(t);
        return false;
    }
    if (!s->job.good) {
        command_fail(t, EXIT_FAILURE, &s->job.err);
        return true;
    }
    if (!s->result)
        conclude_skip(s);
    return answer_when_stored(t);
}

static bool submit_skip(struct instance *i, struct reader_command *job)
{
    struct reader_status status = { .state = READER_STARTING };
    consumer_status(instance_consumer(i), &status);
    if (status.state != READER_STOPPED || !status.skippable) {
        error_set(&job->err, "nothing was changed, since the instance has not stopped at a change "
                             "without rows (rows-missing)");
        return error_hint(&job->err, "canalctl status shows its state, and canalctl resume without "
                                     "an option ends a pause or tries again.");
    }
    if (job->kind == READER_RESEND &&
        !snapshot_request_can_send_rows(&instance_settings(i)->filter, &job->err))
        return error_prefix(&job->err, "nothing was changed");
    return reader_submit(instance_reader(i), job) ||
           error_set(&job->err, "nothing was changed, since the reader is busy with another order");
}

void cmd_resume(struct admin_context *context, struct control_conn *call, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "resume --skip", sizeof(struct position_command), 32,
                                              NULL, step_skip };
    bool resends = control_get_flag(request, "resend");
    if (!resends && !control_get_flag(request, "skip")) {
        set_paused(context, call, i, false);
        return;
    }
    struct position_command *s = command_new(context, &kind, call, NULL, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", control_conn_peer(call));
    s->job.kind = resends ? READER_RESEND : READER_SKIP;
    if (!submit_skip(i, &s->job))
        s->job.done = true;
    command_start(&s->command);
}

static void locate(struct command *t)
{
    struct position_command *s = (struct position_command *)t;
    struct source_query probe = command_source_query(t);
    s->located = source_query_locate(&probe, t->request, &s->move, &s->err);
    if (!s->located)
        return;
    struct instance_state *instance_state = instance_stored_state(t->instance);
    seek_explain_snapshots(instance_state, &s->move.effect);
    s->unknown_tables = seek_list_unknown_tables(&probe, instance_state, t->request, &s->move);
}

static json_t *describe_move(struct position_command *s, bool done)
{
    struct source_query probe = command_source_query(&s->command);
    json_t *move = seek_plan_describe(&probe, &s->move, done);
    control_set(move, "unknown_tables", json_incref(s->unknown_tables));
    return move;
}

/* Acknowledgements may have moved the cursor on since the operator was asked, which can only make
 * a skip smaller. Another seek or other settings could make it larger. */
static bool still_as_proposed(struct position_command *s)
{
    if (!command_outdated(&s->command) &&
        consumer_stats(instance_consumer(s->command.instance))->seeks == s->seeks_before)
        return true;
    error_set(&s->err, "the instance was reloaded or moved meanwhile, so nothing was changed");
    return error_hint(&s->err, "Give the command again.");
}

static void carry_out(struct position_command *s)
{
    struct command *t = &s->command;
    state_row_free(&t->facts);
    t->facts = instance_state_read(instance_stored_state(t->instance));
    json_t *result = describe_move(s, true);
    seek_audit_record(t->instance, result, control_conn_peer(t->call));
    consumer_seek(instance_consumer(t->instance), buf_text(&s->move.position));
    await_stored(s, result);
}

/* Returns true if the seek has been given up. */
static bool negotiate(struct position_command *s)
{
    struct command *t = &s->command;
    if (!t->call || !s->located || !still_as_proposed(s)) {
        command_fail(t, EXIT_FAILURE, &s->err);
        return true;
    }
    if (!s->proposed) {
        control_conn_send(t->call, describe_move(s, false));
        s->proposed = true;
    } else if (t->confirmed) {
        carry_out(s);
    }
    return false;
}

static bool step_seek(struct command *t)
{
    struct position_command *s = (struct position_command *)t;
    bool over = (!s->result && negotiate(s)) || (s->result && answer_when_stored(t));
    if (over) {
        seek_plan_free(&s->move);
        json_decref(s->unknown_tables);
    }
    return over;
}

void cmd_seek(struct admin_context *context, struct control_conn *call, json_t *request,
              struct instance *i)
{
    static const struct command_kind kind = { "seek", sizeof(struct position_command), 16, locate,
                                              step_seek };
    struct position_command *s = command_new(context, &kind, call, request, i);
    if (!s)
        return;
    s->seeks_before = consumer_stats(instance_consumer(i))->seeks;
    command_start(&s->command);
}
