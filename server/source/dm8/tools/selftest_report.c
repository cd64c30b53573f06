/* The file is a capture with more kinds of line, so that canalctl dm8 replay reads it. Each line is
 * flushed, so that a run that is killed leaves what it had found. */
#include "source/dm8/tools/selftest_report.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/tools/capture_format.h"

static void write_line(struct dm8_report *r, json_t *line)
{
    if (r->early) {
        json_array_append(r->early, line);
    } else if (r->file) {
        json_dumpf(line, r->file, JSON_COMPACT);
        putc('\n', r->file);
        fflush(r->file);
    }
    json_decref(line);
}

bool dm8_report_open(struct dm8_report *r, const char *path, struct error *err)
{
    bool piped = path && strcmp(path, "-") == 0;
    *r = (struct dm8_report){ .terminal = piped ? stderr : stdout };
    if (!path)
        return true;
    r->file = piped ? fdopen(dup(STDOUT_FILENO), "w") : fopen(path, "we");
    if (!r->file)
        return error_set(err, "cannot create %s: %m", path);
    r->early = xcheck(json_array());
    return true;
}

void dm8_report_begin(struct dm8_report *r, struct dm8_syntax syntax)
{
    json_t *early = r->early;
    if (!early)
        return;
    r->early = NULL;
    write_line(r, dm8_header_to_json(syntax));
    for (size_t i = 0; i < json_array_size(early); i++)
        write_line(r, json_incref(json_array_get(early, i)));
    json_decref(early);
}

void dm8_report_add(struct dm8_report *r, const char *key, json_t *value)
{
    write_line(r, xcheck(json_pack("{so?}", key, value)));
}

/* The parts of why that may go into the file. The ODBC layer in db/ ends the text of a driver's
 * error with its number and its SQLSTATE. */
static json_t *numbers_of(const struct error *why)
{
    if (!why)
        return NULL;
    json_t *numbers = xcheck(json_pack("{ss*}", "code", why->code));
    const char *tail = strrchr(why->cause, '(');
    char number[12], state[6];
    if (tail && sscanf(tail, "(code %11[-0-9], SQLSTATE %5[0-9A-Z])", number, state) == 2) {
        json_object_set_new(numbers, "number", json_integer(strtoll(number, NULL, 10)));
        json_object_set_new(numbers, "sqlstate", json_string(state));
    }
    return numbers;
}

bool dm8_report_close(struct dm8_report *r, const char *ending, const struct error *failure,
                      struct error *err)
{
    if (!r->file)
        return true;
    dm8_report_begin(r, (struct dm8_syntax){ 0 });
    dm8_report_add(r, "end", json_pack("{ss so*}", "text", ending, "error", numbers_of(failure)));
    bool written = !ferror(r->file);
    return (fclose(r->file) == 0 && written) || error_set(err, "cannot write the report: %m");
}

void dm8_report_result(struct dm8_report *r, enum check_level level, const char *subject,
                       const struct error *why, const char *format, ...)
{
    static const char *const labels[] = { "ok", "warning", "FAILED" };
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    struct buf line = { 0 };
    utf8_add_printable(&line, span_of(text));
    dm8_report_add(r, "finding",
                   json_pack("{ss ss ss so*}", "level", labels[level], "subject", subject, "text",
                             buf_text(&line), "error", numbers_of(why)));
    if (why) {
        buf_add_text(&line, ": ");
        utf8_add_printable(&line, span_of(why->cause));
    }
    fprintf(r->terminal, "%-8s %s: %s\n", labels[level], subject, buf_text(&line));
    fflush(r->terminal);
    buf_free(&line);
    r->failures += level == CHECK_LEVEL_FAILED;
}
