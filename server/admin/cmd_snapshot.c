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
#include "instance/sources.h"
#include "protocol/alloc.h"
#include "snapshot/where.h"

enum {
    STORED_POLL_MS = 5,
    NOTICE_MS = 20, /* that a reader gets to notice an order by itself */
    PROGRESS_MS = 200,
    MOST_KEYS = 10000,
};

struct errand {
    struct task task;
    bool repairs;
    struct order order;
    struct error warning, err;
    bool good;

    json_t *result; /* once the docket is changed */
    uint64_t ticket;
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
        part_add(parts, (struct span){ (const uint8_t *)text_at(texts, n),
                                       json_string_length(json_array_get(texts, n)) });
    }
    return true;
}

static bool read_keys(struct order *o, const json_t *request, struct error *err)
{
    const json_t *columns = json_object_get(request, "columns");
    const json_t *keys = json_object_get(request, "keys");
    bool good = json_array_size(columns) > 0 && json_array_size(keys) > 0 &&
                json_array_size(keys) <= MOST_KEYS && add_texts(&o->columns, columns);
    for (size_t n = 0; good && n < json_array_size(keys); n++) {
        const json_t *key = json_array_get(keys, n);
        good = json_array_size(key) == json_array_size(columns) && add_texts(&o->values, key);
    }
    o->kind = ORDER_REPAIR;
    return good ||
           error_set(err, "a repair needs 1 to %d keys, with a text for each column", MOST_KEYS);
}

static bool read_options(struct order *o, const json_t *request,
                         const struct instance_settings *settings, struct error *err)
{
    const char *where = message_get_text(request, "where");
    int64_t rate = message_get_count(request, "rate");
    o->create = message_get_flag(request, "create") || settings->snapshot.create;
    o->rate = rate > 0 ? (uint64_t)rate : 0;
    buf_add_span(&o->where, span_of(where));
    return !where || condition_check(where, settings->source == SOURCE_MYSQL, err);
}

/* The caller frees the result, which points into the request. */
static struct table_name *read_names(const struct errand *e, size_t *count, struct error *err)
{
    const json_t *request = e->task.request, *tables = json_object_get(request, "tables");
    *count = e->repairs ? 1 : json_array_size(tables);
    struct table_name *names = xcalloc(*count + 1, sizeof *names);
    bool good = *count > 0;
    for (size_t n = 0; n < *count; n++) {
        const json_t *table = e->repairs ? request : json_array_get(tables, n);
        names[n] = (struct table_name){ message_get_text(table, "schema"),
                                        message_get_text(table, "table") };
        good = good && names[n].schema && names[n].table;
    }
    if (good)
        return names;
    error_set(err, "the request lacks a table's name");
    free(names);
    return NULL;
}

/* A table that cannot be read at all fails when its turn comes, and the others are sent. */
static bool try_tables(struct order *o, const struct scan_ops *ops, struct scanner *scanner,
                       struct error *err)
{
    struct scan_listed table;
    bool any_readable = false;
    for (struct cursor c = cursor_over(buf_span(&o->tables)); order_next_table(&c, &table);) {
        bool readable = ops->try_out(scanner, table.name, NULL, err);
        if (!readable)
            error_prefix(err, "cannot read %s.%s", table.name.schema, table.name.table);
        if (!readable && err->transient)
            return false;
        if (readable && o->where.size &&
            !ops->try_out(scanner, table.name, buf_text(&o->where), err))
            return error_prefix(err, "cannot read %s.%s with that condition", table.name.schema,
                                table.name.table);
        any_readable |= readable;
    }
    return any_readable;
}

static bool choose_tables(struct errand *e, const struct table_name *names, size_t count)
{
    const struct instance_settings *settings = instance_settings(e->task.instance);
    const struct scan_ops *ops = sources_for(settings)->scan;
    struct filter *filter = filter_new(&settings->filter, e->task.facts.filter, &e->err);
    if (!filter)
        return false;
    struct progress progress = {
        .on_standby = reader_progress(instance_reader(e->task.instance))->on_standby
    };
    struct source_context context = {
        .settings = settings, .filter = filter, .stop = e->task.stop, .progress = &progress
    };
    struct scanner *scanner = ops->open(&context);
    bool good = order_choose(&e->order, ops, scanner, filter, names, count, !e->repairs,
                             &e->warning, &e->err) &&
                try_tables(&e->order, ops, scanner, &e->err);
    ops->close(scanner);
    filter_free(filter);
    return good;
}

