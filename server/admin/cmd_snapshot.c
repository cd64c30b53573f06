/* The commands "snapshot" and "repair". An order is tried out on a connection of its own before it
 * is accepted, so a mistake in it never reaches the reader. */
#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>

#include "admin/cmd.h"
#include "admin/role.h"
#include "admin/status_snapshots.h"
#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "snapshot/where.h"
#include "source/source.h"

enum {
    STORED_POLL_MS = 5,
    NOTICE_MS = 20, /* that a reader gets to notice an order by itself */
    PROGRESS_MS = 200,
    MOST_KEYS = 10000,
};

struct snapshot_command {
    struct command command;
    bool repairs;
    struct snapshot_request order;
    struct error warning, err;
    bool good;

    json_t *result; /* once the docket is changed */
    uint64_t write_seq;
    int64_t changed_ms;
};

static const char *text_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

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

static bool read_keys(struct snapshot_request *o, const json_t *request, struct error *err)
{
    const json_t *columns = json_object_get(request, "columns");
    const json_t *keys = json_object_get(request, "keys");
    bool good = json_array_size(columns) > 0 && json_array_size(keys) > 0 &&
                json_array_size(keys) <= MOST_KEYS && add_texts(&o->columns, columns);
    for (size_t n = 0; good && n < json_array_size(keys); n++) {
        const json_t *key = json_array_get(keys, n);
        good = json_array_size(key) == json_array_size(columns) && add_texts(&o->values, key);
    }
    o->kind = SNAPSHOT_KIND_REPAIR;
    return good ||
           error_set(err, "a repair needs 1 to %d keys, with a text for each column", MOST_KEYS);
}

static bool read_options(struct snapshot_request *o, const json_t *request,
                         const struct instance_settings *settings, struct error *err)
{
    const char *where = control_get_text(request, "where");
    int64_t rate = control_get_count(request, "rate");
    o->create = control_get_flag(request, "create") || settings->snapshot.create;
    o->rate = rate > 0 ? (uint64_t)rate : 0;
    buf_add_span(&o->where, span_of(where));
    return !where || where_validate(where, source_ops_of(settings)->backslash_escapes, err);
}

