#include "base/worker.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "protocol/alloc.h"

struct worker {
    void (*run)(void *arg, struct stop *stop);
    void *arg;
    struct stop *parent, *stop;
    struct stop *returned; /* requested when run has */
    struct stop_hook hook;
    pthread_t thread;
};

static void *work(void *worker)
{
    struct worker *w = worker;
    w->run(w->arg, w->stop);
    stop_request(w->returned);
    return NULL;
}

static void pass_on_stop(void *stop)
{
    stop_request(stop);
}

static void free_worker(struct worker *w)
{
    stop_remove_hook(w->parent, &w->hook);
    stop_free(w->stop);
    stop_free(w->returned);
    free(w);
}

struct worker *worker_start(void (*run)(void *arg, struct stop *stop), void *arg,
                            struct stop *parent, struct error *err)
{
    struct worker *w = xmalloc(sizeof *w);
    *w = (struct worker){
        .run = run, .arg = arg, .parent = parent, .stop = stop_new(), .returned = stop_new()
    };
    w->hook = (struct stop_hook){ .wake = pass_on_stop, .arg = w->stop };
    stop_add_hook(parent, &w->hook);
    int failure = pthread_create(&w->thread, NULL, work, w);
    if (failure == 0)
        return w;
    free_worker(w);
    error_retry(err, "cannot start a thread: %s", strerror(failure));
    error_hint(err, "Raise the limit on tasks.");
    return NULL;
}

struct stop *worker_stop(const struct worker *w)
{
    return w->stop;
}

bool worker_wait(struct worker *w, int64_t ms)
{
    return stop_requested(w->returned) || (ms > 0 && !stop_sleep(w->returned, ms));
}

void worker_end(struct worker *w)
{
    stop_request(w->stop);
    pthread_join(w->thread, NULL);
    free_worker(w);
}