static void examine(struct task *t)
{
    struct errand *e = (struct errand *)t;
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
    struct docket_report *reports = docket_reports(snapshots_docket(i), &count);
    json_t *found = NULL;
    for (size_t n = 0; n < count; n++) {
        if ((int64_t)reports[n].id == id)
            found = snapshots_describe(i, &reports[n]);
    }
    free(reports);
    return found;
}

static void await_stored(struct errand *e, json_t *result)
{
    e->result = result;
    e->ticket = state_ticket(e->task.desk->daemon.state);
    e->changed_ms = clock_ms();
}

static bool answer_when_stored(struct task *t)
{
    struct errand *e = (struct errand *)t;
    struct state *state = t->desk->daemon.state;
    struct reader *reader = instance_reader(t->instance);
    bool unnoticed = docket_has_news(reader_docket(reader));
    bool stored = state_has_stored(state, e->ticket);
    if (!role_order_stands(t->instance, &e->err)) {
        task_fail(t, EX_TEMPFAIL, &e->err);
    } else if (!stored && state_failing(state, &e->err)) {
        error_prefix(&e->err, "the order is in force, but a restart would forget it");
        task_fail(t, EX_IOERR, &e->err);
    }
    if (t->call && (!stored || (unnoticed && clock_ms() - e->changed_ms < NOTICE_MS))) {
        task_nudge_in(t, STORED_POLL_MS);
        return false;
    }
    if (unnoticed && reader_progress(reader)->dozing)
        reader_wake(reader);
    task_finish(t, e->result);
    return true;
}

/* Returns the exit code. */
static int post(struct errand *e)
{
    struct task *t = &e->task;
    if (!e->good || !t->call)
        return EXIT_FAILURE;
    uint64_t id = task_outdated(t) ? 0 : docket_post(snapshots_docket(t->instance), &e->order);
    if (id == 0) {
        error_set(&e->err, task_outdated(t)
                               ? "the instance was reloaded meanwhile"
                               : "too many of the instance's snapshots are unfinished");
        error_hint(&e->err, "Give the command again later.");
        return EX_TEMPFAIL;
    }
    log_info(instance_settings(t->instance)->name, "%s ordered snapshot %" PRIu64 "%s",
             call_peer(t->call), id, e->repairs ? ", a repair" : "");
    int64_t keys = (int64_t)json_array_size(json_object_get(t->request, "keys"));
    await_stored(e, e->repairs ? message_pack("{so so}", "keys", message_count(keys), "snapshot",
                                              message_count((int64_t)id))
                               : describe(t->instance, (int64_t)id));
    if (e->warning.cause[0]) {
        log_failure(LOG_LEVEL_WARNING, instance_settings(t->instance)->name, NULL, &e->warning);
        message_set(e->result, "warning", message_error(&e->warning));
    }
    return EX_OK;
}

static bool step_order(struct task *t)
{
    struct errand *e = (struct errand *)t;
    int status = e->result ? EX_OK : post(e);
    order_free(&e->order);
    if (status == EX_OK)
        return answer_when_stored(t);
    task_fail(t, status, &e->err);
    return true;
}

static void give_order(struct desk *desk, struct call *call, json_t *request, struct instance *i,
                       bool repairs)
{
    static const struct task_kind kind = { "snapshot", sizeof(struct errand), 16, examine,
                                           step_order };
    struct error err;
    if (!order_can_send_rows(&instance_settings(i)->filter, &err)) {
        call_fail(call, EXIT_FAILURE, &err);
        return;
    }
    struct errand *e = task_new(desk, &kind, call, request, i);
    if (!e)
        return;
    e->repairs = repairs;
    task_start(&e->task);
}

