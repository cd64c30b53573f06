#include "source/mysql/row/decoder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/dump.h"
#include "source/mysql/binlog/inflate.h"
#include "source/mysql/row/image.h"
#include "source/mysql/row/rows_event.h"

struct mysql_decoder {
    const struct source_context *context;
    struct mysql_value_format format;
    bool dropped[EVENT_DELETE + 1]; /* by filter.rows and filter.dml.* */
    struct mysql_decoder_hooks hooks;
    struct mysql_table_cache mapped;
    struct binlog_image before, after;
    struct buf inflated;
    struct entry entry;          /* for the event in hand */
    struct read_back *read_back; /* the same, or NULL */
    bool decoding;
};

struct mysql_decoder *mysql_decoder_new(const struct source_context *context,
                                        const struct mysql_server_info *server, struct error *err)
{
    const struct instance_settings *s = context->settings;
    const struct mysql_charset *latin1 = NULL;
    if (s->connection_charset && !(latin1 = mysql_charset_find_java(s->connection_charset))) {
        error_set(err, "canal.instance.connectionCharset is \"%s\", which canald cannot decode",
                  s->connection_charset);
        error_hint(err, "Set it to UTF-8, or to the character set that latin1 columns hold.");
        return NULL;
    }
    struct time_zone *zone = timezone_open(s->timezone, err);
    if (!zone)
        return NULL;

    struct mysql_decoder *d = xcalloc(1, sizeof *d);
    d->context = context;
    d->entry.type = ENTRY_ROWDATA;
    d->format = (struct mysql_value_format){
        .sql = s->sql_values,
        .server = server,
        .zone = zone,
        .latin1 = latin1,
        .max_json_depth = (uint64_t)s->max_json_depth,
        .max_inflated_bytes = (uint64_t)s->max_inflated_bytes,
    };
    d->dropped[EVENT_INSERT] = s->filter.rows || s->filter.dml_insert;
    d->dropped[EVENT_UPDATE] = s->filter.rows || s->filter.dml_update;
    d->dropped[EVENT_DELETE] = s->filter.rows || s->filter.dml_delete;
    return d;
}

void mysql_decoder_free(struct mysql_decoder *d)
{
    if (!d)
        return;
    timezone_free(d->format.zone);
    mysql_table_cache_free(&d->mapped);
    binlog_image_free(&d->before);
    binlog_image_free(&d->after);
    buf_free(&d->inflated);
    free(d);
}

void mysql_decoder_set_hooks(struct mysql_decoder *d, const struct mysql_decoder_hooks *hooks)
{
    d->hooks = *hooks;
}

void mysql_decoder_forget_ids(struct mysql_decoder *d)
{
    mysql_table_cache_forget_checks(&d->mapped);
}

bool mysql_decoder_table_map(struct mysql_decoder *d, struct span body, struct error *err)
{
    return mysql_table_cache_add(&d->mapped, d->context->filter, body, err);
}

/* A system-versioned table keeps its past versions as rows that SELECT does not show. Their coming
 * and going is no change, and a row that becomes one is deleted. */
static enum entry_event visible_change(const struct mysql_decoder *d,
                                       const struct mysql_row_codec *plan, enum entry_event change)
{
    if (binlog_image_is_history(change == EVENT_INSERT ? &d->after : &d->before, plan))
        return EVENT_NONE;
    if (change == EVENT_UPDATE && binlog_image_is_history(&d->after, plan))
        change = EVENT_DELETE;
    return d->dropped[change] ? EVENT_NONE : change;
}

static ALWAYS_INLINE bool read_row(struct mysql_decoder *d, struct binlog_image_reading *r,
                                   enum entry_event change, struct error *err)
{
    size_t left = r->rows.left;
    if (change != EVENT_INSERT && !binlog_image_read(&d->before, r, NULL, err))
        return false;
    if (change != EVENT_DELETE &&
        !binlog_image_read(&d->after, r, change == EVENT_UPDATE ? &d->before : NULL, err))
        return false;
    return left == 0 || r->rows.left < left ||
           error_fatal(err, "event-malformed", "a rows event has data but no columns");
}

/* MariaDB leaves generated columns out of the after image. MySQL 8 may log changes to a document,
 * which are of no use if the before image lacks that; see binlog_image_lacks for its other updates.
 */
