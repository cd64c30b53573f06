#include "source/remedy.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/buf.h"

bool remedy_add_seek(struct error *err, const char *instance, const char *format, ...)
{
    char first[sizeof err->remedy], arguments[sizeof err->remedy];
    const char *name = instance ? instance : "INSTANCE";
    va_list args;
    va_start(args, format);
    vsnprintf(arguments, sizeof arguments, format, args);
    va_end(args);
    snprintf(first, sizeof first, "%s", err->remedy);
    return error_hint(
        err,
        "%s%s canalctl seek %s %s, and then repair the copies with canalctl snapshot "
        "%s '*.*', or with canalctl verify --repair, which also removes deleted rows.",
        first, first[0] ? " Otherwise run" : "Run", name, arguments, name);
}

void remedy_name_instance(struct error *err, const char *instance)
{
    static const char word[] = " INSTANCE ";
    struct buf text = { 0 };
    const char *rest = err->remedy;
    for (const char *at; (at = strstr(rest, word)); rest = at + strlen(word))
        buf_printf(&text, "%.*s %s ", (int)(at - rest), rest, instance);
    buf_add_text(&text, rest);
    error_hint(err, "%s", buf_text(&text));
    buf_free(&text);
}
