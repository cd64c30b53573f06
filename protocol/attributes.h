/* attributes.h: what declarations tell the compiler, and the macros that every file may use. */
#pragma once

#include <sys/param.h> /* MIN and MAX, which evaluate an argument twice */

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
