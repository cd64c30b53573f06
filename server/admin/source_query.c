#include "admin/source_query.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cluster/preflight.h"
#include "instance/scope.h"
#include "instance/sources.h"
#include "output/output.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "snapshot/queue.h"
#include "source/remedy.h"

/* A cursor that another kind of source left means nothing to this one. */
static const char *cursor_of(const struct source_query *q)
{
    const char *source = q->stored->source;
    return source && strcmp(source, q->settings->source->name) != 0 ? NULL : q->stored->cursor;
}

/* Fills context, and returns its filter for the caller to free, or NULL. A subscriber's filter that
 * is no longer valid is ignored, so that it cannot block the check or seek that would help. */
static struct filter *open_context(const struct source_query *q, struct source_context *context,
                                   struct error *err)
{
    struct filter *filter = filter_new(&q->settings->filter, q->stored->filter, err);
    if (!filter)
        filter = filter_new(&q->settings->filter, NULL, err);
    *context =
        (struct source_context){ .settings = q->settings, .filter = filter, .cancel = q->cancel };
    return filter;
}

/* What is only in memory yet will be written, unless the change log is full. */
char *source_query_changelog_end(const struct source_query *q)
{
    const char *cursor = cursor_of(q);
    if (!cursor || !q->changelog || !changelog_load(q->changelog, &(struct error){ 0 }))
        return NULL;
    char *scope = scope_new(q->settings, q->stored->filter, q->settings->output_needs.routing);
    char *end = changelog_reach(q->changelog, scope, cursor, CHANGELOG_ON_DISK);
    if (end && !changelog_is_full(q->changelog)) {
        free(end);
        end = changelog_reach(q->changelog, scope, cursor, CHANGELOG_ALL);
    }
    free(scope);
    return end;
}

static void add_finding(void *result, enum check_level level, const char *subject, const char *text,
                        const char *remedy)
{
    static const char *const verdicts[] = { [CHECK_LEVEL_GOOD] = "good",
                                            [CHECK_LEVEL_WARNING] = "warning",
                                            [CHECK_LEVEL_FAILED] = "failed" };
    struct error named;
    error_hint(&named, "%s", remedy ? remedy : "");
    remedy_name_instance(&named, control_get_text(result, "instance"));
    control_append(json_object_get(result, "findings"),
                   control_pack("{ss so so so}", "verdict", verdicts[level], "subject",
                                control_text(subject), "text", control_text(text), "remedy",
                                control_text(named.remedy[0] ? named.remedy : NULL)));
    if (level == CHECK_LEVEL_FAILED)
        control_set(result, "passed", json_false());
}

/* A transient error is left out if a check has failed already, as that of the connection will
 * have. */
static void check_column_filter(const struct source_query *q, struct source_context context,
                                json_t *result)
{
    struct error err;
    context.history = history_new();
    history_apply(context.history, q->column_records);
    if (source_ops_of(q->settings)->update_column_filter(&context, &err))
        add_finding(result, CHECK_LEVEL_GOOD, "columns",
                    "the field filters fit the included tables", NULL);
    else if (!err.transient || control_get_flag(result, "passed"))
        add_finding(result, CHECK_LEVEL_FAILED, "columns", err.cause, err.remedy);
    history_free(context.history);
}

bool source_query_first_start(const struct instance_settings *settings,
                              const struct canal_cursor *canal_cursor, struct cancel *cancel,
                              struct buf *text, struct error *err)
{
    struct source_context context = { .settings = settings,
                                      .cancel = cancel,
                                      .canal_cursor = canal_cursor };
    if (source_ops_of(settings)->preflight_first_start(&context, text, err))
        return true;
    if (settings->auto_reset && error_has_code(err, "position-purged")) {
        buf_add_text(text, "; that is purged, so it skips to the latest position, because "
                           "canal.auto.reset.latest.pos.mode is set");
        return true;
    }
    remedy_name_instance(err, settings->name);
    return error_prefix(err, "%s %s",
                        err->transient ? "cannot tell whether the source has"
                                       : "the first start will stop at",
                        buf_text(text));
}

