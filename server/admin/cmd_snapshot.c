/* The commands "snapshot" and "repair". A snapshot request is validated on a connection of its own
 * before it is queued, so that a mistake in it never reaches the reader. */
#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/status_snapshots.h"
#include "base/clock.h"
#include "base/log.h"
#include "instance/sources.h"
#include "protocol/alloc.h"
#include "snapshot/table_selection.h"
#include "snapshot/where.h"

enum {
    NOTICE_MS = 20, /* for the reader to see a change of the queue before it is woken */
    PROGRESS_MS = 200,
    MAX_REPAIR_KEYS = 10000,
};

struct snapshot_command {
    struct command command;
    bool is_repair;
    struct snapshot_request snapshot;
    struct error warning, err;
    bool good;

    json_t *result; /* once the snapshot queue is changed */
    uint64_t write_seq;
    int64_t changed_ms; /* when the queue was changed; for --wait, when the last report was sent */
};

static const char *text_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

/* Returns false if an element of texts is not a string. */
static bool add_texts(struct buf *parts, const json_t *texts)
{
    for (size_t n = 0; n < json_array_size(texts); n++) {
        if (!text_at(texts, n))
            return false;
        counted_part_add(parts, (struct span){ (const uint8_t *)text_at(texts, n),
                                               json_string_length(json_array_get(texts, n)) });
    }
    return true;
}

static bool parse_keys(struct snapshot_request *snapshot, const json_t *request, struct error *err)
{
    const json_t *columns = json_object_get(request, "columns");
    const json_t *keys = json_object_get(request, "keys");
    bool good = json_array_size(columns) > 0 && json_array_size(keys) > 0 &&
                json_array_size(keys) <= MAX_REPAIR_KEYS && add_texts(&snapshot->columns, columns);
    for (size_t n = 0; good && n < json_array_size(keys); n++) {
        const json_t *key = json_array_get(keys, n);
        good =
            json_array_size(key) == json_array_size(columns) && add_texts(&snapshot->values, key);
    }
    snapshot->kind = SNAPSHOT_KIND_REPAIR;
    if (!good)
        return error_set(err, "a repair needs 1 to %d keys, with a text for each column",
                         MAX_REPAIR_KEYS);
    return true;
}

static bool parse_options(struct snapshot_request *snapshot, const json_t *request,
                          const struct instance_settings *settings, struct error *err)
{
    const char *where = control_get_text(request, "where");
    int64_t rate = control_get_count(request, "rate");
    snapshot->create = control_get_flag(request, "create") || settings->snapshot.create;
    snapshot->rate = rate > 0 ? (uint64_t)rate : 0;
    buf_add_span(&snapshot->where, span_of(where));
    return !where || where_validate(where, source_ops_of(settings)->backslash_escapes, err);
}

/* The caller frees the result, which points into the request. */
static struct table_name *parse_names(const struct snapshot_command *s, size_t *count,
                                      struct error *err)
{
    const json_t *request = s->command.request, *tables = json_object_get(request, "tables");
    *count = s->is_repair ? 1 : json_array_size(tables);
    struct table_name *names = xcalloc(*count + 1, sizeof *names);
    bool good = *count > 0;
    for (size_t n = 0; n < *count; n++) {
        const json_t *table = s->is_repair ? request : json_array_get(tables, n);
        names[n] = (struct table_name){ control_get_text(table, "schema"),
                                        control_get_text(table, "table") };
        good = good && names[n].schema && names[n].table;
    }
    if (good)
        return names;
    error_set(err, "the request lacks a table's name");
    free(names);
    return NULL;
}

/* Succeeds if at least one table can be read: a table that cannot fails when the snapshot reaches
 * it, and the others are sent. A transient error or an invalid --where fails the whole request. */
static bool validate_tables(struct snapshot_request *snapshot, const struct table_reader_ops *ops,
                            struct table_reader *reader, struct error *err)
{
    struct listed_table table;
    bool any_readable = false;
    for (struct input c = input_over(buf_span(&snapshot->tables));
         snapshot_request_next_table(&c, &table);) {
        bool readable = ops->validate(reader, table.name, NULL, err);
        if (!readable)
            error_prefix(err, "cannot read %s.%s", table.name.schema, table.name.table);
        if (!readable && err->transient)
            return false;
        if (readable && snapshot->where.size &&
            !ops->validate(reader, table.name, buf_text(&snapshot->where), err))
            return error_prefix(err, "cannot read %s.%s with that condition", table.name.schema,
                                table.name.table);
        any_readable |= readable;
    }
    return any_readable;
}

static bool choose_tables(struct snapshot_command *s, const struct table_name *names, size_t count)
{
    const struct instance_settings *settings = instance_settings(s->command.instance);
    const struct table_reader_ops *ops = source_ops_of(settings)->table_reader;
    struct filter *filter = filter_new(&settings->filter, s->command.stored.filter, &s->err);
    if (!filter)
        return false;
    struct source_stats stats;
    instance_source_stats(s->command.instance, &stats);
    struct source_context context = {
        .settings = settings, .filter = filter, .cancel = s->command.cancel, .stats = &stats
    };
    struct table_reader *reader = ops->open(&context);
    bool good = table_selection_add(&s->snapshot, ops, reader, filter, names, count, !s->is_repair,
                                    &s->warning, &s->err) &&
                validate_tables(&s->snapshot, ops, reader, &s->err);
    ops->close(reader);
    filter_free(filter);
    return good;
}

