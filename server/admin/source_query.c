#include "admin/source_query.h"

#include "cluster/preflight.h"
#include "instance/sources.h"
#include "output/kafka/preflight.h"
#include "schema/column_filter.h"
#include "source/remedy.h"

/* A cursor that another kind of source left means nothing to this one. */
static const char *cursor_of(const struct probe *p)
{
    const char *source = p->facts->source;
    return source && strcmp(source, sources_for(p->settings)->name) != 0 ? NULL : p->facts->cursor;
}

/* A subscriber's filter that is refused by now must not stand in the way of a repair. */
static struct filter *open_context(const struct probe *p, struct source_context *context,
                                   struct error *err)
{
    struct filter *filter = filter_new(&p->settings->filter, p->facts->filter, err);
    if (!filter)
        filter = filter_new(&p->settings->filter, NULL, err);
    *context =
        (struct source_context){ .settings = p->settings, .filter = filter, .stop = p->stop };
    return filter;
}

static void add_finding(void *result, enum finding finding, const char *subject, const char *text,
                        const char *remedy)
{
    static const char *const verdicts[] = {
        [FINDING_GOOD] = "good", [FINDING_WARNING] = "warning", [FINDING_FAILED] = "failed"
    };
    struct error named;
    error_hint(&named, "%s", remedy ? remedy : "");
    remedy_name_instance(&named, message_get_text(result, "instance"));
    message_append(json_object_get(result, "findings"),
                   message_pack("{ss so so so}", "verdict", verdicts[finding], "subject",
                                message_text(subject), "text", message_text(text), "remedy",
                                message_text(named.remedy[0] ? named.remedy : NULL)));
    if (finding == FINDING_FAILED)
        message_set(result, "passed", json_false());
}

/* A source that cannot be reached has been reported by its own check. */
static void check_column_filter(const struct probe *p, struct source_context context,
                                json_t *result)
{
    struct error err;
    context.history = history_new();
    history_apply(context.history, p->column_records);
    if (sources_for(p->settings)->update_column_filter(&context, &err))
        add_finding(result, FINDING_GOOD, "columns", "the field filters fit the wanted tables",
                    NULL);
    else if (!err.transient || message_get_flag(result, "passed"))
        add_finding(result, FINDING_FAILED, "columns", err.cause, err.remedy);
    history_free(context.history);
}

