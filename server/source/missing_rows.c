#include "source/missing_rows.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/write_batch.h"
#include "source/note.h"
#include "source/source.h"

void missing_rows_clear(struct missing_rows *m)
{
    map_clear(&m->tables, NULL);
    buf_free(&m->id);
    buf_free(&m->changes);
    m->unnamed = false;
    m->cause[0] = m->ignored[0] = '\0';
}

/* A transaction may make the same change any number of times. */
void missing_rows_copy_changes(struct missing_rows *m, struct span changes)
{
    if (!m->changes.data || !memmem(m->changes.data, m->changes.size, changes.data, changes.size))
        buf_add_span(&m->changes, changes);
}

static void store_change(struct missing_rows *m, const struct missing_change *change,
                         const char *cause)
{
    struct buf b = { 0 };
    buf_add_byte(&b, (uint8_t)change->event);
    buf_add_byte(&b, change->unnamed);
    buf_add_byte(&b, change->despite_switches);
    name_list_add_table(&b, change->name);
    name_list_add_optional_table(&b, change->unless_included);
    buf_add_counted(&b, 4, change->schemas);
    name_list_add(&b, cause);
    missing_rows_copy_changes(m, buf_span(&b));
    buf_free(&b);
}

bool missing_rows_next_change(struct input *changes, struct missing_change *change,
                              const char **cause)
{
    uint64_t event, unnamed, despite_switches;
    if (!input_le(changes, 1, &event) || event > EVENT_XAROLLBACK ||
        !input_le(changes, 1, &unnamed) || !input_le(changes, 1, &despite_switches))
        return false;
    *change = (struct missing_change){ .event = (enum entry_event)event,
                                       .unnamed = unnamed,
                                       .despite_switches = despite_switches };
    return name_list_next_table(changes, &change->name) &&
           name_list_next_optional_table(changes, &change->unless_included) &&
           !change->unless_included.schema == !change->unless_included.table &&
           input_counted(changes, 4, &change->schemas) && name_list_next(changes, cause);
}

/* Sets *wanted to whether the change counts, leaving change->unless_included aside. If it does not,
 * it counts under no narrower filter either. */
static bool is_wanted(const struct source_context *context, const struct missing_change *change,
                      bool *wanted, struct error *err)
{
    const char *schema;
    *wanted = false;
    if (!change->despite_switches && filter_drops_rows(&context->settings->filter, change->event))
        return true;
    *wanted = change->schemas.size == 0;
    for (struct input in = input_over(change->schemas); !*wanted && name_list_next(&in, &schema);) {
        if (!filter_may_match_schema(context->filter, schema, wanted, err))
            return false;
    }
    return !*wanted || change->unnamed || filter_table(context->filter, change->name, wanted, err);
}

/* Has a wanted change stop the instance, unless the filter allows it. */
static bool count_change(struct missing_rows *m, const struct filter *filter,
                         const struct missing_change *change, const char *cause, struct error *err)
{
    bool included = false, ignored;
    if (change->unless_included.table &&
        !filter_table(filter, change->unless_included, &included, err))
        return false;
    if (included)
        return true;
    if (!filter_ignores_missing_rows(filter, change->name, &ignored, err))
        return false;
    char *first = ignored ? m->ignored : m->cause;
    if (!first[0])
        snprintf(first, sizeof m->cause, "%s", cause);
    m->unnamed |= change->unnamed && !ignored;
    if (ignored || change->unnamed)
        return true;
    struct buf key = { 0 };
    map_put(&m->tables, table_name_key(&key, change->name), m);
    buf_free(&key);
    return true;
}

bool missing_rows_add(struct missing_rows *m, const struct source_context *context,
                      struct missing_change change, struct error *err, const char *format, ...)
{
    bool wanted;
    if (!is_wanted(context, &change, &wanted, err))
        return false;
    if (!wanted)
        return true;
    char cause[sizeof m->cause];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    store_change(m, &change, cause);
    return count_change(m, context->filter, &change, cause, err);
}

