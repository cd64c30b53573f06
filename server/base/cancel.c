#include "base/cancel.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"

struct cancel {
    atomic_bool requested;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct cancel_hook *hooks;
};

struct cancel *cancel_new(void)
{
    struct cancel *cancel = xcalloc(1, sizeof *cancel);
    pthread_mutex_init(&cancel->lock, NULL);
    clock_cond_init(&cancel->changed);
    return cancel;
}

void cancel_free(struct cancel *cancel)
{
    if (!cancel)
        return;
    pthread_cond_destroy(&cancel->changed);
    pthread_mutex_destroy(&cancel->lock);
    free(cancel);
}

void cancel_request(struct cancel *cancel)
{
    pthread_mutex_lock(&cancel->lock);
    cancel->requested = true;
    for (struct cancel_hook *hook = cancel->hooks; hook; hook = hook->next)
        hook->wake(hook->arg);
    pthread_cond_broadcast(&cancel->changed);
    pthread_mutex_unlock(&cancel->lock);
}

void cancel_clear(struct cancel *cancel)
{
    cancel->requested = false;
}

bool cancel_requested(struct cancel *cancel)
{
    return cancel->requested;
}

bool cancel_sleep(struct cancel *cancel, int64_t ms)
{
    int64_t deadline = clock_ms() + ms;
    pthread_mutex_lock(&cancel->lock);
    while (!cancel->requested && clock_cond_wait(&cancel->changed, &cancel->lock, deadline))
        continue;
    pthread_mutex_unlock(&cancel->lock);
    return !cancel->requested;
}

void cancel_add_hook(struct cancel *cancel, struct cancel_hook *hook)
{
    pthread_mutex_lock(&cancel->lock);
    hook->next = cancel->hooks;
    cancel->hooks = hook;
    if (cancel->requested)
        hook->wake(hook->arg);
    pthread_mutex_unlock(&cancel->lock);
}

void cancel_remove_hook(struct cancel *cancel, struct cancel_hook *hook)
{
    pthread_mutex_lock(&cancel->lock);
    struct cancel_hook **link = &cancel->hooks;
    while (*link != hook)
        link = &(*link)->next;
    *link = hook->next;
    pthread_mutex_unlock(&cancel->lock);
}
