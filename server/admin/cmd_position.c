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

struct steer {
    struct task task;
    json_t *result; /* once the change is made */
    uint64_t ticket;

    /* A seek's. */
    struct move move;
    json_t *unknown_tables;
    struct error err;
    bool located, proposed;
    uint64_t seeks_before;

    /* A skip's. */
    struct reader_job job;
    char peer[48];
};

static void await_stored(struct steer *s, json_t *result)
{
    s->result = result;
    s->ticket = state_ticket(s->task.desk->daemon.state);
}

static bool answer_when_stored(struct task *t)
{
    struct steer *s = (struct steer *)t;
    struct state *state = t->desk->daemon.state;
    if (!role_order_stands(t->instance, &s->err)) {
        task_fail(t, EX_TEMPFAIL, &s->err);
        json_decref(s->result);
        return true;
    }
    if (!t->call || state_has_stored(state, s->ticket)) {
        task_finish(t, s->result);
        return true;
    }
    if (!state_failing(state, &s->err)) {
        task_nudge_in(t, STORED_POLL_MS);
        return false;
    }
    error_prefix(&s->err, "the order is in force, but a restart would forget it");
    task_fail(t, EX_IOERR, &s->err);
    json_decref(s->result);
    return true;
}

static void set_paused(struct desk *desk, struct call *call, struct instance *i, bool paused)
{
    static const struct task_kind kind = { "pause and resume", sizeof(struct steer), 32, NULL,
                                           answer_when_stored };
    struct steer *s = task_new(desk, &kind, call, NULL, i);
    if (!s)
        return;
    const char *name = instance_settings(i)->name;
    struct reader_status status = { .state = READER_STOPPED };
    if (instance_reader(i))
        reader_status(instance_reader(i), &status);
    bool stuck = status.state == READER_STOPPED || status.state == READER_RETRYING;
    bool changed = paused != s->task.facts.paused || (!paused && stuck);
    if (changed) {
        log_info(name, "%s by %s", paused ? "paused" : "resumed", call_peer(call));
        instance_pause(i, paused);
    }
    if (!paused)
        instance_start(i);
    await_stored(s, message_pack("{so sb sb}", "instance", message_text(name), "paused", paused,
                                 "changed", changed));
    task_start(&s->task);
}

void command_pause(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    (void)request;
    set_paused(desk, call, i, true);
}

static json_t *describe_skip(struct steer *s)
{
    json_t *tables = message_pack("[]");
    struct table_name name;
    for (struct cursor c = cursor_over(buf_span(&s->job.tables)); packed_name_next(&c, &name);)
        message_append(tables, message_pack("{so so}", "database", message_text(name.schema),
                                            "table", message_text(name.table)));
    return message_pack("{so sb sb s{so so sb} so}", "instance",
                        message_text(instance_settings(s->task.instance)->name), "paused", false,
                        "changed", true, "skipped", "cause", message_text(buf_text(&s->job.text)),
                        "tables", tables, "unnamed_tables", s->job.untold, "snapshot",
                        message_count(s->job.snapshot ? (int64_t)s->job.snapshot : -1));
}

static void conclude_skip(struct steer *s)
{
    struct instance *i = s->task.instance;
    const char *name = instance_settings(i)->name;
    log_warning(name, "%s ordered a change without rows to be skipped: %s", s->peer,
                buf_text(&s->job.text));
    if (s->job.snapshot)
        log_info(name, "%s ordered snapshot %" PRIu64 " of its tables", s->peer, s->job.snapshot);
    if (s->task.facts.paused && !task_outdated(&s->task))
        instance_pause(i, false);
    await_stored(s, describe_skip(s));
    buf_free(&s->job.text);
    buf_free(&s->job.tables);
}

static bool step_skip(struct task *t)
{
    struct steer *s = (struct steer *)t;
    if (!s->job.done) {
        task_watch_instance(t);
        return false;
    }
    if (!s->job.good) {
        task_fail(t, EXIT_FAILURE, &s->job.err);
        return true;
    }
    if (!s->result)
        conclude_skip(s);
    return answer_when_stored(t);
}

