#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/utf8.h"

/* The same text is shown a few times a minute, and texts of one format a few hundred times. */
enum {
    PERIOD_MS = 60 * 1000,
    SAME_TEXT_BURST = 5,
    SAME_FORMAT_BURST = 300,
    REPEAT_SLOTS = 256,
    TEXT_BYTES = 4096,
};

struct log_repeats {
    uint64_t key;
    int64_t since_ms;
    unsigned shown, hidden;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_repeats by_text[REPEAT_SLOTS], by_format[REPEAT_SLOTS];
static _Thread_local bool muted;

/* Returns whether a line with that key may be shown. Adds to *hidden how many were suppressed since
 * the last one shown. */
static bool may_show(struct log_repeats *slots, uint64_t key, unsigned burst, unsigned *hidden)
{
    struct log_repeats *m = &slots[key % REPEAT_SLOTS];
    int64_t now = clock_ms();
    if (m->key != key || now - m->since_ms >= PERIOD_MS) {
        *hidden += m->key == key ? m->hidden : 0;
        *m = (struct log_repeats){ .key = key, .since_ms = now };
    }
    if (m->shown == burst) {
        m->hidden++;
        return false;
    }
    m->shown++;
    return true;
}

/* The journal adds its own time, and takes the level from a prefix. */
static bool writing_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat st;
    if (!stream || fstat(STDERR_FILENO, &st) != 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    return strcmp(stream, ours) == 0;
}

static void add_prefix(struct buf *line, enum log_level level)
{
    if (writing_to_journal()) {
        buf_printf(line, "<%d>", (int)level);
    } else {
        int64_t now = clock_wall_ms();
        time_t seconds = (time_t)(now / 1000);
        struct tm tm;
        char text[32];
        strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &tm));
        buf_printf(line, "%s.%03dZ ", text, (int)(now % 1000));
    }
    buf_add_text(line, level == LOG_LEVEL_ERROR     ? "error "
                       : level == LOG_LEVEL_WARNING ? "warning "
                                                    : "info ");
}

void log_mute_thread(void)
{
    muted = true;
}

static void write_limited(enum log_level level, const char *text, uint64_t text_key,
                          uint64_t format_key)
{
    if (muted)
        return;
    unsigned hidden = 0;
    pthread_mutex_lock(&lock);
    bool shown = may_show(by_text, text_key, SAME_TEXT_BURST, &hidden) &&
                 may_show(by_format, format_key, SAME_FORMAT_BURST, &hidden);
    pthread_mutex_unlock(&lock);
    if (!shown)
        return;

    struct buf line = { 0 };
    add_prefix(&line, level);
    utf8_add_printable(&line, span_of(text));
    if (hidden > 0)
        buf_printf(&line, " (%u more like this were not shown)", hidden);
    buf_add_byte(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
    buf_free(&line);
}

void log_line(enum log_level level, const char *instance, const char *format, ...)
{
    char text[TEXT_BYTES];
    int used = instance ? snprintf(text, sizeof text, "[%.255s] ", instance) : 0;
    uint64_t format_key =
        map_hash((struct span){ (uint8_t *)text, (size_t)used }) ^ map_hash(span_of(format));
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, sizeof text - (size_t)used, format, args);
    va_end(args);
    write_limited(level, text, map_hash(span_of(text)), format_key);
}

void log_peer(const char *what, const char *peer, const char *kind, const char *reason)
{
    char text[TEXT_BYTES];
    const char *port = strrchr(peer, ':');
    struct span host = { (const uint8_t *)peer, port ? (size_t)(port - peer) : strlen(peer) };
    uint64_t kind_key = map_hash(span_of(kind ? kind : reason));
    snprintf(text, sizeof text, "%s from %s: %s", what, peer, reason);
    write_limited(LOG_LEVEL_WARNING, text, kind_key ^ map_hash(host), map_hash(span_of(what)));
}

void log_failure(enum log_level level, const char *instance, const char *what,
                 const struct error *err)
{
    char code[64] = "";
    if (err->code)
        snprintf(code, sizeof code, " [%s]", err->code);
    log_line(level, instance, "%s%s%s%s%s%s", what ? what : "", what ? ": " : "", err->cause,
             err->remedy[0] ? ". " : "", err->remedy, code);
}
