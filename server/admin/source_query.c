#include "admin/source_query.h"

#include "cluster/preflight.h"
#include "instance/sources.h"
#include "output/output.h"
#include "schema/column_filter.h"
#include "source/remedy.h"

/* A cursor that another kind of source left means nothing to this one. */
static const char *cursor_of(const struct source_query *p)
{
    const char *source = p->facts->source;
    return source && strcmp(source, p->settings->source->name) != 0 ? NULL : p->facts->cursor;
}

/* A subscriber's filter that is refused by now must not stand in the way of a repair. */
static struct filter *open_context(const struct source_query *p, struct source_context *context,
                                   struct error *err)
{
    struct filter *filter = filter_new(&p->settings->filter, p->facts->filter, err);
    if (!filter)
        filter = filter_new(&p->settings->filter, NULL, err);
    *context =
        (struct source_context){ .settings = p->settings, .filter = filter, .cancel = p->cancel };
    return filter;
}

static void add_finding(void *result, enum check_level finding, const char *subject,
                        const char *text, const char *remedy)
{
    static const char *const verdicts[] = { [CHECK_LEVEL_GOOD] = "good",
                                            [CHECK_LEVEL_WARNING] = "warning",
                                            [CHECK_LEVEL_FAILED] = "failed" };
    struct error named;
    error_hint(&named, "%s", remedy ? remedy : "");
    remedy_name_instance(&named, control_get_text(result, "instance"));
    control_append(json_object_get(result, "findings"),
                   control_pack("{ss so so so}", "verdict", verdicts[finding], "subject",
                                control_text(subject), "text", control_text(text), "remedy",
                                control_text(named.remedy[0] ? named.remedy : NULL)));
    if (finding == CHECK_LEVEL_FAILED)
        control_set(result, "passed", json_false());
}

/* A source that cannot be reached has been reported by its own check. */
static void check_column_filter(const struct source_query *p, struct source_context context,
                                json_t *result)
{
    struct error err;
    context.history = history_new();
    history_apply(context.history, p->column_records);
    if (source_ops_of(p->settings)->update_column_filter(&context, &err))
        add_finding(result, CHECK_LEVEL_GOOD, "columns", "the field filters fit the wanted tables",
                    NULL);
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
        buf_add_text(text, "; that is purged, so it skips to the end of the log, as "
                           "canal.auto.reset.latest.pos.mode orders");
        return true;
    }
    remedy_name_instance(err, settings->name);
    return error_prefix(err, "%s %s",
                        err->transient ? "cannot tell whether the source has"
                                       : "the first start will stop at",
                        buf_text(text));
}

/* A cursor in ZooKeeper comes before one in meta.dat. */
static bool read_takeover(const struct source_query *p, struct canal_cursor **out,
                          struct error *err)
{
#ifdef WITH_ZOOKEEPER
    if (p->server->zk_servers &&
        !cluster_read_cursor(p->server, p->settings->name, p->cancel, out, err))
        return false;
#endif
    return *out || canal_cursor_read(p->settings->meta_path, out, err);
}

/* What cannot be reached has been reported by its own check. */
static void preflight_first_start(const struct source_query *p, json_t *result)
{
    struct canal_cursor *canal_cursor = NULL;
    struct buf text = { 0 };
    struct error err;
    bool good = read_takeover(p, &canal_cursor, &err);
    bool first = !canal_cursor || !canal_cursor->whole_position;
    if (good && first &&
        (good = source_query_first_start(p->settings, canal_cursor, p->cancel, &text, &err)))
        add_finding(result, CHECK_LEVEL_GOOD, "first start", buf_text(&text), NULL);
    if (!good && (!err.transient || control_get_flag(result, "passed")))
        add_finding(result, CHECK_LEVEL_FAILED, "first start", err.cause, err.remedy);
    buf_free(&text);
    canal_cursor_free(canal_cursor);
}