static bool may_lack_values(const struct mysql_decoder *d, const struct mysql_row_codec *plan,
                            const struct binlog_rows_event *e)
{
    const struct mysql_server_info *server = d->format.server;
    if (e->change != EVENT_UPDATE || !d->hooks.begin_read_back || d->dropped[EVENT_UPDATE] ||
        (!server->mariadb && server->version < 80000))
        return false;
    struct span present = server->mariadb ? e->present_after : e->present;
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->fields[i].readable && !binlog_bit_at(present, i))
            return true;
    }
    return false;
}

/* A row that becomes a past version is delivered as a DELETE, without its after image. */
static enum mysql_image_lack row_lacks(const struct mysql_decoder *d,
                                       const struct mysql_row_codec *plan)
{
    if (plan->row_end && binlog_image_is_history(&d->after, plan))
        return MYSQL_LACKS_NOTHING;
    return d->format.server->mariadb ? MYSQL_LACKS_ALL
                                     : binlog_image_lacks(&d->after, &d->before, plan);
}

static bool pass_without_key(struct mysql_decoder *d, struct mysql_cached_table *t, const char *why,
                             struct error *err)
{
    const struct source_context *context = d->context;
    static const char cause[] = "the log lacks generated columns or JSON documents of an update";
    bool ignored;
    if (!filter_ignores_missing_rows(context->filter, t->name, &ignored, err))
        return false;
    if (!ignored && !context->observer) {
        error_fatal(err, "key-missing", "%s, and %s", cause, why);
        return mysql_row_codec_hint_key(err);
    }
    if (!t->warned)
        log_warning(context->settings->name,
                    "table %s.%s: %s, and %s; its updates pass without them", t->name.schema,
                    t->name.table, cause, why);
    t->warned = true;
    context->progress->statements++;
    return true;
}

/* Goes through the rows in advance, and decodes their keys alone, be those delivered or not. Sets
 * *any if a row lacks values, and adds such rows to d->read_back, if there is one. */
static bool find_lacking(struct mysql_decoder *d, const struct mysql_row_codec *plan,
                         const struct binlog_rows_event *e, const struct read_back_columns *columns,
                         bool *any, struct error *err)
{
    size_t size = sizeof *plan + plan->count * sizeof *plan->fields;
    struct mysql_row_codec *keys = memcpy(xmalloc(size), plan, size);
    for (size_t i = 0; i < plan->count; i++)
        keys->fields[i].wanted = false;
    for (size_t i = 0; i < columns->key_count; i++)
        keys->fields[columns->key[i].index].wanted = true;
    binlog_image_begin(&d->before, keys, e->present);
    binlog_image_begin(&d->after, keys, e->present_after);
    struct binlog_image_reading r = { keys, &d->format, input_over(e->images), true,
                                      e->partial_json };
    bool good = true;
    while (r.rows.left > 0 && (good = read_row(d, &r, EVENT_UPDATE, err))) {
        if (row_lacks(d, plan) == MYSQL_LACKS_NOTHING)
            continue;
        *any = true;
        if (d->read_back)
            read_back_add(d->read_back, d->before.values, d->after.values);
    }
    free(keys);
    return good;
}

/* DDL may have overtaken the read. The next run then starts from the table's new structure. */
static bool retry_read_back(struct error *err)
{
    if (!oversize_is_no_memory(err)) {
        err->transient = true;
        err->code = NULL;
    }
    return error_prefix(err, "cannot read back the columns that the log lacks");
}

/* Sets d->read_back if the event's rows are to be filled from it. */
static bool begin_read_back(struct mysql_decoder *d, struct mysql_cached_table *t,
                            const struct binlog_rows_event *e, struct error *err)
{
    struct read_back_columns columns = { 0 };
    bool any = d->format.server->mariadb && !t->plan->row_end;
    if (!any && !find_lacking(d, t->plan, e, &columns, &any, err))
        return false;
    if (any && !d->hooks.begin_read_back(d->hooks.arg, t, &d->read_back, &columns, err))
        return retry_read_back(err);
    if (d->read_back)
        return find_lacking(d, t->plan, e, &columns, &any, err);
    return columns.missing_count == 0 ||
           pass_without_key(d, t, "there is no key by which to read them back", err);
}

