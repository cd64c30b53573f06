/* A rows event passes these steps:
 *
 * mysql_decoder_rows() finds the event's table in the cache. deliver_event() applies the filter's
 * switches, and has renew_codec() rebuild the table's codec if its id or the schema history has
 * changed. decode_event() inflates the event, and begins a read-back if the binlog lacks values of
 * an update. emit_rows() decodes each row's images and hands them to the emitter. */
#include "source/mysql/row/decoder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/missing_rows.h"
#include "source/mysql/binlog/dump.h"
#include "source/mysql/binlog/inflate.h"
#include "source/mysql/row/image.h"
#include "source/mysql/row/rows_event.h"
#include "source/note.h"

struct mysql_decoder {
    const struct source_context *context;
    struct mysql_value_format format;
    bool dropped[EVENT_DELETE + 1]; /* by filter.rows and filter.dml.* */
    struct mysql_decoder_hooks hooks;
    struct mysql_table_cache tables;
    struct map warned; /* for missing_rows_note_undecoded */
    struct binlog_image before, after;
    struct buf inflated;
    struct entry entry;          /* of the current event */
    struct read_back *read_back; /* of the current event, or NULL */
    bool decoding;               /* inside decode_event() */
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
    d->dropped[EVENT_INSERT] = filter_drops_rows(&s->filter, EVENT_INSERT);
    d->dropped[EVENT_UPDATE] = filter_drops_rows(&s->filter, EVENT_UPDATE);
    d->dropped[EVENT_DELETE] = filter_drops_rows(&s->filter, EVENT_DELETE);
    return d;
}

void mysql_decoder_free(struct mysql_decoder *d)
{
    if (!d)
        return;
    timezone_free(d->format.zone);
    mysql_table_cache_free(&d->tables);
    map_clear(&d->warned, NULL);
    binlog_image_free(&d->before);
    binlog_image_free(&d->after);
    buf_free(&d->inflated);
    free(d);
}

void mysql_decoder_set_hooks(struct mysql_decoder *d, const struct mysql_decoder_hooks *hooks)
{
    d->hooks = *hooks;
}

void mysql_decoder_reset_ids(struct mysql_decoder *d)
{
    mysql_table_cache_reset_checks(&d->tables);
}

bool mysql_decoder_table_map(struct mysql_decoder *d, struct span body, struct error *err)
{
    return mysql_table_cache_add(&d->tables, d->context->filter, body, err);
}

/* Returns the change that a consumer is to see, or EVENT_NONE. A system-versioned table keeps its
 * past versions as rows that SELECT does not show. Changes to those rows are skipped, and an update
 * that turns a current row into a past version is a delete. */
static enum entry_event visible_change(const struct mysql_decoder *d,
                                       const struct mysql_row_codec *codec, enum entry_event change)
{
    if (binlog_image_is_history(change == EVENT_INSERT ? &d->after : &d->before, codec))
        return EVENT_NONE;
    if (change == EVENT_UPDATE && binlog_image_is_history(&d->after, codec))
        change = EVENT_DELETE;
    return d->dropped[change] ? EVENT_NONE : change;
}

static ALWAYS_INLINE bool read_row(struct mysql_decoder *d, struct binlog_image_reader *r,
                                   enum entry_event change, struct error *err)
{
    size_t left = r->rows.left;
    if (change != EVENT_INSERT && !binlog_image_read(&d->before, r, NULL, err))
        return false;
    if (change != EVENT_DELETE &&
        !binlog_image_read(&d->after, r, change == EVENT_UPDATE ? &d->before : NULL, err))
        return false;
    if (left > 0 && r->rows.left >= left)
        return error_fatal(err, "event-malformed", "a rows event has data but no columns");
    return true;
}

/* Whether some rows of e may need values read back from the table. MariaDB leaves generated columns
 * out of the after image. MySQL 8 may log only the diffs of a JSON document, which are of no use if
 * the before image lacks the document; binlog_image_lacks() has its other cases. */
static bool may_lack_values(const struct mysql_decoder *d, const struct mysql_row_codec *codec,
                            const struct binlog_rows_event *e)
{
    const struct mysql_server_info *server = d->format.server;
    if (e->change != EVENT_UPDATE || !d->hooks.begin_read_back || d->dropped[EVENT_UPDATE] ||
        (!server->mariadb && server->version < 80000))
        return false;
    struct span present = server->mariadb ? e->present_after : e->present;
    for (size_t i = 0; i < codec->count; i++) {
        if (codec->columns[i].readable && !binlog_bit_at(present, i))
            return true;
    }
    return false;
}