/* The caller frees the result, which points into the request. */
static struct table_name *read_names(const struct snapshot_command *e, size_t *count,
                                     struct error *err)
{
    const json_t *request = e->command.request, *tables = json_object_get(request, "tables");
    *count = e->repairs ? 1 : json_array_size(tables);
    struct table_name *names = xcalloc(*count + 1, sizeof *names);
    bool good = *count > 0;
    for (size_t n = 0; n < *count; n++) {
        const json_t *table = e->repairs ? request : json_array_get(tables, n);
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

/* A table that cannot be read at all fails when its turn comes, and the others are sent. */
static bool try_tables(struct snapshot_request *o, const struct table_reader_ops *ops,
                       struct table_reader *scanner, struct error *err)
{
    struct listed_table table;
    bool any_readable = false;
    for (struct input c = input_over(buf_span(&o->tables));
         snapshot_request_next_table(&c, &table);) {
        bool readable = ops->validate(scanner, table.name, NULL, err);
        if (!readable)
            error_prefix(err, "cannot read %s.%s", table.name.schema, table.name.table);
        if (!readable && err->transient)
            return false;
        if (readable && o->where.size &&
            !ops->validate(scanner, table.name, buf_text(&o->where), err))
            return error_prefix(err, "cannot read %s.%s with that condition", table.name.schema,
                                table.name.table);
        any_readable |= readable;
    }
    return any_readable;
}

static bool choose_tables(struct snapshot_command *e, const struct table_name *names, size_t count)
{
    const struct instance_settings *settings = instance_settings(e->command.instance);
    const struct table_reader_ops *ops = source_ops_of(settings)->table_reader;
    struct filter *filter = filter_new(&settings->filter, e->command.facts.filter, &e->err);
    if (!filter)
        return false;
    struct source_stats progress = {
        .on_standby = reader_source_stats(instance_reader(e->command.instance))->on_standby
    };
    struct source_context context = {
        .settings = settings, .filter = filter, .cancel = e->command.cancel, .progress = &progress
    };
    struct table_reader *scanner = ops->open(&context);
    bool good = snapshot_request_choose(&e->order, ops, scanner, filter, names, count, !e->repairs,
                                        &e->warning, &e->err) &&
                try_tables(&e->order, ops, scanner, &e->err);
    ops->close(scanner);
    filter_free(filter);
    return good;
}

static void examine(struct command *t)
{
    struct snapshot_command *e = (struct snapshot_command *)t;
    size_t count;
    struct table_name *names = read_names(e, &count, &e->err);
    e->good = names &&
              (e->repairs ? read_keys(&e->order, t->request, &e->err)
                          : read_options(&e->order, t->request, instance_settings(t->instance),
                                         &e->err)) &&
              choose_tables(e, names, count);
    free(names);
}

/* NULL if there is no such snapshot. */
static json_t *describe(const struct instance *i, int64_t id)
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

static void await_stored(struct snapshot_command *e, json_t *result)
{
    e->result = result;
    e->write_seq = state_request_write(e->command.context->daemon.state);
    e->changed_ms = clock_ms();
}

static bool answer_when_stored(struct command *t)
{
    struct snapshot_command *e = (struct snapshot_command *)t;
    struct state *state = t->context->daemon.state;
    struct reader *reader = instance_reader(t->instance);
    bool unnoticed = snapshot_queue_has_changes(reader_snapshot_queue(reader));
    bool stored = state_has_stored(state, e->write_seq);
    if (!role_confirm_leader(t->instance, &e->err)) {
        command_fail(t, EX_TEMPFAIL, &e->err);
    } else if (!stored && state_failing(state, &e->err)) {
        error_prefix(&e->err, "the order is in force, but a restart would forget it");
        command_fail(t, EX_IOERR, &e->err);
    }
    if (t->call && (!stored || (unnoticed && clock_ms() - e->changed_ms < NOTICE_MS))) {
        command_wake_in(t, STORED_POLL_MS);
        return false;
    }
    if (unnoticed && reader_source_stats(reader)->idle)
        reader_wake(reader);
    command_finish(t, e->result);
    return true;
}

/* Returns the exit code. */
static int post(struct snapshot_command *e)
{
    struct command *t = &e->command;
    if (!e->good || !t->call)
        return EXIT_FAILURE;
    uint64_t id = command_outdated(t)
                      ? 0
                      : snapshot_queue_add(status_snapshots_queue(t->instance), &e->order);
    if (id == 0) {
        error_set(&e->err, command_outdated(t)
                               ? "the instance was reloaded meanwhile"
                               : "too many of the instance's snapshots are unfinished");
        error_hint(&e->err, "Give the command again later.");
        return EX_TEMPFAIL;
    }
    log_info(instance_settings(t->instance)->name, "%s ordered snapshot %" PRIu64 "%s",
             control_conn_peer(t->call), id, e->repairs ? ", a repair" : "");
    int64_t keys = (int64_t)json_array_size(json_object_get(t->request, "keys"));
    await_stored(e, e->repairs ? control_pack("{so so}", "keys", control_count(keys), "snapshot",
                                              control_count((int64_t)id))
                               : describe(t->instance, (int64_t)id));
    if (e->warning.cause[0]) {
        log_failure(LOG_LEVEL_WARNING, instance_settings(t->instance)->name, NULL, &e->warning);
        control_set(e->result, "warning", control_error(&e->warning));
    }
    return EX_OK;
}

static bool step_order(struct command *t)
{
    struct snapshot_command *e = (struct snapshot_command *)t;
    int status = e->result ? EX_OK : post(e);
    snapshot_request_free(&e->order);
    if (status == EX_OK)
        return answer_when_stored(t);
    command_fail(t, status, &e->err);
    return true;
}

static void give_order(struct admin_context *context, struct control_conn *call, json_t *request,
                       struct instance *i, bool repairs)
{
    static const struct command_kind kind = { "snapshot", sizeof(struct snapshot_command), 16,
                                              examine, step_order };
    struct error err;
    if (!snapshot_request_can_send_rows(&instance_settings(i)->filter, &err)) {
        control_conn_fail(call, EXIT_FAILURE, &err);
        return;
    }
    struct snapshot_command *e = command_new(context, &kind, call, request, i);
    if (!e)
        return;
    e->repairs = repairs;
    command_start(&e->command);
}

static json_t *list(const struct instance *i)
{
    return control_pack("{so so}", "instance", control_text(instance_settings(i)->name),
                        "snapshots", status_snapshots_list(i, true));
}

static void steer(struct admin_context *context, struct control_conn *call, json_t *request,
                  struct instance *i, enum snapshot_desired_state desired)
{
    static const char *const verbs[] = { [SNAPSHOT_DESIRED_RUN] = "resumed",
                                         [SNAPSHOT_DESIRED_PAUSE] = "paused",
                                         [SNAPSHOT_DESIRED_CANCEL] = "cancelled" };
    static const struct command_kind kind = { "snapshot", sizeof(struct snapshot_command), 32, NULL,
                                              answer_when_stored };
    struct snapshot_command *e = command_new(context, &kind, call, request, i);
    if (!e)
        return;
    int64_t id = control_get_count(request, "id");
    size_t changed =
        snapshot_queue_set_desired(status_snapshots_queue(i), id > 0 ? (uint64_t)id : 0, desired);
    if (changed > 0)
        log_info(instance_settings(i)->name, "%s %s %zu of the snapshots", control_conn_peer(call),
                 verbs[desired], changed);
    await_stored(e, list(i));
    control_set(e->result, "changed", control_count((int64_t)changed));
    command_start(&e->command);
}

static bool step_wait(struct command *t)
{
    struct snapshot_command *e = (struct snapshot_command *)t;
    json_t *now = t->call && !command_outdated(t)
                      ? describe(t->instance, control_get_count(t->request, "id"))
                      : NULL;
    if (!now) {
        struct error err;
        error_set(&err, "the instance was reloaded meanwhile; its snapshots go on");
        command_fail(t, EX_TEMPFAIL, &err);
        return true;
    }
    if (control_get_flag(now, "ended")) {
        command_finish(t, now);
        return true;
    }
    /* A pause that comes later is somebody's doing, and may be short. */
    if (status_snapshots_cannot_run(t->instance, e->changed_ms == 0, &e->err)) {
        json_decref(now);
        error_prefix(&e->err, "snapshot %" PRId64 " is stored",
                     control_get_count(t->request, "id"));
        command_fail(t, EX_TEMPFAIL, &e->err);
        return true;
    }
    if (clock_ms() - e->changed_ms >= PROGRESS_MS) {
        e->changed_ms = clock_ms();
        control_conn_send(t->call, json_incref(now));
    }
    json_decref(now);
    command_wake_in(t, NOTICE_MS);
    return false;
}

static bool is_known(struct control_conn *call, const struct instance *i, int64_t id, bool needs_id)
{
    struct error err;
    if (!status_snapshots_queue(i)) {
        error_set(&err, "the instance has not started to read");
        error_hint(&err, "canalctl status says why, and canalctl resume starts it.");
        control_conn_fail(call, EX_TEMPFAIL, &err);
        return false;
    }
    json_t *found = describe(i, id);
    bool known = found || (id < 0 && !needs_id);
    json_decref(found);
    if (!known) {
        error_set(&err, "the instance has no snapshot %" PRId64, id);
        error_hint(&err, "canalctl snapshot with the instance alone lists them.");
        control_conn_fail(call, EXIT_FAILURE, &err);
    }
    return known;
}

void cmd_snapshot(struct admin_context *context, struct control_conn *call, json_t *request,
                  struct instance *i)
{
    static const struct command_kind waiting = { "snapshot --wait", sizeof(struct snapshot_command),
                                                 64, NULL, step_wait };
    const char *action = control_get_text(request, "action");
    action = action ? action : "list";
    bool waits = strcmp(action, "wait") == 0;
    if (!is_known(call, i, control_get_count(request, "id"), waits))
        return;
    if (waits) {
        struct command *t = command_new(context, &waiting, call, request, i);
        if (t)
            command_start(t);
    } else if (strcmp(action, "start") == 0) {
        give_order(context, call, request, i, false);
    } else if (strcmp(action, "pause") == 0) {
        steer(context, call, request, i, SNAPSHOT_DESIRED_PAUSE);
    } else if (strcmp(action, "resume") == 0) {
        steer(context, call, request, i, SNAPSHOT_DESIRED_RUN);
    } else if (strcmp(action, "cancel") == 0) {
        steer(context, call, request, i, SNAPSHOT_DESIRED_CANCEL);
    } else {
        control_conn_finish(call, list(i));
    }
}

void cmd_repair(struct admin_context *context, struct control_conn *call, json_t *request,
                struct instance *i)
{
    if (is_known(call, i, -1, false))
        give_order(context, call, request, i, true);
}