json_t *source_query_check(const struct source_query *p)
{
    json_t *result = control_pack("{so sb s[]}", "instance", control_text(p->settings->name),
                                  "passed", true, "findings");
    struct error err;
    struct source_context context;
    struct filter *filter = open_context(p, &context, &err);
    if (p->facts->cursor && !cursor_of(p))
        add_finding(
            result, CHECK_LEVEL_FAILED, "cursor", "it was stored for another kind of source",
            "Set canald.source back, or run canalctl seek INSTANCE --end and canalctl snapshot.");
    context.history = p->history;
    if (filter)
        source_ops_of(p->settings)
            ->preflight(&context, cursor_of(p), &(struct check_report){ add_finding, result });
    else
        add_finding(result, CHECK_LEVEL_FAILED, "filter", err.cause, err.remedy);
    if (filter && column_filter_is_set(&p->settings->filter))
        check_column_filter(p, context, result);
    const struct output_ops *output = output_ops_of(p->settings->output);
    if (output->preflight)
        output->preflight(p->settings, p->cancel, &(struct check_report){ add_finding, result });
#ifdef WITH_ZOOKEEPER
    if (p->server->zk_servers)
        cluster_preflight(p->server, p->settings->name, p->cancel,
                          &(struct check_report){ add_finding, result });
#endif
    if (!p->facts->cursor && !p->cursor_unknown)
        preflight_first_start(p, result);
    filter_free(filter);
    return result;
}

/* Returns false, and leaves *seek alone, unless request has the members of one of source's forms.
 */
static bool read_form(const json_t *request, const struct source_ops *source, struct seek *seek)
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
    while (*other && !read_form(request, *other, &seek))
        other++;
    if (!*other)
        return error_set(err, "the request names no place to seek to");
    struct buf options = { 0 };
    for (const struct seek_form *f = own->seek_forms; f && f->option; f++)
        buf_printf(&options, "--%s, ", f->option);
    error_set(err, "a %s source has no %s", own->title, seek.form->plural);
    error_hint(err, "Use %s--time, --oldest or --end.", buf_text(&options));
    buf_free(&options);
    return false;
}

static bool read_seek(const json_t *request, const struct source_ops *source, struct seek *seek,
                      struct error *err)
{
    int64_t time_ms = control_get_count(request, "time_ms");
    if (control_get_flag(request, "end"))
        *seek = (struct seek){ .kind = SEEK_TO_END };
    else if (control_get_flag(request, "oldest"))
        *seek = (struct seek){ .kind = SEEK_TO_OLDEST };
    else if (time_ms >= 0)
        *seek = (struct seek){ .kind = SEEK_TO_TIME, .time_ms = time_ms };
    else if (!read_form(request, source, seek))
        return refuse_form(request, source, err);
    return true;
}

/* A seek skips nothing only if position lies no further on than the cursor, and the source still
 * has the cursor's log. */
static bool may_skip(const struct source_query *p, const char *position)
{
    if (!p->facts->cursor)
        return false;
    enum position_order order = source_ops_of(p->settings)->compare(position, p->facts->cursor);
    if (order == POSITION_AFTER || order == POSITION_INCOMPARABLE)
        return true;
    struct backlog backlog;
    struct error err;
    return !source_query_backlog(p, position, &backlog, &err) || backlog.unacked_bytes < 0;
}

bool source_query_locate(const struct source_query *p, const json_t *request, struct seek_plan *out,
                         struct error *err)
{
    struct seek seek;
    struct source_context context;
    struct filter *filter = open_context(p, &context, err);
    bool good = filter && read_seek(request, source_ops_of(p->settings), &seek, err) &&
                source_ops_of(p->settings)
                    ->locate(&context, cursor_of(p), &seek, &out->position, &out->effect, err);
    filter_free(filter);
    if (!good)
        remedy_name_instance(err, p->settings->name);
    out->skips = good && may_skip(p, buf_text(&out->position));
    return good;
}

json_t *seek_plan_describe(const struct source_query *p, struct seek_plan *m, bool done)
{
    return control_pack("{so so so so sb sb}", "instance", control_text(p->settings->name), "from",
                        control_text(p->facts->cursor), "to", control_text(buf_text(&m->position)),
                        "effect", control_text(buf_text(&m->effect)), "skips", m->skips, "done",
                        done);
}

void seek_plan_free(struct seek_plan *m)
{
    buf_free(&m->position);
    buf_free(&m->effect);
}

bool source_query_backlog(const struct source_query *p, const char *read, struct backlog *out,
                          struct error *err)
{
    struct source_context context;
    struct filter *filter = open_context(p, &context, err);
    bool good =
        filter && source_ops_of(p->settings)->backlog(&context, read, cursor_of(p), out, err);
    filter_free(filter);
    return good;
}