/* Returns which values of the current row must be read back. A row that becomes a past version
 * needs none: it is delivered as a DELETE, without its after image. */
static enum mysql_image_lack row_lacks(const struct mysql_decoder *d,
                                       const struct mysql_row_codec *codec)
{
    if (codec->row_end && binlog_image_is_history(&d->after, codec))
        return MYSQL_LACKS_NOTHING;
    return d->format.server->mariadb ? MYSQL_LACKS_ALL
                                     : binlog_image_lacks(&d->after, &d->before, codec);
}

/* For an update whose missing values cannot be read back, for the reason why. Returns true if the
 * update may be delivered without them, and warns once for each table. */
static bool allow_missing_values(struct mysql_decoder *d, struct mysql_cached_table *t,
                                 const char *why, struct error *err)
{
    const struct source_context *context = d->context;
    static const char cause[] = "the binlog lacks generated columns or JSON documents of an update";
    bool ignored;
    if (!filter_ignores_missing_rows(context->filter, t->name, &ignored, err))
        return false;
    if (!ignored && !context->observer && !context->shared) {
        error_fatal(err, "key-missing", "%s, and %s", cause, why);
        return mysql_row_codec_hint_key(err);
    }
    note_add_rows(emitter_notes(context->emitter),
                  &(struct note_rows){ ROWS_INCOMPLETE, EVENT_UPDATE, t->name,
                                       .code = "key-missing", .cause = cause });
    if (context->shared)
        return true;
    if (!t->warned)
        log_warning(context->settings->name,
                    "table %s.%s: %s, and %s; its updates are delivered without them",
                    t->name.schema, t->name.table, cause, why);
    t->warned = true;
    context->stats->statements++;
    return true;
}

/* Goes through the rows of e before they are emitted, and decodes only their keys, even keys that
 * are not delivered. Sets *any if a row lacks values, and adds such rows to d->read_back unless
 * that is NULL. */
static bool find_incomplete_rows(struct mysql_decoder *d, const struct mysql_row_codec *codec,
                                 const struct binlog_rows_event *e,
                                 const struct read_back_columns *columns, bool *any,
                                 struct error *err)
{
    size_t size = sizeof *codec + codec->count * sizeof *codec->columns;
    struct mysql_row_codec *keys = memcpy(xmalloc(size), codec, size);
    for (size_t i = 0; i < codec->count; i++)
        keys->columns[i].delivered = false;
    for (size_t i = 0; i < columns->key_count; i++)
        keys->columns[columns->key[i].index].delivered = true;
    binlog_image_begin(&d->before, keys, e->present);
    binlog_image_begin(&d->after, keys, e->present_after);
    struct binlog_image_reader r = { keys, &d->format, input_over(e->images), true,
                                     e->partial_json };
    bool good = true;
    while (r.rows.left > 0 && (good = read_row(d, &r, EVENT_UPDATE, err))) {
        if (row_lacks(d, codec) == MYSQL_LACKS_NOTHING)
            continue;
        *any = true;
        if (d->read_back)
            read_back_add(d->read_back, d->before.values, d->after.values);
    }
    free(keys);
    return good;
}

/* Makes a failed read-back a transient error, and returns false. DDL may have changed the table
 * since the event; the reader's next attempt then starts from the new table definition. */
static bool fail_read_back(struct error *err)
{
    if (!oversize_is_no_memory(err)) {
        err->transient = true;
        err->code = NULL;
    }
    return error_prefix(err, "cannot read back the columns that the binlog lacks");
}

/* Sets d->read_back if the rows of e lack values that can be read from the table. */
static bool begin_read_back(struct mysql_decoder *d, struct mysql_cached_table *t,
                            const struct binlog_rows_event *e, struct error *err)
{
    struct read_back_columns columns = { 0 };
    bool any = d->format.server->mariadb && !t->codec->row_end;
    if (!any && !find_incomplete_rows(d, t->codec, e, &columns, &any, err))
        return false;
    if (any && !d->hooks.begin_read_back(d->hooks.arg, t, &d->read_back, &columns, err))
        return fail_read_back(err);
    if (d->read_back)
        return find_incomplete_rows(d, t->codec, e, &columns, &any, err);
    if (columns.missing_count == 0)
        return true;
    return allow_missing_values(d, t, "there is no key by which to read them back", err);
}

