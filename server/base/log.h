/* log.h: one line on standard error for each event. Any thread.
 *
 * Control characters and bytes that are not UTF-8 are escaped, so outside text can be passed as it
 * is. A message that keeps coming from one line of the code is counted instead of repeated. */
#pragma once

#include "base/error.h"

enum log_level {
    LOG_LEVEL_ERROR = 3, /* the numbers are syslog's */
    LOG_LEVEL_WARNING = 4,
    LOG_LEVEL_INFO = 6,
};

/* instance is NULL for what concerns the whole daemon. */
PRINTF_LIKE(3) void log_line(enum log_level level, const char *instance, const char *format, ...);
/* Logs "WHAT: cause. Remedy [code]". what may be NULL. */
void log_failure(enum log_level level, const char *instance, const char *what,
                 const struct error *err);
/* Warns "WHAT from PEER: REASON", where peer is HOST:PORT. Lines of one host and kind count as
 * repeats, since a peer chooses its port and may choose words of the reason. If kind is NULL, the
 * reason is its own kind. */
void log_peer(const char *what, const char *peer, const char *kind, const char *reason);
/* Drops whatever this thread logs from now on. */
void log_mute_thread(void);

#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
