#include "source/missing_rows.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/write_batch.h"
#include "source/source.h"

void missing_rows_clear(struct missing_rows *m)
{
    map_clear(&m->tables, NULL);
    buf_free(&m->id);
    m->unnamed = false;
    m->cause[0] = m->ignored[0] = '\0';
}

__attribute__((format(printf, 3, 0))) static void note_cause(struct missing_rows *m, bool ignored,
                                                             const char *format, va_list args)
{
    char *cause = ignored ? m->ignored : m->cause;
    if (!cause[0])
        vsnprintf(cause, sizeof m->cause, format, args);
}

bool missing_rows_add(struct missing_rows *m, const struct filter *filter, struct table_name name,
                      struct error *err, const char *format, ...)
{
    bool included, ignored;
    if (!filter_table(filter, name, &included, err) ||
        !filter_ignores_missing_rows(filter, name, &ignored, err))
        return false;
    if (!included)
        return true;
    va_list args;
    va_start(args, format);
    note_cause(m, ignored, format, args);
    va_end(args);
    if (ignored)
        return true;
    struct buf key = { 0 };
    map_put(&m->tables, table_name_key(&key, name), m);
    buf_free(&key);
    return true;
}

bool missing_rows_add_unnamed(struct missing_rows *m, const struct filter *filter,
                              struct table_name through, struct error *err, const char *format, ...)
{
    bool ignored;
    if (!filter_ignores_missing_rows(filter, through, &ignored, err))
        return false;
    va_list args;
    va_start(args, format);
    note_cause(m, ignored, format, args);
    va_end(args);
    m->unnamed |= !ignored;
    return true;
}

static struct buf skip_key(struct span id)
{
    struct buf key = { 0 };
    buf_add_text(&key, "skip/");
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

bool missing_rows_enforce(struct missing_rows *m, const struct source_context *context,
                          struct span id, const char *position, struct error *err)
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
    missing_rows_clear(m);
    return allowed;
}
