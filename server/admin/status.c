/* The command "status". It waits briefly for fresh backlog queries, and then describes the daemon.
 * The result is what `canalctl status --json` prints: members may be added, and none may change. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "admin/backlog.h"
#include "admin/cmd.h"
#include "admin/health.h"
#include "admin/status_changelog.h"
#include "admin/status_snapshots.h"
#include "base/clock.h"
#include "output/output.h"
#include "protocol/alloc.h"

enum {
    BACKLOG_WAIT_MS = 10 * 1000, /* the longest wait for all backlog queries together */
    WATCH_BACKLOG_WAIT_MS = 2000,
    BACKLOG_POLL_MS = 5,
    WATCH_BACKLOG_AGE_MS = 5000, /* --watch reuses a result up to this age */
    ARCHIVE_DELAY_MS = 1000,     /* a shorter wait for the archiver needs no explanation */
};

struct status_command {
    struct command command;
    const char *name; /* of the instance, or NULL for all */
    int64_t began_ms;
    json_t *problems;
};

static json_t *unsigned_count(uint64_t number)
{
    return control_count((int64_t)number);
}

/* null outside a cluster. */
static json_t *describe_role(const struct instance *i)
{
    const struct leadership *leadership = instance_leadership(i);
    if (!leadership)
        return json_null();
    return control_pack(
        "{ss so}", "role", consumer_serving(instance_consumer(i)) ? "active" : "standby",
        "active_server",
        control_text(leadership->leader_address[0] ? leadership->leader_address : NULL));
}