static bool fill_row(struct mysql_decoder *d, struct mysql_cached_table *t,
                     const struct binlog_rows_event *e, struct error *err)
{
    enum mysql_image_lack lack = row_lacks(d, t->plan);
    bool lost = false;
    if (lack != MYSQL_LACKS_NOTHING && !read_back_fill(d->read_back, d->after.values, &lost, err))
        return retry_read_back(err);
    for (size_t i = 0; lack == MYSQL_LACKS_CHANGED && i < t->plan->count; i++) {
        if (!binlog_bit_at(e->present_after, i))
            d->after.values[i].state = VALUE_ABSENT;
    }
    return !lost ||
           pass_without_key(d, t, "its key does not find a single row to read them from", err);
}

/* Leaves the last entry in the making. Sets *refused if it is the sink that fails. */
static bool send_rows(struct mysql_decoder *d, struct mysql_cached_table *t,
                      const struct binlog_rows_event *e, bool *refused, struct error *err)
{
    const struct mysql_row_codec *plan = t->plan;
    struct entry *entry = &d->entry;
    struct emitter *emitter = d->context->emitter;
    struct binlog_image_reading r = { plan, &d->format, input_over(e->images),
                                      e->change == EVENT_UPDATE, e->partial_json };
    /* A minimal image of a row that has only defaults takes no bytes at all. */
    bool blank_row = e->change == EVENT_INSERT && d->after.present_count == 0;
    for (; r.rows.left > 0 || blank_row; blank_row = false) {
        if (!read_row(d, &r, e->change, err) || (d->read_back && !fill_row(d, t, e, err)))
            return false;
        enum entry_event change = plan->row_end ? visible_change(d, plan, e->change) : e->change;
        if (change == EVENT_NONE)
            continue;
        if (change != entry->event && (*refused = !emitter_rows(emitter, entry)))
            return false;
        entry->event = change;
        if (emitter_row(emitter, plan->layout, change == EVENT_INSERT ? NULL : d->before.values,
                        change == EVENT_DELETE ? NULL : d->after.values) &&
            r.rows.left > 0 && (*refused = !emitter_rows(emitter, entry)))
            return false;
    }
    return true;
}

static bool decode_event(struct mysql_decoder *d, struct mysql_cached_table *t,
                         struct binlog_rows_event *e, bool *refused, struct error *err)
{
    const struct mysql_row_codec *plan = t->plan;
    if (e->column_count != plan->count)
        return error_fatal(err, "event-malformed",
                           "a rows event and its TABLE_MAP differ in width");
    if (e->compressed && !binlog_inflate_packed(e->images, d->format.max_inflated_bytes,
                                                &d->inflated, &e->images, err))
        return false;
    d->read_back = NULL;
    if (plan->any_readable && may_lack_values(d, plan, e) && !begin_read_back(d, t, e, err))
        return false;
    if (e->change != EVENT_INSERT)
        binlog_image_begin(&d->before, plan, e->present);
    if (e->change != EVENT_DELETE)
        binlog_image_begin(&d->after, plan, e->present_after);
    bool sent = send_rows(d, t, e, refused, err);
    if (e->change != EVENT_INSERT)
        binlog_image_end(&d->before, plan);
    if (e->change != EVENT_DELETE)
        binlog_image_end(&d->after, plan);
    if (e->compressed)
        buf_clear(&d->inflated);
    /* The values of a huge row have been freed by now, which makes room for its copy in the ring.
     */
    *refused |= sent && !emitter_rows(d->context->emitter, &d->entry);
    return sent && !*refused;
}

static void count_skip(const struct mysql_decoder *d, struct table_name name,
                       const struct entry_origin *origin, const char *why)
{
    log_warning(d->context->settings->name,
                "skipped rows of %s.%s at %.*s:%" PRIu64 " by order: %s", name.schema, name.table,
                (int)origin->file.size, origin->file.data, origin->offset, why);
    d->context->progress->skips++;
}

static bool check_table(struct mysql_decoder *d, struct mysql_cached_table *t, uint64_t id,
                        const struct entry_origin *origin, struct error *err)
{
    struct error why;
    t->refused = d->hooks.check_table && !d->hooks.check_table(d->hooks.arg, t, id, origin, &why);
    t->checked_id = id;
    if (!t->refused || (!why.transient && d->context->settings->filter.table_error))
        return true;
    *err = why;
    return false;
}