/* A cursor in ZooKeeper comes before one in meta.dat. */
static bool read_canal_cursor(const struct source_query *q, struct canal_cursor **out,
                              struct error *err)
{
#ifdef WITH_ZOOKEEPER
    if (q->server->zk_servers &&
        !cluster_read_cursor(q->server, q->settings->name, q->cancel, out, err))
        return false;
#endif
    return *out || canal_cursor_read(q->settings->meta_path, out, err);
}

/* As in check_column_filter, a transient error is left out if a check has failed already. */
static void check_first_start(const struct source_query *q, json_t *result)
{
    struct canal_cursor *canal_cursor = NULL;
    struct buf text = { 0 };
    struct error err;
    bool good = read_canal_cursor(q, &canal_cursor, &err);
    bool first = !canal_cursor || !canal_cursor->whole_position;
    if (good && q->settings->upstream && !q->settings->has_start_position && !canal_cursor) {
        add_finding(result, CHECK_LEVEL_GOOD, "first start", "the upstream's newest change", NULL);
    } else if (good && first) {
        good = source_query_first_start(q->settings, canal_cursor, q->cancel, &text, &err);
        if (good)
            add_finding(result, CHECK_LEVEL_GOOD, "first start", buf_text(&text), NULL);
    }
    if (!good && (!err.transient || control_get_flag(result, "passed")))
        add_finding(result, CHECK_LEVEL_FAILED, "first start", err.cause, err.remedy);
    buf_free(&text);
    canal_cursor_free(canal_cursor);
}

json_t *source_query_check(const struct source_query *q)
{
    json_t *result = control_pack("{so sb s[]}", "instance", control_text(q->settings->name),
                                  "passed", true, "findings");
    struct error err;
    struct source_context context;
    struct filter *filter = open_context(q, &context, &err);
    if (q->stored->cursor && !cursor_of(q))
        add_finding(
            result, CHECK_LEVEL_FAILED, "cursor", "it was stored for another kind of source",
            "Set canald.source back, or run canalctl seek INSTANCE --end and canalctl snapshot.");
    char *kept_until = source_query_changelog_end(q);
    if (kept_until)
        add_finding(result, CHECK_LEVEL_GOOD, "change log",
                    "it has the changes after the cursor, so the source is checked from its end",
                    NULL);
    context.history = kept_until ? NULL : q->history;
    if (filter)
        source_ops_of(q->settings)
            ->preflight(&context, kept_until ? kept_until : cursor_of(q),
                        &(struct check_report){ add_finding, result });
    else
        add_finding(result, CHECK_LEVEL_FAILED, "filter", err.cause, err.remedy);
    free(kept_until);
    if (filter && column_filter_is_set(&q->settings->filter))
        check_column_filter(q, context, result);
    const struct output_ops *output = output_ops_of(q->settings->output);
    if (output->preflight)
        output->preflight(q->settings, q->cancel, &(struct check_report){ add_finding, result });
#ifdef WITH_ZOOKEEPER
    if (q->server->zk_servers)
        cluster_preflight(q->server, q->settings->name, q->cancel,
                          &(struct check_report){ add_finding, result });
#endif
    if (!q->stored->cursor && !q->cursor_unknown)
        check_first_start(q, result);
    filter_free(filter);
    return result;
}

/* Returns false, and leaves *seek alone, unless request has the members of one of source's forms.
 */
static bool parse_form(const json_t *request, const struct source_ops *source, struct seek *seek)
{
    for (const struct seek_form *f = source->seek_forms; f && f->option; f++) {
        const char *text = f->text_member ? control_get_text(request, f->text_member) : "";
        int64_t number = f->number_member ? control_get_count(request, f->number_member) : 0;
        if (text && number >= 0) {
            *seek = (struct seek){
                .kind = SEEK_TO_FORM, .form = f, .text = text, .number = (uint64_t)number
            };
            return true;
        }
    }
    return false;
}