static json_t *describe_source(const struct instance_settings *s, const struct health *h)
{
    bool standby = h->source.on_standby;
    const struct endpoint *at = standby ? &s->standby : &s->master;
    char *address = !at->host ? NULL
                              : xasprintf(strchr(at->host, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64,
                                          at->host, at->port);
    json_t *source =
        control_pack("{ss so sb so}", "kind", s->source->name, "address", control_text(address),
                     "standby", standby, "contact_age_ms", control_count(h->contact_age_ms));
    free(address);
    return source;
}

static json_t *describe_positions(struct instance *i, const struct state_row *stored)
{
    struct buf read = { 0 };
    if (!instance_is_passive(i))
        instance_source_position(i, &read);
    json_t *positions =
        control_pack("{so so}", "read", control_text(read.size ? buf_text(&read) : NULL),
                     "acknowledged", control_text(stored->cursor));
    buf_free(&read);
    return positions;
}

static json_t *describe_backlog(struct instance *i)
{
    struct backlog s = backlog_recent(i);
    bool found = backlog_finds_cursor(i), known = found || backlog_misses_cursor(i);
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

static json_t *describe_archive_delay(struct instance *i, const struct health *h)
{
    struct error why;
    if (h->archive_lag_ms < ARCHIVE_DELAY_MS)
        return json_null();
    health_explain_archive_lag(i, h, &why);
    return control_error(&why);
}

static json_t *describe_ring(struct instance *i, const struct health *h)
{
    return control_pack(
        "{so so so so sb so}", "entries", unsigned_count(h->ring.held_entries), "max_entries",
        control_count(instance_settings(i)->ring_entries), "bytes",
        unsigned_count(h->ring.held_bytes), "max_bytes", unsigned_count(h->ring_bytes), "full",
        h->ring.full, "outstanding_batches",
        unsigned_count(batches_outstanding(consumer_batches(instance_consumer(i)))));
}

static json_t *describe_clients(struct instance *i)
{
    json_t *clients = control_pack("[]");
    for (struct client_info *c = LIST_FIRST(&consumer_stats(instance_consumer(i))->clients); c;
         c = LIST_NEXT(c, link))
        control_append(clients,
                       control_pack("{so si so}", "address", control_text(c->peer), "id", c->client,
                                    "request_age_ms", control_count(clock_ms() - c->seen_ms)));
    return clients;
}

static json_t *describe_output(const struct instance *i, const struct output_ops *output)
{
    struct output_status s;
    if (output != output_ops_of(instance_settings(i)->output) ||
        !consumer_output_status(instance_consumer(i), &s))
        return json_null();
    json_t *o =
        control_pack("{so sb}", "servers", control_text(output->servers(instance_settings(i))),
                     "blocked", s.blocked);
    control_set(o, "waiting_messages", control_count((int64_t)s.waiting_messages));
    control_set(o, "waiting_bytes", control_count((int64_t)s.waiting_bytes));
    control_set(o, "waiting_ms", control_count(s.waiting_ms));
    control_set(o, "confirmed_messages", control_count((int64_t)s.confirmed_messages));
    control_set(o, "confirmed_bytes", control_count((int64_t)s.confirmed_bytes));
    control_set(o, "errors", control_count((int64_t)s.errors));
    control_set(o, "failure", s.failure.cause[0] ? control_error(&s.failure) : json_null());
    return o;
}

/* Adds a member for each output that canald sends to. It is null unless i has that output open. */
static void add_outputs(json_t *status, const struct instance *i)
{
    for (const struct output_ops *const *output = outputs; *output; output++) {
        if ((*output)->consumer)
            control_set(status, (*output)->config.name, describe_output(i, *output));
    }
}

static json_t *describe_filter(struct instance *i, const struct state_row *stored)
{
    const struct filter_settings *f = &instance_settings(i)->filter;
    bool black = f->black_regex && f->black_regex[0];
    return control_pack("{so so so sb}", "file", control_text(f->regex), "subscriber",
                        control_text(stored->filter), "black",
                        control_text(black ? f->black_regex : NULL), "ceiling", f->ceiling);
}

static json_t *describe_totals(const struct health *h)
{
    return control_pack("{so so so so so so so so}", "received_bytes",
                        unsigned_count(h->source.received_bytes), "read_rows",
                        unsigned_count(h->ring.put.rows), "read_transactions",
                        unsigned_count(h->ring.put.transactions), "acknowledged_rows",
                        unsigned_count(h->ring.acked.rows), "acknowledged_transactions",
                        unsigned_count(h->ring.acked.transactions), "errors",
                        unsigned_count(h->reader.failures), "skips", unsigned_count(h->skips),
                        "statements_without_rows", unsigned_count(h->source.statements));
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
    struct health h;
    health_get(i, stall_ms > 0 ? stall_ms : HEALTH_STALL_MS, &h);
    if (h.problem)
        add_problem(s, settings->name, h.problem, &h.why);
    struct state_row stored = { 0 };
    if (!instance_is_passive(i))
        stored = instance_state_read(instance_stored_state(i));
    json_t *o = control_pack("{so ss sb}", "name", control_text(settings->name), "state",
                             health_state_names[h.state], "healthy", !h.problem);
    control_set(o, "cluster", describe_role(i));
    control_set(o, "upstream", control_text(settings->upstream));
    control_set(o, "output", control_text(settings->output->name));
    control_set(o, "reads_from", control_text(status_changelog_reads_from(i)));
    control_set(o, "source", describe_source(settings, &h));
    control_set(o, "position", describe_positions(i, &stored));
    control_set(o, "lag_ms", control_count(h.lag_ms));
    control_set(o, "read_lag_ms", control_count(h.read_lag_ms));
    control_set(o, "archive_lag_ms", control_count(h.archive_lag_ms));
    control_set(o, "archive_delay", describe_archive_delay(i, &h));
    control_set(o, "bottleneck", control_text(h.bottleneck));
    control_set(o, "log", describe_backlog(i));
    control_set(o, "changelog", status_changelog_describe(i));
    control_set(o, "ring", describe_ring(i, &h));
    control_set(o, "held",
                control_pack("{so so}", "transactions", unsigned_count(h.source.held), "age_ms",
                             control_count(h.held_age_ms)));
    control_set(o, "clients", describe_clients(i));
    add_outputs(o, i);
    control_set(o, "filter", describe_filter(i, &stored));
    control_set(o, "snapshots", status_snapshots_list(i, false));
    control_set(o, "totals", describe_totals(&h));
    control_set(o, "last_error", describe_last_error(&h.reader));
    state_row_free(&stored);
    return o;
}

/* Whether s asks about instance, which is NULL for the daemon itself. */
static bool is_selected(const struct status_command *s, const char *instance)
{
    return !s->name || !instance || strcmp(s->name, instance) == 0;
}

static void add_broken_edit(void *status, const char *instance, const struct error *err)
{
    if (is_selected(status, instance))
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
        if (is_selected(s, instance_settings(i)->name))
            control_append(instances, describe_instance(s, i));
    }
    return control_pack(
        "{sb ss si so so so so}", "healthy", json_array_size(s->problems) == 0, "version",
        PACKAGE_VERSION, "pid", (int)getpid(), "started_ms", control_count(context->started_ms),
        "time_ms", control_count(clock_wall_ms()), "problems", s->problems, "instances", instances);
}

/* Returns whether s should keep waiting for a backlog query. */
static bool refresh_backlogs(const struct status_command *s)
{
    struct admin_context *context = s->command.context;
    bool watching = control_get_flag(s->command.request, "watch"), awaits = false;
    for (size_t n = 0; n < registry_count(context->daemon.registry); n++) {
        struct instance *i = registry_at(context->daemon.registry, n);
        if (is_selected(s, instance_settings(i)->name))
            awaits |=
                backlog_refresh(context, i, s->began_ms - (watching ? WATCH_BACKLOG_AGE_MS : 0));
    }
    return awaits &&
           clock_ms() - s->began_ms < (watching ? WATCH_BACKLOG_WAIT_MS : BACKLOG_WAIT_MS);
}

static bool step(struct command *cmd)
{
    struct status_command *s = (struct status_command *)cmd;
    if (cmd->conn && refresh_backlogs(s)) {
        command_wake_in(cmd, BACKLOG_POLL_MS);
        return false;
    }
    if (cmd->conn)
        command_finish(cmd, describe_daemon(s));
    return true;
}

void cmd_status(struct admin_context *context, struct control_conn *conn, json_t *request,
                struct instance *i)
{
    static const struct command_kind kind = { "status", sizeof(struct status_command), SIZE_MAX,
                                              NULL, step };
    struct status_command *s = command_new(context, &kind, conn, request, NULL);
    (void)i;
    s->name = control_get_text(request, "instance");
    s->began_ms = clock_ms();
    command_start(&s->command);
}
