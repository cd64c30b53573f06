/* The commands "pause", "resume" and "seek", which change an instance's stored state. Each is
 * answered once its change is in the state file.
 *
 * A seek takes two exchanges: the daemon locates the new position and sends the plan, and moves the
 * cursor when canalctl confirms. */
#include <inttypes.h>
#include <stdlib.h>

#include "admin/cmd.h"
#include "admin/seek_audit.h"
#include "base/log.h"
#include "snapshot/request.h"

struct position_command {
    struct command command;
    json_t *result; /* once the change is made */
    uint64_t write_seq;

    /* For seek. */
    struct seek_plan plan;
    json_t *unknown_tables;
    struct error err;
    bool located, proposed;
    uint64_t seeks_before;

    /* For resume --skip and resume --resend. */
    struct reader_command skip;
    char peer[48];
};

static void await_stored(struct position_command *s, json_t *result)
{
    s->result = result;
    s->write_seq = state_request_write(s->command.context->daemon.state);
}

/* A step that sends s->result once the write that await_stored requested is done. */
static bool answer_when_stored(struct command *cmd)
{
    struct position_command *s = (struct position_command *)cmd;
    if (!command_await_write(cmd, s->write_seq))
        return false;
    command_finish(cmd, s->result);
    return true;
}

static void set_paused(struct admin_context *context, struct control_conn *conn, struct instance *i,
                       bool paused)
{
    static const struct command_kind kind = { "pause and resume", sizeof(struct position_command),
                                              32, NULL, answer_when_stored };
    struct position_command *s = command_new(context, &kind, conn, NULL, i);
    if (!s)
        return;
    const char *name = instance_settings(i)->name;
    struct reader_status status = { .state = READER_STOPPED };
    consumer_status(instance_consumer(i), &status);
    bool failing = status.state == READER_STOPPED || status.state == READER_RETRYING;
    bool changed = paused != s->command.stored.paused || (!paused && failing);
    if (changed) {
        log_info(name, "%s by %s", paused ? "paused" : "resumed", control_conn_peer(conn));
        if (paused)
            instance_pause(i);
        else
            instance_resume(i);
    }
    if (changed && !paused)
        group_retry(registry_group(context->daemon.registry, i));
    if (!paused)
        instance_start(i);
    await_stored(s, control_pack("{so sb sb}", "instance", control_text(name), "paused", paused,
                                 "changed", changed));
    command_start(&s->command);
}

void cmd_pause(struct admin_context *context, struct control_conn *conn, json_t *request,
               struct instance *i)
{
    (void)request;
    set_paused(context, conn, i, true);
}

static json_t *describe_skip(struct position_command *s)
{
    json_t *tables = control_pack("[]");
    struct table_name name;
    for (struct input c = input_over(buf_span(&s->skip.tables)); name_list_next_table(&c, &name);)
        control_append(tables, control_pack("{so so}", "database", control_text(name.schema),
                                            "table", control_text(name.table)));
    return control_pack("{so sb sb s{so so sb} so}", "instance",
                        control_text(instance_settings(s->command.instance)->name), "paused", false,
                        "changed", true, "skipped", "cause", control_text(buf_text(&s->skip.text)),
                        "tables", tables, "unnamed_tables", s->skip.unnamed, "snapshot",
                        control_count(s->skip.snapshot ? (int64_t)s->skip.snapshot : -1));
}

static void finish_skip(struct position_command *s)
{
    struct instance *i = s->command.instance;
    const char *name = instance_settings(i)->name;
    log_warning(name, "%s requested that a change without rows be skipped: %s", s->peer,
                buf_text(&s->skip.text));
    if (s->skip.snapshot)
        log_info(name, "%s requested snapshot %" PRIu64 " of its tables", s->peer,
                 s->skip.snapshot);
    if (s->command.stored.paused && !command_outdated(&s->command))
        instance_resume(i);
    await_stored(s, describe_skip(s));
    buf_free(&s->skip.text);
    buf_free(&s->skip.tables);
}

static bool step_skip(struct command *cmd)
{
    struct position_command *s = (struct position_command *)cmd;
    if (!s->skip.done) {
        command_watch_instance(cmd);
        return false;
    }
    if (!s->skip.good) {
        command_fail(cmd, EXIT_FAILURE, &s->skip.err);
        return true;
    }
    if (!s->result)
        finish_skip(s);
    return answer_when_stored(cmd);
}

static bool reader_awaits_skip(struct instance *i)
{
    struct reader_status status = { .state = READER_STARTING };
    if (instance_reader(i))
        reader_status(instance_reader(i), &status);
    return status.state == READER_STOPPED && status.skippable;
}

/* While the output is stopped, the status shows its error and not the reader's. A skip then would
 * drop a change that the operator has not been shown. */