static json_t *list(const struct instance *i)
{
    return message_pack("{so so}", "instance", message_text(instance_settings(i)->name),
                        "snapshots", snapshots_list(i, true));
}

static void steer(struct desk *desk, struct call *call, json_t *request, struct instance *i,
                  enum docket_wish wish)
{
    static const char *const verbs[] = {
        [WISH_RUN] = "resumed", [WISH_PAUSE] = "paused", [WISH_CANCEL] = "cancelled"
    };
    static const struct task_kind kind = { "snapshot", sizeof(struct errand), 32, NULL,
                                           answer_when_stored };
    struct errand *e = task_new(desk, &kind, call, request, i);
    if (!e)
        return;
    int64_t id = message_get_count(request, "id");
    size_t changed = docket_wish(snapshots_docket(i), id > 0 ? (uint64_t)id : 0, wish);
    if (changed > 0)
        log_info(instance_settings(i)->name, "%s %s %zu of the snapshots", call_peer(call),
                 verbs[wish], changed);
    await_stored(e, list(i));
    message_set(e->result, "changed", message_count((int64_t)changed));
    task_start(&e->task);
}

static bool step_wait(struct task *t)
{
    struct errand *e = (struct errand *)t;
    json_t *now = t->call && !task_outdated(t)
                      ? describe(t->instance, message_get_count(t->request, "id"))
                      : NULL;
    if (!now) {
        struct error err;
        error_set(&err, "the instance was reloaded meanwhile; its snapshots go on");
        task_fail(t, EX_TEMPFAIL, &err);
        return true;
    }
    if (message_get_flag(now, "ended")) {
        task_finish(t, now);
        return true;
    }
    /* A pause that comes later is somebody's doing, and may be short. */
    if (snapshots_cannot_run(t->instance, e->changed_ms == 0, &e->err)) {
        json_decref(now);
        error_prefix(&e->err, "snapshot %" PRId64 " is stored",
                     message_get_count(t->request, "id"));
        task_fail(t, EX_TEMPFAIL, &e->err);
        return true;
    }
    if (clock_ms() - e->changed_ms >= PROGRESS_MS) {
        e->changed_ms = clock_ms();
        call_send(t->call, json_incref(now));
    }
    json_decref(now);
    task_nudge_in(t, NOTICE_MS);
    return false;
}

static bool is_known(struct call *call, const struct instance *i, int64_t id, bool needs_id)
{
    struct error err;
    if (!snapshots_docket(i)) {
        error_set(&err, "the instance has not started to read");
        error_hint(&err, "canalctl status says why, and canalctl resume starts it.");
        call_fail(call, EX_TEMPFAIL, &err);
        return false;
    }
    json_t *found = describe(i, id);
    bool known = found || (id < 0 && !needs_id);
    json_decref(found);
    if (!known) {
        error_set(&err, "the instance has no snapshot %" PRId64, id);
        error_hint(&err, "canalctl snapshot with the instance alone lists them.");
        call_fail(call, EXIT_FAILURE, &err);
    }
    return known;
}

void command_snapshot(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    static const struct task_kind waiting = { "snapshot --wait", sizeof(struct errand), 64, NULL,
                                              step_wait };
    const char *action = message_get_text(request, "action");
    action = action ? action : "list";
    bool waits = strcmp(action, "wait") == 0;
    if (!is_known(call, i, message_get_count(request, "id"), waits))
        return;
    if (waits) {
        struct task *t = task_new(desk, &waiting, call, request, i);
        if (t)
            task_start(t);
    } else if (strcmp(action, "start") == 0) {
        give_order(desk, call, request, i, false);
    } else if (strcmp(action, "pause") == 0) {
        steer(desk, call, request, i, WISH_PAUSE);
    } else if (strcmp(action, "resume") == 0) {
        steer(desk, call, request, i, WISH_RUN);
    } else if (strcmp(action, "cancel") == 0) {
        steer(desk, call, request, i, WISH_CANCEL);
    } else {
        call_finish(call, list(i));
    }
}

void command_repair(struct desk *desk, struct call *call, json_t *request, struct instance *i)
{
    if (is_known(call, i, -1, false))
        give_order(desk, call, request, i, true);
}
