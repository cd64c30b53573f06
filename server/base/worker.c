#include "base/worker.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/alloc.h"

struct worker {
    void (*run)(void *arg, struct cancel *cancel);
    void *arg;
    struct cancel *parent, *cancel;
    struct cancel *returned; /* requested when run has returned */
    struct cancel_hook hook;
    pthread_t thread;
};

static void *work(void *worker)
{
    struct worker *w = worker;
    w->run(w->arg, w->cancel);
    cancel_request(w->returned);
    return NULL;
}

static void forward_cancel(void *cancel)
{
    cancel_request(cancel);
}

static void free_worker(struct worker *w)
{
    if (w->parent)
        cancel_remove_hook(w->parent, &w->hook);
    cancel_free(w->cancel);
    cancel_free(w->returned);
    free(w);
}

struct worker *worker_start(void (*run)(void *arg, struct cancel *cancel), void *arg,
                            struct cancel *parent, struct error *err)
{
    struct worker *w = xmalloc(sizeof *w);
    *w = (struct worker){
        .run = run, .arg = arg, .parent = parent, .cancel = cancel_new(), .returned = cancel_new()
    };
    w->hook = (struct cancel_hook){ .wake = forward_cancel, .arg = w->cancel };
    if (parent)
        cancel_add_hook(parent, &w->hook);
    int failure = pthread_create(&w->thread, NULL, work, w);
    if (failure == 0)
        return w;
    free_worker(w);
    error_retry(err, "cannot start a thread: %s", strerror(failure));
    error_hint(err, "Raise the limit on tasks.");
    return NULL;
}

struct cancel *worker_cancel_token(const struct worker *w)
{
    return w->cancel;
}

bool worker_wait(struct worker *w, int64_t ms)
{
    return cancel_requested(w->returned) || (ms > 0 && !cancel_sleep(w->returned, ms));
}

void worker_end(struct worker *w)
{
    cancel_request(w->cancel);
    pthread_join(w->thread, NULL);
    free_worker(w);
}