static bool refuse_form(const json_t *request, const struct source_ops *own, struct error *err)
{
    struct seek seek;
    const struct source_ops *const *other = sources;
    while (*other && !parse_form(request, *other, &seek))
        other++;
    if (!*other)
        return error_set(err, "the request names no position to seek to");
    struct buf options = { 0 };
    for (const struct seek_form *f = own->seek_forms; f && f->option; f++)
        buf_printf(&options, "--%s, ", f->option);
    error_set(err, "a %s source has no %s", own->title, seek.form->plural);
    error_hint(err, "Use %s--time, --oldest or --end.", buf_text(&options));
    buf_free(&options);
    return false;
}

static bool parse_seek(const json_t *request, const struct source_ops *source, struct seek *seek,
                       struct error *err)
{
    int64_t time_ms = control_get_count(request, "time_ms");
    if (control_get_flag(request, "end"))
        *seek = (struct seek){ .kind = SEEK_TO_END };
    else if (control_get_flag(request, "oldest"))
        *seek = (struct seek){ .kind = SEEK_TO_OLDEST };
    else if (time_ms >= 0)
        *seek = (struct seek){ .kind = SEEK_TO_TIME, .time_ms = time_ms };
    else if (!parse_form(request, source, seek))
        return refuse_form(request, source, err);
    return true;
}

/* A seek skips nothing only if position is not after the cursor, and the source still has the
 * cursor's position. */
static bool may_skip(const struct source_query *q, const char *position)
{
    if (!q->stored->cursor)
        return false;
    enum position_order order = source_ops_of(q->settings)->compare(position, q->stored->cursor);
    if (order == POSITION_AFTER || order == POSITION_INCOMPARABLE)
        return true;
    struct backlog backlog = { 0 };
    struct error err;
    return !source_query_backlog(q, position, &backlog, &err) || backlog.unacked_bytes < 0;
}

static bool locate_in_source(const struct source_query *q, const struct seek *seek,
                             struct seek_plan *out, struct error *err)
{
    struct source_context context;
    struct filter *filter = open_context(q, &context, err);
    bool good =
        filter && source_ops_of(q->settings)
                      ->locate(&context, cursor_of(q), seek, &out->position, &out->effect, err);
    filter_free(filter);
    if (!good)
        remedy_name_instance(err, q->settings->name);
    return good;
}

bool source_query_locate(const struct source_query *q, const json_t *request, struct seek_plan *out,
                         struct error *err)
{
    const struct source_ops *source = source_ops_of(q->settings);
    if (!source->locate) {
        error_set(err, "canald cannot move the cursor of a %s source", source->title);
        return error_hint(err, "To read from another position, add an instance that starts there.");
    }
    struct seek seek;
    if (!parse_seek(request, source, &seek, err))
        return false;
    struct seek_destination destination = { q->settings, q->stored, q->changelog };
    struct kept_target kept = seek_changelog_find(&destination, cursor_of(q), &seek);
    bool located = !kept.needs_no_source && locate_in_source(q, &seek, out, err);
    if (seek_changelog_is_better(&destination, &kept, located ? buf_text(&out->position) : NULL))
        seek_changelog_plan(&destination, cursor_of(q), &kept, out);
    else
        out->skips = located && may_skip(q, buf_text(&out->position));
    free(kept.position);
    return located || out->in_changelog;
}

void seek_explain_snapshots(struct instance_state *instance_state, struct buf *effect)
{
    struct buf records = { 0 }, ids = { 0 };
    struct error err;
    if (instance_state_export_lasting(instance_state, &records, &err))
        snapshot_queue_list_stored(buf_span(&records), &ids);
    else
        buf_add_text(effect, " Any unfinished snapshot starts again from its first row.");
    size_t count = ids.size / sizeof(uint64_t);
    for (size_t n = 0; n < count; n++)
        buf_printf(effect, "%s %" PRIu64,
                   n > 0       ? ","
                   : count > 1 ? " Snapshots"
                               : " Snapshot",
                   ((const uint64_t *)(const void *)ids.data)[n]);
    if (count > 0)
        buf_add_text(effect, count > 1 ? " are unfinished, and start again from their first rows."
                                       : " is unfinished, and starts again from its first row.");
    buf_free(&ids);
    buf_free(&records);
}