static bool submit_skip(struct instance *i, struct reader_job *job)
{
    struct reader_status status = { .state = READER_STARTING };
    if (instance_reader(i))
        reader_status(instance_reader(i), &status);
    if (status.state != READER_STOPPED || !status.skippable) {
        error_set(&job->err, "nothing was changed, since the instance has not stopped at a change "
                             "without rows (rows-missing)");
        return error_hint(&job->err, "canalctl status shows its state, and canalctl resume without "
                                     "an option ends a pause or tries again.");
    }
    if (job->kind == READER_RESEND &&
        !order_can_send_rows(&instance_settings(i)->filter, &job->err))
        return error_prefix(&job->err, "nothing was changed");
    return reader_submit(instance_reader(i), job) ||
           error_set(&job->err, "nothing was changed, since the reader is busy with another order");
}

void command_resume(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind kind = { "resume --skip", sizeof(struct steer), 32, NULL,
                                           step_skip };
    bool resends = message_get_flag(request, "resend");
    if (!resends && !message_get_flag(request, "skip")) {
        set_paused(desk, call, i, false);
        return;
    }
    struct steer *s = task_new(desk, &kind, call, NULL, i);
    if (!s)
        return;
    snprintf(s->peer, sizeof s->peer, "%s", call_peer(call));
    s->job.kind = resends ? READER_RESEND : READER_SKIP;
    if (!submit_skip(i, &s->job))
        s->job.done = true;
    task_start(&s->task);
}

static void locate(struct task *t)
{
    struct steer *s = (struct steer *)t;
    struct probe probe = command_probe(t);
    s->located = probe_locate(&probe, t->request, &s->move, &s->err);
    if (!s->located)
        return;
    struct ledger *ledger = instance_ledger(t->instance);
    seeks_explain_snapshots(ledger, &s->move.effect);
    s->unknown_tables = seeks_list_unknown(&probe, ledger, t->request, &s->move);
}

static json_t *describe_move(struct steer *s, bool done)
{
    struct probe probe = command_probe(&s->task);
    json_t *move = probe_describe_move(&probe, &s->move, done);
    message_set(move, "unknown_tables", json_incref(s->unknown_tables));
    return move;
}

/* Acknowledgements may have moved the cursor on since the operator was asked, which can only make
 * a skip smaller. Another seek or other settings could make it larger. */
static bool still_as_proposed(struct steer *s)
{
    if (!task_outdated(&s->task) && instance_notes(s->task.instance)->seeks == s->seeks_before)
        return true;
    error_set(&s->err, "the instance was reloaded or moved meanwhile, so nothing was changed");
    return error_hint(&s->err, "Give the command again.");
}

static void carry_out(struct steer *s)
{
    struct task *t = &s->task;
    ledger_facts_free(&t->facts);
    t->facts = ledger_read(instance_ledger(t->instance));
    json_t *result = describe_move(s, true);
    seeks_record(t->instance, result, call_peer(t->call));
    instance_seek(t->instance, buf_text(&s->move.position));
    await_stored(s, result);
}

/* Returns true if the seek has been given up. */
static bool negotiate(struct steer *s)
{
    struct task *t = &s->task;
    if (!t->call || !s->located || !still_as_proposed(s)) {
        task_fail(t, EXIT_FAILURE, &s->err);
        return true;
    }
    if (!s->proposed) {
        call_send(t->call, describe_move(s, false));
        s->proposed = true;
    } else if (t->confirmed) {
        carry_out(s);
    }
    return false;
}

static bool step_seek(struct task *t)
{
    struct steer *s = (struct steer *)t;
    bool over = (!s->result && negotiate(s)) || (s->result && answer_when_stored(t));
    if (over) {
        probe_free_move(&s->move);
        json_decref(s->unknown_tables);
    }
    return over;
}

void command_seek(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind kind = { "seek", sizeof(struct steer), 16, locate, step_seek };
    struct steer *s = task_new(desk, &kind, call, request, i);
    if (!s)
        return;
    s->seeks_before = instance_notes(i)->seeks;
    task_start(&s->task);
}
