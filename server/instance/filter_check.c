/* To ignore case, PCRE2 visits each character of a range: 5 ms for all of Unicode. So a long filter
 * can take minutes to compile, and nothing interrupts that. Its check runs on a detached thread,
 * and is refused after a timeout: the instance's reader would need as long again. */
#include "instance/filter_check.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "schema/patterns.h"

enum {
    SHORT_FILTER_BYTES = 128, /* hold at most 21 ranges, so they need no thread */
    MAX_THREADS = 4,
    TIMEOUT_SECONDS = 5,
};

struct filter_check {
    atomic_int refs; /* the caller's, and the thread's while it runs */
    struct filter_settings limits;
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
                                    .limits.max_length = settings->max_length,
                                    .text = xstrdup(text),
                                    .deadline_ms = clock_ms() + TIMEOUT_SECONDS * INT64_C(1000) };
    return check;
}

void filter_check_free(struct filter_check *check)
{
    if (!check || --check->refs > 0)
        return;
    free(check->text);
    free(check);
}

static void compile(struct filter_check *check)
{
    struct patterns *patterns = patterns_new(check->text, &check->limits, &check->refusal);
    enum filter_check_result result = patterns ? FILTER_CHECK_VALID : FILTER_CHECK_REFUSED;
    patterns_free(patterns);
    check->result = result;
}

static void *compile_on_thread(void *check)
{
    compile(check);
    filter_check_free(check);
    thread_count--;
    return NULL;
}

/* Returns false if no thread is free. */
static bool start(struct filter_check *check)
{
    if (strlen(check->text) <= SHORT_FILTER_BYTES) {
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
