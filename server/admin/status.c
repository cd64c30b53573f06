/* The result is what `canalctl status --json` prints: members may be added, and none may change. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/backlog.h"
#include "admin/cmd.h"
#include "admin/health.h"
#include "admin/role.h"
#include "admin/status_output.h"
#include "admin/status_snapshots.h"
#include "base/clock.h"
#include "protocol/alloc.h"

enum {
    SURVEYS_MS = 10 * 1000, /* the longest that sources which do answer can hold the status up */
    WATCH_SURVEYS_MS = 2000,
    SURVEYS_POLL_MS = 5,
    WATCH_SURVEY_MS = 5000,
    ARCHIVE_DELAY_MS = 1000, /* a shorter wait for the archiver needs no explanation */
};

struct status_command {
    struct command command;
    const char *name; /* or NULL for all */
    int64_t began_ms;
    json_t *problems;
};

static json_t *tally(uint64_t number)
{
    return control_count((int64_t)number);
}

static json_t *describe_source(const struct instance_settings *s, const struct health *v)
{
    bool standby = v->progress->on_standby;
    const struct endpoint *at = standby ? &s->standby : &s->master;
    char *address = !at->host ? NULL
                              : xasprintf(strchr(at->host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64,
                                          at->host, at->port);
    json_t *source =
        control_pack("{ss so sb so}", "kind", s->source->name, "address", control_text(address),
                     "standby", standby, "contact_age_ms", control_count(v->contact_age_ms));
    free(address);
    return source;
}

static json_t *describe_positions(struct instance *i, const struct state_row *facts)
{
    struct buf read = { 0 };
    ring_last_checkpoint(instance_ring(i), &read);
    json_t *positions =
        control_pack("{so so}", "read", control_text(read.size ? buf_text(&read) : facts->cursor),
                     "acknowledged", control_text(facts->cursor));
    buf_free(&read);
    return positions;
}

static json_t *describe_log(struct instance *i)
{
    struct backlog s = backlog_recent(i);
    bool found = s.unacked_bytes >= 0, known = found || backlog_misses_cursor(i);
    int64_t age_ms = clock_ms() - instance_stats(i)->backlog.asked_ms;
    json_t *o = control_pack("{so}", "has_cursor", known ? json_boolean(found) : json_null());
    control_set(o, "unread_bytes", control_count(s.unread_bytes));
    control_set(o, "unacknowledged_bytes", control_count(s.unacked_bytes));
    control_set(o, "unarchived_bytes", control_count(s.unarchived_bytes));
    control_set(o, "margin_bytes", control_count(s.margin_bytes));
    control_set(o, "margin_files", control_count(s.margin_files));
    control_set(o, "margin_ms", control_count(s.margin_seconds * 1000));
    control_set(o, "room_bytes", control_count(s.room_bytes));
    control_set(o, "retention_unknown", json_boolean(s.retention_unknown));
    control_set(o, "age_ms", control_count(known ? age_ms : -1));
    control_set(o, "failure", control_text(backlog_failure(i)));
    return o;
}

static json_t *describe_archive_delay(struct instance *i, const struct health *v)
{
    struct error why;
    if (v->archive_lag_ms < ARCHIVE_DELAY_MS)
        return json_null();
    health_explain_archive_lag(i, v, &why);
    return control_error(&why);
}

static json_t *describe_ring(struct instance *i, const struct health *v)
{
    return control_pack("{so so so so sb so}", "entries", tally(v->ring.held_entries),
                        "max_entries", control_count(instance_settings(i)->ring_entries), "bytes",
                        tally(v->ring.held_bytes), "max_bytes", tally(v->ring_bytes), "full",
                        v->ring.full, "outstanding_batches",
                        tally(batches_outstanding(consumer_batches(instance_consumer(i)))));
}

static json_t *describe_clients(struct instance *i)
{
    json_t *clients = control_pack("[]");
    for (struct client_info *v = LIST_FIRST(&consumer_stats(instance_consumer(i))->clients); v;
         v = LIST_NEXT(v, link))
        control_append(clients,
                       control_pack("{so si so}", "address", control_text(v->peer), "id", v->client,
                                    "request_age_ms", control_count(clock_ms() - v->seen_ms)));
    return clients;
}

static json_t *describe_filter(struct instance *i, const struct state_row *facts)
{
    const struct filter_settings *f = &instance_settings(i)->filter;
    bool black = f->black_regex && f->black_regex[0];
    return control_pack("{so so so sb}", "file", control_text(f->regex), "subscriber",
                        control_text(facts->filter), "black",
                        control_text(black ? f->black_regex : NULL), "ceiling", f->ceiling);
}

static json_t *describe_totals(const struct health *v)
{
    return control_pack(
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
    json_t *error = control_error(&r->failure);
    control_set(error, "time_ms", control_count(r->failed_at_ms));
    return error;
}

static void add_problem(struct status_command *s, const char *instance, const char *kind,
                        const struct error *err)
{
    json_t *problem = control_error(err);
    control_set(problem, "kind", control_text(kind));
    control_set(problem, "instance", control_text(instance));
    control_append(s->problems, problem);
}

static json_t *describe_instance(struct status_command *s, struct instance *i)
{
    const struct instance_settings *settings = instance_settings(i);
    int64_t stall_ms = control_get_count(s->command.request, "stall_ms");
    struct health v;
    health_get(i, stall_ms > 0 ? stall_ms : HEALTH_STALL_MS, &v);
    if (v.error)
        add_problem(s, settings->name, v.error, &v.why);
    struct state_row facts = { 0 };
    if (!instance_is_follower(i))
        facts = instance_state_read(instance_stored_state(i));
    json_t *o = control_pack("{so ss sb}", "name", control_text(settings->name), "state",
                             health_state_names[v.state], "healthy", !v.error);
    control_set(o, "cluster", role_describe(i));
    control_set(o, "source", describe_source(settings, &v));
    control_set(o, "position", describe_positions(i, &facts));
    control_set(o, "lag_ms", control_count(v.lag_ms));
    control_set(o, "read_lag_ms", control_count(v.read_lag_ms));
    control_set(o, "archive_lag_ms", control_count(v.archive_lag_ms));
    control_set(o, "archive_delay", describe_archive_delay(i, &v));
    control_set(o, "bottleneck", control_text(v.bottleneck));
    control_set(o, "log", describe_log(i));
    control_set(o, "ring", describe_ring(i, &v));
    control_set(o, "held",
                control_pack("{so so}", "transactions", tally(v.progress->held), "age_ms",
                             control_count(v.held_age_ms)));
    control_set(o, "clients", describe_clients(i));
    status_output_add_members(o, i);
    control_set(o, "filter", describe_filter(i, &facts));
    control_set(o, "snapshots", status_snapshots_list(i, false));
    control_set(o, "totals", describe_totals(&v));
    control_set(o, "last_error", describe_last_error(&v.reader));
    state_row_free(&facts);
    return o;
}

static bool concerns(const struct status_command *s, const char *instance)
{
    return !s->name || !instance || strcmp(s->name, instance) == 0;
}

static void add_broken_edit(void *status, const char *instance, const struct error *err)
{
    if (concerns(status, instance))
        add_problem(status, instance, "configuration", err);
}

static json_t *describe_daemon(struct status_command *s)
{
    const struct admin_context *context = s->command.context;
    struct error err;
    json_t *instances = control_pack("[]");
    s->problems = control_pack("[]");
    if (state_failing(context->daemon.state, &err))
        add_problem(s, NULL, "state-file", &err);
    reload_problems(context->daemon.reload, add_broken_edit, s);
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        if (concerns(s, instance_settings(i)->name))
            control_append(instances, describe_instance(s, i));
    }
    return control_pack(
        "{sb ss si so so so so}", "healthy", json_array_size(s->problems) == 0, "version",
        PACKAGE_VERSION, "pid", (int)getpid(), "started_ms", control_count(context->started_ms),
        "time_ms", control_count(clock_wall_ms()), "problems", s->problems, "instances", instances);
}

static bool awaits_surveys(const struct status_command *s)
{
    struct admin_context *context = s->command.context;
    bool watching = control_get_flag(s->command.request, "watch"), awaits = false;
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        if (concerns(s, instance_settings(i)->name))
            awaits |= backlog_refresh(context, i, s->began_ms - (watching ? WATCH_SURVEY_MS : 0));
    }
    return awaits && clock_ms() - s->began_ms < (watching ? WATCH_SURVEYS_MS : SURVEYS_MS);
}

static bool step(struct command *t)
{
    struct status_command *s = (struct status_command *)t;
    if (t->call && awaits_surveys(s)) {
        command_wake_in(t, SURVEYS_POLL_MS);
        return false;
    }
    if (t->call)
        command_finish(t, describe_daemon(s));
    return true;
}

void cmd_status(struct admin_context *context, struct control_conn *call, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "status", sizeof(struct status_command), SIZE_MAX,
                                              NULL, step };
    struct status_command *s = command_new(context, &kind, call, request, NULL);
    (void)i;
    s->name = control_get_text(request, "instance");
    s->began_ms = clock_ms();
    command_start(&s->command);
}
