/* For builds with ThreadSanitizer, which knows nothing of C11's threads: one that librdkafka starts
 * would crash it, and that library's locks would go unseen. Here they become POSIX calls, whose
 * objects glibc lays out alike. */
#include <threads.h>

#ifdef __SANITIZE_THREAD__
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "protocol/alloc.h"

/* The library's own atomics are unseen too, since it is not instrumented. What it does is
 * therefore ignored, and so is OpenSSL, which uses the sockets that it opens and closes. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:librdkafka.so\ncalled_from_lib:libcrypto.so\ncalled_from_lib:libssl."
           "so\n"
           "deadlock:librdkafka.so\nrace:mtx_destroy\n"
           "mutex:librdkafka.so\n";
}

struct start {
    thrd_start_t function;
    void *arg;
};

static void *run(void *arg)
{
    struct start start = *(struct start *)arg;
    free(arg);
    return (void *)(intptr_t)start.function(start.arg);
}

static int result_of(int failure)
{
    return failure == 0 ? thrd_success : failure == ETIMEDOUT ? thrd_timedout : thrd_error;
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *arg)
{
    struct start *start = xmalloc(sizeof *start);
    *start = (struct start){ function, arg };
    return result_of(pthread_create(thread, NULL, run, start));
}

int thrd_join(thrd_t thread, int *result)
{
    void *value = NULL;
    int failure = pthread_join(thread, &value);
    if (result)
        *result = (int)(intptr_t)value;
    return result_of(failure);
}

int mtx_lock(mtx_t *lock)
{
    return result_of(pthread_mutex_lock((pthread_mutex_t *)lock));
}

int mtx_unlock(mtx_t *lock)
{
    return result_of(pthread_mutex_unlock((pthread_mutex_t *)lock));
}

void mtx_destroy(mtx_t *lock)
{
    pthread_mutex_destroy((pthread_mutex_t *)lock);
}

int cnd_wait(cnd_t *cond, mtx_t *lock)
{
    return result_of(pthread_cond_wait((pthread_cond_t *)cond, (pthread_mutex_t *)lock));
}

int cnd_timedwait(cnd_t *cond, mtx_t *lock, const struct timespec *until)
{
    return result_of(
        pthread_cond_timedwait((pthread_cond_t *)cond, (pthread_mutex_t *)lock, until));
}
#endif