static void validate_request(struct command *cmd)
{
    struct snapshot_command *s = (struct snapshot_command *)cmd;
    size_t count;
    struct table_name *names = parse_names(s, &count, &s->err);
    if (!names)
        return;
    bool parsed;
    if (s->is_repair)
        parsed = parse_keys(&s->snapshot, cmd->request, &s->err);
    else
        parsed =
            parse_options(&s->snapshot, cmd->request, instance_settings(cmd->instance), &s->err);
    s->good = parsed && choose_tables(s, names, count);
    free(names);
}

/* NULL if there is no such snapshot. */
static json_t *describe_snapshot(const struct instance *i, int64_t id)
{
    size_t count;
    struct snapshot_report *reports = snapshot_queue_reports(status_snapshots_queue(i), &count);
    json_t *found = NULL;
    for (size_t n = 0; n < count; n++) {
        if ((int64_t)reports[n].id == id)
            found = status_snapshots_describe(i, &reports[n]);
    }
    free(reports);
    return found;
}

static void await_stored(struct snapshot_command *s, json_t *result)
{
    s->result = result;
    s->write_seq = state_request_write(s->command.context->daemon.state);
    s->changed_ms = clock_ms();
}

/* A step that sends s->result once the changed queue is stored, and wakes an idle reader that has
 * not seen the change. */
static bool answer_when_stored(struct command *cmd)
{
    struct snapshot_command *s = (struct snapshot_command *)cmd;
    struct reader *reader = instance_reader(cmd->instance);
    bool unnoticed = snapshot_queue_has_changes(reader_snapshot_queue(reader));
    if (!command_await_write(cmd, s->write_seq))
        return false;
    if (cmd->conn && unnoticed && clock_ms() - s->changed_ms < NOTICE_MS) {
        command_wake_in(cmd, COMMAND_POLL_MS);
        return false;
    }
    if (unnoticed && reader_source_stats(reader)->idle)
        reader_wake(reader);
    command_finish(cmd, s->result);
    return true;
}

/* Adds the validated request to the snapshot queue. Returns the exit code. */
static int enqueue(struct snapshot_command *s)
{
    struct command *cmd = &s->command;
    if (!s->good || !cmd->conn)
        return EXIT_FAILURE;
    uint64_t id = command_outdated(cmd)
                      ? 0
                      : snapshot_queue_add(status_snapshots_queue(cmd->instance), &s->snapshot);
    if (id == 0) {
        error_set(&s->err, command_outdated(cmd)
                               ? "the instance was reloaded meanwhile"
                               : "too many of the instance's snapshots are unfinished");
        error_hint(&s->err, "Give the command again later.");
        return EX_TEMPFAIL;
    }
    log_info(instance_settings(cmd->instance)->name, "%s requested snapshot %" PRIu64 "%s",
             control_conn_peer(cmd->conn), id, s->is_repair ? ", a repair" : "");
    int64_t keys = (int64_t)json_array_size(json_object_get(cmd->request, "keys"));
    await_stored(s, s->is_repair ? control_pack("{so so}", "keys", control_count(keys), "snapshot",
                                                control_count((int64_t)id))
                                 : describe_snapshot(cmd->instance, (int64_t)id));
    if (s->warning.cause[0]) {
        log_failure(LOG_LEVEL_WARNING, instance_settings(cmd->instance)->name, NULL, &s->warning);
        control_set(s->result, "warning", control_error(&s->warning));
    }
    return EX_OK;
}

static bool step_start(struct command *cmd)
{
    struct snapshot_command *s = (struct snapshot_command *)cmd;
    int status = s->result ? EX_OK : enqueue(s);
    snapshot_request_free(&s->snapshot);
    if (status == EX_OK)
        return answer_when_stored(cmd);
    command_fail(cmd, status, &s->err);
    return true;
}

static void start_snapshot(struct admin_context *context, struct control_conn *conn,
                           json_t *request, struct instance *i, bool is_repair)
{
    static const struct command_kind kind = { "snapshot", sizeof(struct snapshot_command), 16,
                                              validate_request, step_start };
    struct error err;
    if (!snapshot_request_can_send_rows(&instance_settings(i)->filter, &err)) {
        control_conn_fail(conn, EXIT_FAILURE, &err);
        return;
    }
    struct snapshot_command *s = command_new(context, &kind, conn, request, i);
    if (!s)
        return;
    s->is_repair = is_repair;
    command_start(&s->command);
}

static json_t *list_snapshots(const struct instance *i)
{
    return control_pack("{so so}", "instance", control_text(instance_settings(i)->name),
                        "snapshots", status_snapshots_list(i, true));
}