bool missing_rows_may_exclude(const struct source_context *context, struct table_name name,
                              bool *may, struct error *err)
{
    bool included = false;
    if (!emitter_notes(context->emitter) && !filter_table(context->filter, name, &included, err))
        return false;
    *may = !included;
    return true;
}

static struct buf skip_key(struct span id)
{
    struct buf key = { 0 };
    buf_add_text(&key, HISTORY_SKIPS);
    buf_add_span(&key, id);
    return key;
}

void missing_rows_request_skip(const struct missing_rows *m, struct buf *changes)
{
    struct buf key = skip_key(buf_span(&m->id));
    write_batch_add(changes, buf_span(&key), span_of("1"));
    buf_free(&key);
}

/* Drops the request to skip the transaction id from h. Returns whether there was one. */
static bool consume_skip_request(struct history *h, struct span id)
{
    struct buf key = skip_key(id);
    bool requested = history_get(h, buf_span(&key)).data != NULL;
    history_drop(h, buf_span(&key));
    buf_free(&key);
    return requested;
}

static bool refuse(const struct missing_rows *m, const char *instance, const char *position,
                   struct error *err)
{
    char others[64] = "";
    if (m->tables.count + m->unnamed > 1)
        snprintf(others, sizeof others, " (%zu%s tables in all)", m->tables.count,
                 m->unnamed ? " or more" : "");
    error_fatal(err, "rows-missing", "at %s: the source did not log the rows of a change: %s%s",
                position, m->cause, others);
    return error_hint(err,
                      "To go on and send the present rows of its tables, run canalctl resume %s "
                      "--resend; to go on without them, use --skip. To let such changes pass "
                      "always, name the tables in canald.missing.rows.ignore.",
                      instance);
}

/* As missing_rows_enforce, for a destination for which some change counts. */
static bool decide(struct missing_rows *m, const struct source_context *context, struct span id,
                   const char *position, struct error *err)
{
    const char *instance = context->settings->name;
    bool requested = consume_skip_request(context->history, id);
    /* An observer (see struct source_context) has no consumer to protect, and nobody can resume
     * it. */
    bool allowed = !m->cause[0] || requested || context->observer;
    if (requested)
        emitter_note_skip(context->emitter);
    if (allowed) {
        log_warning(instance, "at %s: continuing without the rows of a change, as %s allows: %s",
                    position, m->cause[0] ? "canalctl resume" : "canald.missing.rows.ignore",
                    m->cause[0] ? m->cause : m->ignored);
        context->stats->statements++;
        context->stats->skips += m->cause[0] != '\0';
    } else {
        refuse(m, instance, position, err);
    }
    if (!allowed && context->missing_rows) {
        buf_add_span(&m->id, id);
        missing_rows_clear(context->missing_rows);
        *context->missing_rows = *m;
        *m = (struct missing_rows){ 0 };
    }
    return allowed;
}

bool missing_rows_enforce(struct missing_rows *m, const struct source_context *context,
                          struct span id, const char *position, struct error *err)
{
    bool allowed = !missing_rows_any(m) || context->shared || decide(m, context, id, position, err);
    if (allowed && m->changes.size > 0)
        note_add_enforce(emitter_notes(context->emitter), NOTE_MISSING_ROWS,
                         &(struct note_enforce){ id, position, buf_span(&m->changes) });
    missing_rows_clear(m);
    return allowed;
}

void missing_rows_note_undecoded(const struct source_context *context, struct map *warned,
                                 struct table_name name, bool unnamed, enum entry_event event,
                                 const struct error *why)
{
    const char *instance = context->settings->name;
    note_add_rows(emitter_notes(context->emitter),
                  &(struct note_rows){ ROWS_UNDECODED, event, name, unnamed, .code = why->code,
                                       .cause = why->cause });
    if (!context->shared)
        return;
    struct buf key = { 0 };
    if (!map_put(warned, table_name_key(&key, name), warned))
        log_warning(instance,
                    "the change log gets no rows of %s.%s: %s. A destination that wants them has "
                    "to read them from the source. See canalctl schema %s %s.%s.",
                    name.schema, name.table, why->cause, instance, name.schema, name.table);
    buf_free(&key);
}