/* Leaves t without a plan if its rows are to be skipped. */
static bool renew_plan(struct mysql_decoder *d, struct mysql_cached_table *t, uint64_t id,
                       const struct entry_origin *origin, struct error *err)
{
    const struct history *history = d->context->history;
    if ((t->checked_id != id || t->history_version != history_version(history)) &&
        !check_table(d, t, id, origin, err))
        return false;
    if (t->plan && !t->refused && t->history_version == history_version(history))
        return true;
    t->history_version = history_version(history);
    if (t->refused) {
        mysql_table_cache_set_plan(&d->mapped, t, NULL);
        count_skip(d, t->name, origin, "the source's catalog differs from the schema history");
        return true;
    }
    struct error why;
    bool skip;
    mysql_table_cache_set_plan(
        &d->mapped, t,
        mysql_row_codec_new(d->context, &d->format, t->name, t->description, &skip, &why));
    if (skip)
        count_skip(d, t->name, origin, why.cause);
    else if (!t->plan)
        *err = why;
    return t->plan || skip;
}

static bool name_table(const struct mysql_decoder *d, struct table_name name, struct error *err)
{
    bool needs_remedy = !*err->remedy && !err->transient && err->code;
    if (needs_remedy && strcmp(err->code, "table-mismatch") == 0)
        mysql_row_codec_hint(d->context, name, err);
    else if (needs_remedy)
        error_hint(err, "Check the log with mysqlbinlog. To go on without this table, add it to "
                        "canal.instance.filter.black.regex.");
    return error_prefix(err, "table %s.%s", name.schema, name.table);
}

static bool within_limits(const struct mysql_decoder *d, const struct binlog_event *event,
                          const struct binlog_rows_event *e, struct error *err)
{
    const struct instance_settings *settings = d->context->settings;
    if (event->header.left_out > 0)
        return binlog_dump_refuse_event(settings, event, err);
    uint64_t size = e->compressed ? binlog_inflate_size(e->images) : 0;
    return oversize_allows(settings, size, true) ||
           oversize_refuse(settings, "a rows event", size, true, err);
}

static bool deliver(struct mysql_decoder *d, struct mysql_cached_table *t,
                    const struct binlog_event *event, struct binlog_rows_event *e,
                    const struct entry_origin *origin, struct error *err)
{
    /* An update of a system-versioned table may turn out to be a delete. */
    bool dropped = d->dropped[e->change];
    if (dropped &&
        (e->change != EVENT_UPDATE || d->dropped[EVENT_DELETE] || !d->format.server->mariadb))
        return true;
    bool fresh = t->plan && t->checked_id == e->table_id &&
                 t->history_version == history_version(d->context->history);
    if (!fresh && !renew_plan(d, t, e->table_id, origin, err))
        return name_table(d, t->name, err);
    if (!t->plan || (dropped && !t->plan->row_end))
        return true;
    d->entry.event = e->change;
    d->entry.origin = *origin;
    d->entry.schema = span_of(t->name.schema);
    d->entry.table = span_of(t->name.table);
    d->entry.table_id = e->table_id;
    if (!within_limits(d, event, e, err))
        return oversize_name_table(d->entry.schema, d->entry.table, err);
    bool refused = false;
    d->decoding = true;
    bool decoded = decode_event(d, t, e, &refused, err);
    d->decoding = false;
    return decoded || (!refused && name_table(d, t->name, err));
}

bool mysql_decoder_name_abandoned(const struct mysql_decoder *d, struct error *err)
{
    if (d->decoding)
        oversize_name_table(d->entry.schema, d->entry.table, err);
    return d->decoding;
}

bool mysql_decoder_rows(struct mysql_decoder *d, const struct binlog_event *event,
                        const struct entry_origin *origin, struct error *err)
{
    struct binlog_rows_event e;
    unsigned type = event->header.type;
    if (!binlog_rows_event_parse(type, event->body, &e))
        return error_fatal(err, "event-malformed", "a rows event of type %u is damaged", type);
    struct mysql_cached_table *t = mysql_table_cache_find(&d->mapped, e.table_id);
    /* A server may end a statement with an event that has neither table nor rows. */
    if (!t && e.images.size > 0)
        return error_fatal(err, "event-malformed",
                           "no TABLE_MAP precedes the rows of table id %" PRIu64, e.table_id);
    bool done = !t || !t->wanted || deliver(d, t, event, &e, origin, err);
    if (e.flags & BINLOG_ROWS_END_STATEMENT)
        mysql_table_cache_end_statement(&d->mapped);
    return done;
}