static void set_desired_state(struct admin_context *context, struct control_conn *conn,
                              json_t *request, struct instance *i,
                              enum snapshot_desired_state desired)
{
    static const char *const verbs[] = { [SNAPSHOT_DESIRED_RUN] = "resumed",
                                         [SNAPSHOT_DESIRED_PAUSE] = "paused",
                                         [SNAPSHOT_DESIRED_CANCEL] = "cancelled" };
    static const struct command_kind kind = { "snapshot", sizeof(struct snapshot_command), 32, NULL,
                                              answer_when_stored };
    struct snapshot_command *s = command_new(context, &kind, conn, request, i);
    if (!s)
        return;
    int64_t id = control_get_count(request, "id");
    size_t changed =
        snapshot_queue_set_desired(status_snapshots_queue(i), id > 0 ? (uint64_t)id : 0, desired);
    if (changed > 0)
        log_info(instance_settings(i)->name, "%s %s %zu of the snapshots", control_conn_peer(conn),
                 verbs[desired], changed);
    await_stored(s, list_snapshots(i));
    control_set(s->result, "changed", control_count((int64_t)changed));
    command_start(&s->command);
}

static bool step_wait(struct command *cmd)
{
    struct snapshot_command *s = (struct snapshot_command *)cmd;
    json_t *report = cmd->conn && !command_outdated(cmd)
                         ? describe_snapshot(cmd->instance, control_get_count(cmd->request, "id"))
                         : NULL;
    if (!report) {
        struct error err;
        error_set(&err, "the instance was reloaded meanwhile; its snapshots continue");
        command_fail(cmd, EX_TEMPFAIL, &err);
        return true;
    }
    if (control_get_flag(report, "ended")) {
        command_finish(cmd, report);
        return true;
    }
    /* A paused instance ends the wait only before the first report. A later pause is an operator's
     * choice, and may be short. */
    if (status_snapshots_cannot_run(cmd->instance, s->changed_ms == 0, &s->err)) {
        json_decref(report);
        error_prefix(&s->err, "snapshot %" PRId64 " is stored",
                     control_get_count(cmd->request, "id"));
        command_fail(cmd, EX_TEMPFAIL, &s->err);
        return true;
    }
    if (clock_ms() - s->changed_ms >= PROGRESS_MS) {
        s->changed_ms = clock_ms();
        control_conn_send(cmd->conn, json_incref(report));
    }
    json_decref(report);
    command_wake_in(cmd, NOTICE_MS);
    return false;
}

/* Fails conn and returns false unless i has a snapshot queue with the snapshot id. Without
 * needs_id, a negative id passes too. */
static bool require_snapshot(struct control_conn *conn, const struct instance *i, int64_t id,
                             bool needs_id)
{
    struct error err;
    if (!source_require_table_reader(instance_settings(i), &err)) {
        control_conn_fail(conn, EX_CONFIG, &err);
        return false;
    }
    if (instance_settings(i)->output_needs.discards) {
        error_set(&err, "the instance has canald.output=none, so it has nobody to send rows to");
        error_hint(&err, "Give the command for one of its followers.");
        control_conn_fail(conn, EX_CONFIG, &err);
        return false;
    }
    if (!status_snapshots_queue(i)) {
        error_set(&err, "the instance has not started to read");
        error_hint(&err, "canalctl status says why, and canalctl resume starts it.");
        control_conn_fail(conn, EX_TEMPFAIL, &err);
        return false;
    }
    json_t *found = describe_snapshot(i, id);
    bool known = found || (id < 0 && !needs_id);
    json_decref(found);
    if (!known) {
        error_set(&err, "the instance has no snapshot %" PRId64, id);
        error_hint(&err, "canalctl snapshot with the instance alone lists them.");
        control_conn_fail(conn, EXIT_FAILURE, &err);
    }
    return known;
}

void cmd_snapshot(struct admin_context *context, struct control_conn *conn, json_t *request,
                  struct instance *i)
{
    static const struct command_kind waiting = { "snapshot --wait", sizeof(struct snapshot_command),
                                                 64, NULL, step_wait };
    const char *action = control_get_text(request, "action");
    action = action ? action : "list";
    bool waits = strcmp(action, "wait") == 0;
    if (!require_snapshot(conn, i, control_get_count(request, "id"), waits))
        return;
    if (waits) {
        struct command *cmd = command_new(context, &waiting, conn, request, i);
        if (cmd)
            command_start(cmd);
    } else if (strcmp(action, "start") == 0) {
        start_snapshot(context, conn, request, i, false);
    } else if (strcmp(action, "pause") == 0) {
        set_desired_state(context, conn, request, i, SNAPSHOT_DESIRED_PAUSE);
    } else if (strcmp(action, "resume") == 0) {
        set_desired_state(context, conn, request, i, SNAPSHOT_DESIRED_RUN);
    } else if (strcmp(action, "cancel") == 0) {
        set_desired_state(context, conn, request, i, SNAPSHOT_DESIRED_CANCEL);
    } else {
        control_conn_finish(conn, list_snapshots(i));
    }
}

void cmd_repair(struct admin_context *context, struct control_conn *conn, json_t *request,
                struct instance *i)
{
    if (require_snapshot(conn, i, -1, false))
        start_snapshot(context, conn, request, i, true);
}