bool probe_first_start(const struct instance_settings *settings, const struct takeover *takeover,
                       struct stop *stop, struct buf *text, struct error *err)
{
    struct source_context context = { .settings = settings, .stop = stop, .takeover = takeover };
    if (sources_for(settings)->check_first_start(&context, text, err))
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
static bool read_takeover(const struct probe *p, struct takeover **out, struct error *err)
{
#ifdef WITH_ZOOKEEPER
    if (p->server->zk_servers &&
        !cluster_read_cursor(p->server, p->settings->name, p->stop, out, err))
        return false;
#endif
    return *out || takeover_read(p->settings->meta_path, out, err);
}

/* What cannot be reached has been reported by its own check. */
static void check_first_start(const struct probe *p, json_t *result)
{
    struct takeover *takeover = NULL;
    struct buf text = { 0 };
    struct error err;
    bool good = read_takeover(p, &takeover, &err);
    bool first = !takeover || !takeover->whole_position;
    if (good && first && (good = probe_first_start(p->settings, takeover, p->stop, &text, &err)))
        add_finding(result, FINDING_GOOD, "first start", buf_text(&text), NULL);
    if (!good && (!err.transient || message_get_flag(result, "passed")))
        add_finding(result, FINDING_FAILED, "first start", err.cause, err.remedy);
    buf_free(&text);
    takeover_free(takeover);
}

json_t *probe_check(const struct probe *p)
{
    json_t *result = message_pack("{so sb s[]}", "instance", message_text(p->settings->name),
                                  "passed", true, "findings");
    struct error err;
    struct source_context context;
    struct filter *filter = open_context(p, &context, &err);
    if (p->facts->cursor && !cursor_of(p))
        add_finding(
            result, FINDING_FAILED, "cursor", "it was stored for another kind of source",
            "Set canald.source back, or run canalctl seek INSTANCE --end and canalctl snapshot.");
    context.history = p->history;
    if (filter)
        sources_for(p->settings)
            ->check(&context, cursor_of(p), &(struct report){ add_finding, result });
    else
        add_finding(result, FINDING_FAILED, "filter", err.cause, err.remedy);
    if (filter && column_filter_is_set(&p->settings->filter))
        check_column_filter(p, context, result);
#ifdef WITH_KAFKA
    if (p->settings->kafka)
        mq_check(p->settings, p->stop, &(struct report){ add_finding, result });
#endif
#ifdef WITH_ZOOKEEPER
    if (p->server->zk_servers)
        cluster_preflight(p->server, p->settings->name, p->stop,
                          &(struct report){ add_finding, result });
#endif
    if (!p->facts->cursor && !p->cursor_unknown)
        check_first_start(p, result);
    filter_free(filter);
    return result;
}

static bool read_target(const json_t *request, struct seek *seek, struct error *err)
{
    int64_t time_ms = message_get_count(request, "time_ms");
    int64_t scn = message_get_count(request, "scn"), offset = message_get_count(request, "offset");
    const char *gtid = message_get_text(request, "gtid"), *file = message_get_text(request, "file");
    if (message_get_flag(request, "end"))
        *seek = (struct seek){ .kind = SEEK_TO_END };
    else if (message_get_flag(request, "oldest"))
        *seek = (struct seek){ .kind = SEEK_TO_OLDEST };
    else if (time_ms >= 0)
        *seek = (struct seek){ .kind = SEEK_TO_TIME, .time_ms = time_ms };
    else if (gtid)
        *seek = (struct seek){ .kind = SEEK_TO_GTID, .text = gtid };
    else if (scn >= 0)
        *seek = (struct seek){ .kind = SEEK_TO_SCN, .number = (uint64_t)scn };
    else if (file && offset >= 0)
        *seek = (struct seek){ .kind = SEEK_TO_OFFSET, .text = file, .number = (uint64_t)offset };
    else
        return error_set(err, "the request names no place to seek to");
    return true;
}

/* Only a position that is known to lie no further on than the cursor skips nothing. */
static bool may_skip(const struct probe *p, const char *position)
{
    struct survey survey;
    struct error err;
    if (!p->facts->cursor)
        return false;
    return !probe_survey(p, position, &survey, &err) || survey.unacked_bytes < 0 ||
           survey.unread_bytes < survey.unacked_bytes;
}

bool probe_locate(const struct probe *p, const json_t *request, struct move *out, struct error *err)
{
    struct seek seek;
    struct source_context context;
    struct filter *filter = open_context(p, &context, err);
    bool good = filter && read_target(request, &seek, err) &&
                sources_for(p->settings)
                    ->locate(&context, cursor_of(p), &seek, &out->position, &out->effect, err);
    filter_free(filter);
    if (!good)
        remedy_name_instance(err, p->settings->name);
    out->skips = good && may_skip(p, buf_text(&out->position));
    return good;
}

json_t *probe_describe_move(const struct probe *p, struct move *m, bool done)
{
    return message_pack("{so so so so sb sb}", "instance", message_text(p->settings->name), "from",
                        message_text(p->facts->cursor), "to", message_text(buf_text(&m->position)),
                        "effect", message_text(buf_text(&m->effect)), "skips", m->skips, "done",
                        done);
}

void probe_free_move(struct move *m)
{
    buf_free(&m->position);
    buf_free(&m->effect);
}

bool probe_survey(const struct probe *p, const char *read, struct survey *out, struct error *err)
{
    struct source_context context;
    struct filter *filter = open_context(p, &context, err);
    bool good = filter && sources_for(p->settings)->survey(&context, read, cursor_of(p), out, err);
    filter_free(filter);
    return good;
}