static bool refuse_skip_behind_output(struct instance *i, struct error *err)
{
    struct reader_status status;
    consumer_status(instance_consumer(i), &status);
    error_set(err,
              "nothing was changed, since the output has stopped (%s) before the change without "
              "rows (rows-missing)",
              status.failure.code ? status.failure.code : "no code");
    return error_hint(err, "First fix the output's error, as canalctl status says. When the status "
                           "shows rows-missing, give this command again.");
}

static bool submit_skip(struct instance *i, struct reader_command *skip)
{
    if (!reader_awaits_skip(i)) {
        error_set(&skip->err, "nothing was changed, since the instance has not stopped at a change "
                              "without rows (rows-missing)");
        return error_hint(&skip->err,
                          "canalctl status shows its state, and canalctl resume without "
                          "an option ends a pause or tries again.");
    }
    if (consumer_stopped(instance_consumer(i)))
        return refuse_skip_behind_output(i, &skip->err);
    if (skip->kind == READER_RESEND &&
        !snapshot_request_can_send_rows(&instance_settings(i)->filter, &skip->err))
        return error_prefix(&skip->err, "nothing was changed");
    if (!reader_submit(instance_reader(i), skip))
        return error_set(&skip->err,
                         "nothing was changed, since the reader is busy with another command");
    return true;
}

void cmd_resume(struct admin_context *context, struct control_conn *conn, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "resume --skip", sizeof(struct position_command), 32,
                                              NULL, step_skip };
    bool resends = control_get_flag(request, "resend");
    if (!resends && !control_get_flag(request, "skip")) {
        set_paused(context, conn, i, false);
        return;
    }
    struct position_command *s = command_new(context, &kind, conn, NULL, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", control_conn_peer(conn));
    s->skip.kind = resends ? READER_RESEND : READER_SKIP;
    if (!submit_skip(i, &s->skip))
        s->skip.done = true;
    command_start(&s->command);
}

static void locate(struct command *cmd)
{
    struct position_command *s = (struct position_command *)cmd;
    struct source_query query = command_source_query(cmd);
    s->located = source_query_locate(&query, cmd->request, &s->plan, &s->err);
    if (!s->located)
        return;
    struct instance_state *instance_state = instance_stored_state(cmd->instance);
    seek_explain_snapshots(instance_state, &s->plan.effect);
    s->unknown_tables = seek_list_unknown_tables(&query, instance_state, cmd->request, &s->plan);
}

static json_t *describe_plan(struct position_command *s, bool done)
{
    struct source_query query = command_source_query(&s->command);
    json_t *plan = seek_plan_describe(&query, &s->plan, done);
    control_set(plan, "unknown_tables", json_incref(s->unknown_tables));
    return plan;
}

/* Acknowledgements may have advanced the cursor since the plan was made, so that the seek skips
 * less than the operator was told. Another seek or a reload could make it skip more: then this
 * function sets s->err and returns false. */
static bool plan_still_valid(struct position_command *s)
{
    if (!command_outdated(&s->command) &&
        consumer_stats(instance_consumer(s->command.instance))->seeks == s->seeks_before)
        return true;
    error_set(&s->err, "the instance was reloaded or moved meanwhile, so nothing was changed");
    return error_hint(&s->err, "Give the command again.");
}

static void apply_seek(struct position_command *s)
{
    struct command *cmd = &s->command;
    state_row_free(&cmd->stored);
    cmd->stored = instance_state_read(instance_stored_state(cmd->instance));
    json_t *result = describe_plan(s, true);
    seek_audit_record(cmd->instance, result, control_conn_peer(cmd->conn));
    consumer_seek(instance_consumer(cmd->instance), buf_text(&s->plan.position));
    await_stored(s, result);
}

/* Sends the plan, or applies it once canalctl has confirmed. Returns true if the seek is
 * abandoned. */
static bool propose_or_apply(struct position_command *s)
{
    struct command *cmd = &s->command;
    if (!cmd->conn || !s->located || !plan_still_valid(s)) {
        command_fail(cmd, EXIT_FAILURE, &s->err);
        return true;
    }
    if (!s->proposed) {
        control_conn_send(cmd->conn, describe_plan(s, false));
        s->proposed = true;
    } else if (cmd->confirmed) {
        apply_seek(s);
    }
    return false;
}

static bool step_seek(struct command *cmd)
{
    struct position_command *s = (struct position_command *)cmd;
    bool over = false;
    if (!s->result)
        over = propose_or_apply(s);
    if (s->result)
        over = answer_when_stored(cmd);
    if (over) {
        seek_plan_free(&s->plan);
        json_decref(s->unknown_tables);
    }
    return over;
}

void cmd_seek(struct admin_context *context, struct control_conn *conn, json_t *request,
              struct instance *i)
{
    static const struct command_kind kind = { "seek", sizeof(struct position_command), 16, locate,
                                              step_seek };
    struct position_command *s = command_new(context, &kind, conn, request, i);
    if (!s)
        return;
    s->seeks_before = consumer_stats(instance_consumer(i))->seeks;
    command_start(&s->command);
}
