/* error.h: a failure with its cause and its remedy, passed up and logged once. */
#pragma once

#include <stdbool.h>

#include "protocol/attributes.h"

struct error {
    bool transient;   /* trying again may help */
    const char *code; /* a literal that canald-errors(7) explains, or NULL */
    char cause[1024]; /* lower case, no full stop */
    char remedy[512]; /* whole sentences, or empty */
};

/* Each of these replaces what err held and returns false, for `return error_set(...)`. */

/* A refusal: a wrong setting, request or input. */
PRINTF_LIKE(2) bool error_set(struct error *err, const char *format, ...);
/* A transient error, or one that can be fixed from outside. The instance tries again. */
PRINTF_LIKE(2) bool error_retry(struct error *err, const char *format, ...);
/* A fatal error of the instance, which then stops. */
PRINTF_LIKE(3) bool error_fatal(struct error *err, const char *code, const char *format, ...);

bool error_has_code(const struct error *err, const char *code);

/* These add to err, and return false too. */
PRINTF_LIKE(2) bool error_hint(struct error *err, const char *format, ...);
/* Puts "CONTEXT: " before the cause. */
PRINTF_LIKE(2) bool error_prefix(struct error *err, const char *format, ...);