static bool fill_row(struct mysql_decoder *d, struct mysql_cached_table *t,
                     const struct binlog_rows_event *e, struct error *err)
{
    enum mysql_image_lack lack = row_lacks(d, t->codec);
    bool lost = false;
    if (lack != MYSQL_LACKS_NOTHING && !read_back_fill(d->read_back, d->after.values, &lost, err))
        return fail_read_back(err);
    for (size_t i = 0; lack == MYSQL_LACKS_CHANGED && i < t->codec->count; i++) {
        if (!binlog_bit_at(e->present_after, i))
            d->after.values[i].state = VALUE_ABSENT;
    }
    if (!lost)
        return true;
    return allow_missing_values(d, t, "its key does not find a single row to read them from", err);
}

/* Leaves the last entry open, for the caller to finish with emitter_rows(). Sets *emit_failed, and
 * not err, if the emitter fails. */
static bool emit_rows(struct mysql_decoder *d, struct mysql_cached_table *t,
                      const struct binlog_rows_event *e, bool *emit_failed, struct error *err)
{
    const struct mysql_row_codec *codec = t->codec;
    struct entry *entry = &d->entry;
    struct emitter *emitter = d->context->emitter;
    struct binlog_image_reader r = { codec, &d->format, input_over(e->images),
                                     e->change == EVENT_UPDATE, e->partial_json };
    /* A minimal image of a row that has only defaults takes no bytes at all. */
    bool empty_row = e->change == EVENT_INSERT && d->after.present_count == 0;
    for (; r.rows.left > 0 || empty_row; empty_row = false) {
        if (!read_row(d, &r, e->change, err) || (d->read_back && !fill_row(d, t, e, err)))
            return false;
        enum entry_event change = codec->row_end ? visible_change(d, codec, e->change) : e->change;
        if (change == EVENT_NONE)
            continue;
        if (change != entry->event && (*emit_failed = !emitter_rows(emitter, entry)))
            return false;
        entry->event = change;
        if (emitter_row(emitter, codec->layout, change == EVENT_INSERT ? NULL : d->before.values,
                        change == EVENT_DELETE ? NULL : d->after.values) &&
            r.rows.left > 0 && (*emit_failed = !emitter_rows(emitter, entry)))
            return false;
    }
    return true;
}

static bool decode_event(struct mysql_decoder *d, struct mysql_cached_table *t,
                         struct binlog_rows_event *e, bool *emit_failed, struct error *err)
{
    const struct mysql_row_codec *codec = t->codec;
    if (e->column_count != codec->count)
        return error_fatal(err, "event-malformed",
                           "a rows event and its TABLE_MAP differ in width");
    if (e->compressed && !binlog_inflate_packed(e->images, d->format.max_inflated_bytes,
                                                &d->inflated, &e->images, err))
        return false;
    d->read_back = NULL;
    if (codec->any_readable && may_lack_values(d, codec, e) && !begin_read_back(d, t, e, err))
        return false;
    if (e->change != EVENT_INSERT)
        binlog_image_begin(&d->before, codec, e->present);
    if (e->change != EVENT_DELETE)
        binlog_image_begin(&d->after, codec, e->present_after);
    bool emitted = emit_rows(d, t, e, emit_failed, err);
    if (e->change != EVENT_INSERT)
        binlog_image_end(&d->before, codec);
    if (e->change != EVENT_DELETE)
        binlog_image_end(&d->after, codec);
    if (e->compressed)
        buf_clear(&d->inflated);
    /* binlog_image_end() has freed the values of a huge row, which makes room for the row's copy in
     * the ring. */
    *emit_failed |= emitted && !emitter_rows(d->context->emitter, &d->entry);
    return emitted && !*emit_failed;
}

static void skip_event(struct mysql_decoder *d, struct table_name name, enum entry_event change,
                       const struct entry_origin *origin, const struct error *why)
{
    bool may_delete = change == EVENT_UPDATE && d->format.server->mariadb; /* a versioned row */
    missing_rows_note_undecoded(d->context, &d->warned, name, false,
                                may_delete ? EVENT_NONE : change, why);
    if (d->context->shared)
        return;
    log_warning(d->context->settings->name,
                "skipped rows of %s.%s at %.*s:%" PRIu64 " as configured: %s", name.schema,
                name.table, (int)origin->file.size, origin->file.data, origin->offset, why->cause);
    d->context->stats->skips++;
}

/* Calls the check_table hook, and records in t->refused whether it failed. Returns false if the
 * failure is an error, and true if the table's rows are skipped instead. */
static bool check_table(struct mysql_decoder *d, struct mysql_cached_table *t, uint64_t id,
                        const struct entry_origin *origin, struct error *err)
{
    struct error why;
    t->refused = d->hooks.check_table && !d->hooks.check_table(d->hooks.arg, t, id, origin, &why);
    t->checked_id = id;
    bool skips = d->context->settings->filter.table_error || d->context->shared;
    if (!t->refused || (!why.transient && skips))
        return true;
    *err = why;
    return false;
}