static bool find_unknown(const struct source_query *q, struct instance_state *instance_state,
                         const char *position, struct map *tables, struct error *err)
{
    const struct source_ops *source = source_ops_of(q->settings);
    if (!source->list_unknown)
        return error_set(err, "a %s source does not list them", source->title);
    struct state_row stored = { 0 };
    struct filter *filter = NULL;
    struct source_context context = { .settings = q->settings,
                                      .cancel = q->cancel,
                                      .history = history_new(),
                                      .undo_log = instance_state_undo_log(instance_state) };
    bool good = instance_state_load(instance_state, INSTANCE_STATE_HISTORY, context.history,
                                    &stored, err) &&
                (context.filter = filter = filter_new(&q->settings->filter, stored.filter, err));
    undo_log_leave(context.history, stored.cursor);
    good = good && source->list_unknown(&context, position, tables, err);
    history_free(context.history);
    filter_free(filter);
    state_row_free(&stored);
    return good;
}

static int by_name(const void *a, const void *b)
{
    const struct table_name *first = a, *second = b;
    int sign = strcmp(first->schema, second->schema);
    return sign != 0 ? sign : strcmp(first->table, second->table);
}

static json_t *describe_unknown(const struct map *tables, struct buf *effect)
{
    struct table_name *names = xcalloc(tables->count + 1, sizeof *names);
    size_t count = 0;
    for (struct map_walk w = { 0 }; map_next(tables, &w);)
        names[count++] = table_name_in_key(w.key);
    qsort(names, count, sizeof *names, by_name);
    json_t *list = control_pack("[]");
    for (size_t n = 0; n < count; n++) {
        buf_printf(effect, "%s %s.%s", n > 0 ? "," : " The table definition would be unknown for",
                   names[n].schema, names[n].table);
        control_append(list, control_pack("{so so}", "database", control_text(names[n].schema),
                                          "table", control_text(names[n].table)));
    }
    if (count > 0)
        buf_add_text(effect, ". The instance stops at such a table's rows, until canalctl schema "
                             "is given with --define or --skip.");
    free(names);
    return list;
}

json_t *seek_list_unknown_tables(const struct source_query *q,
                                 struct instance_state *instance_state, const json_t *request,
                                 struct seek_plan *plan)
{
    if (!control_get_flag(request, "list_unknown"))
        return json_null();
    struct map tables = { 0 };
    struct error err;
    json_t *list = json_null();
    if (control_get_flag(request, "end") || plan->in_changelog ||
        find_unknown(q, instance_state, buf_text(&plan->position), &tables, &err))
        list = describe_unknown(&tables, &plan->effect);
    else
        buf_printf(&plan->effect, " Whether all tables would be known cannot be determined: %s.",
                   err.cause);
    map_clear(&tables, NULL);
    return list;
}

json_t *seek_plan_describe(const struct source_query *q, struct seek_plan *plan, bool done)
{
    return control_pack("{so so so so sb sb}", "instance", control_text(q->settings->name), "from",
                        control_text(q->stored->cursor), "to",
                        control_text(buf_text(&plan->position)), "effect",
                        control_text(buf_text(&plan->effect)), "skips", plan->skips, "done", done);
}

void seek_plan_free(struct seek_plan *plan)
{
    buf_free(&plan->position);
    buf_free(&plan->effect);
}

bool source_query_backlog(const struct source_query *q, const char *read, struct backlog *out,
                          struct error *err)
{
    const struct source_ops *source = source_ops_of(q->settings);
    if (!source->backlog)
        return error_set(err, "a %s source does not measure its log", source->title);
    struct source_context context;
    struct filter *filter = open_context(q, &context, err);
    bool good = filter && source->backlog(&context, read, cursor_of(q), out, err);
    filter_free(filter);
    return good;
}

bool source_query_next_change_time(const struct source_query *q, const char *position,
                                   int64_t *time_ms)
{
    const struct source_ops *source = source_ops_of(q->settings);
    struct source_context context = { .settings = q->settings, .cancel = q->cancel };
    struct error ignored;
    return source->next_change_time &&
           source->next_change_time(&context, position, time_ms, &ignored);
}
