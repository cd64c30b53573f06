/* The result is what `canalctl status --json` prints: members may be added, and none may change. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/cmd.h"
#include "admin/status_output.h"
#include "admin/role.h"
#include "admin/status_snapshots.h"
#include "admin/backlog.h"
#include "admin/health.h"
#include "base/clock.h"
#include "instance/sources.h"
#include "protocol/alloc.h"

enum {
    SURVEYS_MS = 10 * 1000, /* the longest that sources which do answer can hold the status up */
    WATCH_SURVEYS_MS = 2000,
    SURVEYS_POLL_MS = 5,
    WATCH_SURVEY_MS = 5000,
    ARCHIVE_DELAY_MS = 1000, /* a shorter wait for the archiver needs no explanation */
};

struct status {
    struct task task;
    const char *name; /* or NULL for all */
    int64_t began_ms;
    json_t *problems;
};

static json_t *tally(uint64_t number)
{
    return message_count((int64_t)number);
}

static json_t *describe_source(const struct instance_settings *s, const struct vitals *v)
{
    bool standby = v->progress->on_standby;
    const struct endpoint *at = standby ? &s->standby : &s->master;
    char *address = !at->host ? NULL
                              : xasprintf(strchr(at->host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64,
                                          at->host, at->port);
    json_t *source = message_pack("{ss so sb so}", "kind", sources_for(s)->name, "address",
                                  message_text(address), "standby", standby, "contact_age_ms",
                                  message_count(v->contact_age_ms));
    free(address);
    return source;
}

static json_t *describe_positions(struct instance *i, const struct ledger_facts *facts)
{
    struct buf read = { 0 };
    ring_last_mark(instance_ring(i), &read);
    json_t *positions =
        message_pack("{so so}", "read", message_text(read.size ? buf_text(&read) : facts->cursor),
                     "acknowledged", message_text(facts->cursor));
    buf_free(&read);
    return positions;
}

static json_t *describe_log(struct instance *i)
{
    struct survey s = survey_recent(i);
    bool found = s.unacked_bytes >= 0, known = found || survey_misses_cursor(i);
    int64_t age_ms = clock_ms() - instance_notes(i)->survey.asked_ms;
    json_t *o = message_pack("{so}", "has_cursor", known ? json_boolean(found) : json_null());
    message_set(o, "unread_bytes", message_count(s.unread_bytes));
    message_set(o, "unacknowledged_bytes", message_count(s.unacked_bytes));
    message_set(o, "unarchived_bytes", message_count(s.unarchived_bytes));
    message_set(o, "margin_bytes", message_count(s.margin_bytes));
    message_set(o, "margin_files", message_count(s.margin_files));
    message_set(o, "margin_ms", message_count(s.margin_seconds * 1000));
    message_set(o, "room_bytes", message_count(s.room_bytes));
    message_set(o, "retention_unknown", json_boolean(s.retention_unknown));
    message_set(o, "age_ms", message_count(known ? age_ms : -1));
    message_set(o, "failure", message_text(survey_failure(i)));
    return o;
}

static json_t *describe_archive_delay(struct instance *i, const struct vitals *v)
{
    struct error why;
    if (v->archive_lag_ms < ARCHIVE_DELAY_MS)
        return json_null();
    vitals_explain_archive_lag(i, v, &why);
    return message_error(&why);
}

static json_t *describe_ring(struct instance *i, const struct vitals *v)
{
    return message_pack("{so so so so sb so}", "entries", tally(v->ring.held_entries),
                        "max_entries", message_count(instance_settings(i)->ring_entries), "bytes",
                        tally(v->ring.held_bytes), "max_bytes", tally(v->ring_bytes), "full",
                        v->ring.full, "outstanding_batches",
                        tally(batches_outstanding(instance_batches(i))));
}

static json_t *describe_clients(struct instance *i)
{
    json_t *clients = message_pack("[]");
    for (struct visitor *v = LIST_FIRST(&instance_notes(i)->visitors); v; v = LIST_NEXT(v, link))
        message_append(clients,
                       message_pack("{so si so}", "address", message_text(v->peer), "id", v->client,
                                    "request_age_ms", message_count(clock_ms() - v->seen_ms)));
    return clients;
}

static json_t *describe_filter(struct instance *i, const struct ledger_facts *facts)
{
    const struct filter_settings *f = &instance_settings(i)->filter;
    bool black = f->black_regex && f->black_regex[0];
    return message_pack("{so so so sb}", "file", message_text(f->regex), "subscriber",
                        message_text(facts->filter), "black",
                        message_text(black ? f->black_regex : NULL), "ceiling", f->ceiling);
}

static json_t *describe_totals(const struct vitals *v)
{
    return message_pack(
        "{so so so so so so so so}", "received_bytes", tally(v->progress->received_bytes),
        "read_rows", tally(v->ring.put.rows), "read_transactions", tally(v->ring.put.transactions),
        "acknowledged_rows", tally(v->ring.acked.rows), "acknowledged_transactions",
        tally(v->ring.acked.transactions), "errors", tally(v->reader.failures), "skips",
        tally(v->skips), "statements_without_rows", tally(v->progress->statements));
}

static json_t *describe_last_error(const struct reader_status *r)
{
    if (r->failed_at_ms == 0)
        return json_null();
    json_t *error = message_error(&r->failure);
    message_set(error, "time_ms", message_count(r->failed_at_ms));
    return error;
}

static void add_problem(struct status *s, const char *instance, const char *kind,
                        const struct error *err)
{
    json_t *problem = message_error(err);
    message_set(problem, "kind", message_text(kind));
    message_set(problem, "instance", message_text(instance));
    message_append(s->problems, problem);
}

static json_t *describe_instance(struct status *s, struct instance *i)
{
    const struct instance_settings *settings = instance_settings(i);
    int64_t stall_ms = message_get_count(s->task.request, "stall_ms");
    struct vitals v;
    vitals_take(i, stall_ms > 0 ? stall_ms : VITALS_STALL_MS, &v);
    if (v.trouble)
        add_problem(s, settings->name, v.trouble, &v.why);
    struct ledger_facts facts = { 0 };
    if (!instance_standby(i))
        facts = ledger_read(instance_ledger(i));
    json_t *o = message_pack("{so ss sb}", "name", message_text(settings->name), "state",
                             vitals_state_names[v.state], "healthy", !v.trouble);
    message_set(o, "cluster", role_describe(i));
    message_set(o, "source", describe_source(settings, &v));
    message_set(o, "position", describe_positions(i, &facts));
    message_set(o, "lag_ms", message_count(v.lag_ms));
    message_set(o, "read_lag_ms", message_count(v.read_lag_ms));
    message_set(o, "archive_lag_ms", message_count(v.archive_lag_ms));
    message_set(o, "archive_delay", describe_archive_delay(i, &v));
    message_set(o, "bottleneck", message_text(v.bottleneck));
    message_set(o, "log", describe_log(i));
    message_set(o, "ring", describe_ring(i, &v));
    message_set(o, "held",
                message_pack("{so so}", "transactions", tally(v.progress->held), "age_ms",
                             message_count(v.held_age_ms)));
    message_set(o, "clients", describe_clients(i));
    message_set(o, "kafka", publishing_describe(i));
    message_set(o, "filter", describe_filter(i, &facts));
    message_set(o, "snapshots", snapshots_list(i, false));
    message_set(o, "totals", describe_totals(&v));
    message_set(o, "last_error", describe_last_error(&v.reader));
    ledger_facts_free(&facts);
    return o;
}

static bool concerns(const struct status *s, const char *instance)
{
    return !s->name || !instance || strcmp(s->name, instance) == 0;
}

static void add_broken_edit(void *status, const char *instance, const struct error *err)
{
    if (concerns(status, instance))
        add_problem(status, instance, "configuration", err);
}

static json_t *describe_daemon(struct status *s)
{
    const struct desk *desk = s->task.desk;
    struct error err;
    json_t *instances = message_pack("[]");
    s->problems = message_pack("[]");
    if (state_failing(desk->daemon.state, &err))
        add_problem(s, NULL, "state-file", &err);
    reload_problems(desk->daemon.reload, add_broken_edit, s);
    for (size_t n = 0; n < fleet_count(desk->daemon.fleet); n++) {
        struct instance *i = fleet_at(desk->daemon.fleet, n);
        if (concerns(s, instance_settings(i)->name))
            message_append(instances, describe_instance(s, i));
    }
    return message_pack("{sb ss si so so so so}", "healthy", json_array_size(s->problems) == 0,
                        "version", PACKAGE_VERSION, "pid", (int)getpid(), "started_ms",
                        message_count(desk->started_ms), "time_ms", message_count(clock_wall_ms()),
                        "problems", s->problems, "instances", instances);
}

static bool awaits_surveys(const struct status *s)
{
    struct desk *desk = s->task.desk;
    bool watching = message_get_flag(s->task.request, "watch"), awaits = false;
    for (size_t n = 0; n < fleet_count(desk->daemon.fleet); n++) {
        struct instance *i = fleet_at(desk->daemon.fleet, n);
        if (concerns(s, instance_settings(i)->name))
            awaits |= survey_refresh(desk, i, s->began_ms - (watching ? WATCH_SURVEY_MS : 0));
    }
    return awaits && clock_ms() - s->began_ms < (watching ? WATCH_SURVEYS_MS : SURVEYS_MS);
}

static bool step(struct task *t)
{
    struct status *s = (struct status *)t;
    if (t->call && awaits_surveys(s)) {
        task_nudge_in(t, SURVEYS_POLL_MS);
        return false;
    }
    if (t->call)
        task_finish(t, describe_daemon(s));
    return true;
}

void command_status(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind kind = { "status", sizeof(struct status), SIZE_MAX, NULL, step };
    struct status *s = task_new(desk, &kind, call, request, NULL);
    (void)i;
    s->name = message_get_text(request, "instance");
    s->began_ms = clock_ms();
    task_start(&s->task);
}