/* Brings t->codec up to date with the schema history. Leaves it NULL, and returns true, if the
 * table's rows are to be skipped. */
static bool renew_codec(struct mysql_decoder *d, struct mysql_cached_table *t,
                        const struct binlog_rows_event *e, const struct entry_origin *origin,
                        struct error *err)
{
    struct error why;
    const struct history *history = d->context->history;
    if ((t->checked_id != e->table_id || t->history_version != history_version(history)) &&
        !check_table(d, t, e->table_id, origin, err))
        return false;
    if (t->codec && !t->refused && t->history_version == history_version(history))
        return true;
    t->history_version = history_version(history);
    if (t->refused) {
        mysql_table_cache_set_codec(&d->tables, t, NULL);
        error_fatal(&why, "table-mismatch", "the source's catalog differs from the schema history");
        skip_event(d, t->name, e->change, origin, &why);
        return true;
    }
    bool skip;
    mysql_table_cache_set_codec(
        &d->tables, t,
        mysql_row_codec_new(d->context, &d->format, t->name, t->description, &skip, &why));
    if (skip)
        skip_event(d, t->name, e->change, origin, &why);
    else if (!t->codec)
        *err = why;
    return t->codec || skip;
}

/* Adds the table's name to err, and a remedy if err has none. Returns false. */
static bool add_table_to_error(const struct mysql_decoder *d, struct table_name name,
                               struct error *err)
{
    bool needs_remedy = !*err->remedy && !err->transient && err->code;
    if (needs_remedy && strcmp(err->code, "table-mismatch") == 0)
        mysql_row_codec_hint(d->context, name, err);
    else if (needs_remedy)
        error_hint(err, "Check the binlog with mysqlbinlog. To go on without this table, add it to "
                        "canal.instance.filter.black.regex.");
    return error_prefix(err, "table %s.%s", name.schema, name.table);
}

static bool check_size_limits(const struct mysql_decoder *d, const struct binlog_event *event,
                              const struct binlog_rows_event *e, struct error *err)
{
    const struct instance_settings *settings = d->context->settings;
    if (event->header.left_out > 0)
        return binlog_dump_refuse_event(settings, event, err);
    uint64_t size = e->compressed ? binlog_inflate_size(e->images) : 0;
    if (oversize_allows(settings, size, true))
        return true;
    return oversize_refuse(settings, "a rows event", size, true, err);
}

static bool deliver_event(struct mysql_decoder *d, struct mysql_cached_table *t,
                          const struct binlog_event *event, struct binlog_rows_event *e,
                          const struct entry_origin *origin, struct error *err)
{
    /* An update of a system-versioned table may turn out to be a delete. */
    bool dropped = d->dropped[e->change];
    if (dropped &&
        (e->change != EVENT_UPDATE || d->dropped[EVENT_DELETE] || !d->format.server->mariadb))
        return true;
    bool current = t->codec && t->checked_id == e->table_id &&
                   t->history_version == history_version(d->context->history);
    if (!current && !renew_codec(d, t, e, origin, err))
        return add_table_to_error(d, t->name, err);
    if (!t->codec || (dropped && !t->codec->row_end))
        return true;
    d->entry.event = e->change;
    d->entry.origin = *origin;
    d->entry.schema = span_of(t->name.schema);
    d->entry.table = span_of(t->name.table);
    d->entry.table_id = e->table_id;
    if (!check_size_limits(d, event, e, err))
        return oversize_name_table(d->entry.schema, d->entry.table, err);
    bool emit_failed = false;
    d->decoding = true;
    bool decoded = decode_event(d, t, e, &emit_failed, err);
    d->decoding = false;
    if (!decoded && !emit_failed)
        return add_table_to_error(d, t->name, err);
    return decoded;
}

bool mysql_decoder_add_aborted_table(const struct mysql_decoder *d, struct error *err)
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
    struct mysql_cached_table *t = mysql_table_cache_find(&d->tables, e.table_id);
    /* A server may end a statement with an event that has neither table nor rows. */
    if (!t && e.images.size > 0)
        return error_fatal(err, "event-malformed",
                           "no TABLE_MAP precedes the rows of table id %" PRIu64, e.table_id);
    bool done = !t || !t->included || deliver_event(d, t, event, &e, origin, err);
    if (e.flags & BINLOG_ROWS_END_STATEMENT)
        mysql_table_cache_end_statement(&d->tables);
    return done;
}
