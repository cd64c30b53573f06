/* To ignore case, PCRE2 visits each character of a range: 5 ms for all of Unicode. So a long filter
 * can take minutes to compile, and nothing interrupts that. Its check runs on a detached thread,
 * and is refused after a timeout: the instance's reader would need as long again. */
#include "instance/filter_check.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "schema/filter.h"

enum {
    SHORT_FILTER_BYTES = 128, /* hold at most 21 ranges, so they need no thread */
    MAX_THREADS = 4,
    TIMEOUT_SECONDS = 5,
};

struct filter_check {
    atomic_int refs;                 /* the caller's, and the thread's while it runs */
    struct filter_settings settings; /* the limits, and of a follower the lists that narrow it */
    char *text;
    int64_t deadline_ms;
    bool started;
    _Atomic enum filter_check_result result;
    struct error refusal;
};

static atomic_int thread_count;

struct filter_check *filter_check_new(const struct filter_settings *settings, const char *text)
{
    struct filter_check *check = xmalloc(sizeof *check);
    *check = (struct filter_check){ .refs = 1,
                                    .settings.max_length = settings->max_length,
                                    .settings.max_steps = settings->max_steps,
                                    .text = xstrdup(text),
                                    .deadline_ms = clock_ms() + TIMEOUT_SECONDS * INT64_C(1000) };
    if (settings->upstream_regex && text[0]) {
        check->settings.upstream_regex = xstrdup(settings->upstream_regex);
        check->settings.black_regex = xstrdup(settings->black_regex);
        check->settings.system_schemas = settings->system_schemas;
    }
    return check;
}

void filter_check_free(struct filter_check *check)
{
    if (!check || --check->refs > 0)
        return;
    free(check->settings.upstream_regex);
    free(check->settings.black_regex);
    free(check->text);
    free(check);
}

static void compile(struct filter_check *check)
{
    struct filter *filter = filter_new(&check->settings, check->text, &check->refusal);
    enum filter_check_result result = filter ? FILTER_CHECK_VALID : FILTER_CHECK_REFUSED;
    filter_free(filter);
    check->result = result;
}

static void *compile_on_thread(void *check)
{
    compile(check);
    filter_check_free(check);
    thread_count--;
    return NULL;
}

static bool is_short(const char *list)
{
    return !list || strlen(list) <= SHORT_FILTER_BYTES;
}

/* Returns false if no thread is free. */
static bool start(struct filter_check *check)
{
    if (is_short(check->text) && is_short(check->settings.upstream_regex) &&
        is_short(check->settings.black_regex)) {
        compile(check);
        return true;
    }
    pthread_t thread;
    check->refs++;
    if (++thread_count <= MAX_THREADS &&
        pthread_create(&thread, NULL, compile_on_thread, check) == 0) {
        pthread_detach(thread);
        return true;
    }
    thread_count--;
    check->refs--;
    return false;
}

enum filter_check_result filter_check_poll(struct filter_check *check, struct error *err)
{
    if (!check->started)
        check->started = start(check);
    enum filter_check_result result = check->result;
    if (result == FILTER_CHECK_REFUSED)
        *err = check->refusal;
    if (result != FILTER_CHECK_RUNNING || clock_ms() < check->deadline_ms)
        return result;
    error_set(err, "the filter was not compiled within %d seconds", TIMEOUT_SECONDS);
    error_hint(err, check->started ? "Write a wide range in [] as a property such as \\p{Han}."
                                   : "No thread was free for it. Try again later.");
    return FILTER_CHECK_REFUSED;
}
