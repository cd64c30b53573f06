#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 4, 0))) static void
replace(struct error *err, bool transient, const char *code, const char *format, va_list args)
{
    struct error fresh = { .transient = transient, .code = code };
    vsnprintf(fresh.cause, sizeof fresh.cause, format, args); /* args may point into err */
    *err = fresh;
}

bool error_set(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    replace(err, false, NULL, format, args);
    va_end(args);
    return false;
}

bool error_retry(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    replace(err, true, NULL, format, args);
    va_end(args);
    return false;
}

bool error_fatal(struct error *err, const char *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    replace(err, false, code, format, args);
    va_end(args);
    return false;
}

bool error_has_code(const struct error *err, const char *code)
{
    return err->code && strcmp(err->code, code) == 0;
}

bool error_hint(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->remedy, sizeof err->remedy, format, args);
    va_end(args);
    return false;
}

bool error_prefix(struct error *err, const char *format, ...)
{
    char cause[sizeof err->cause];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    size_t used = strlen(cause);
    if (snprintf(cause + used, sizeof cause - used, ": %s", err->cause) >= 0)
        memcpy(err->cause, cause, sizeof cause);
    return false;
}
