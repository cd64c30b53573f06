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
    struct cancel *s = xcalloc(1, sizeof *s);
    pthread_mutex_init(&s->lock, NULL);
    clock_cond_init(&s->changed);
    return s;
}

void cancel_free(struct cancel *s)
{
    if (!s)
        return;
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

void cancel_request(struct cancel *s)
{
    pthread_mutex_lock(&s->lock);
    s->requested = true;
    for (struct cancel_hook *hook = s->hooks; hook; hook = hook->next)
        hook->wake(hook->arg);
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

void cancel_clear(struct cancel *s)
{
    s->requested = false;
}

bool cancel_requested(struct cancel *s)
{
    return s->requested;
}

bool cancel_sleep(struct cancel *s, int64_t ms)
{
    int64_t deadline = clock_ms() + ms;
    pthread_mutex_lock(&s->lock);
    while (!s->requested && clock_cond_wait(&s->changed, &s->lock, deadline))
        continue;
    pthread_mutex_unlock(&s->lock);
    return !s->requested;
}

void cancel_add_hook(struct cancel *s, struct cancel_hook *hook)
{
    pthread_mutex_lock(&s->lock);
    hook->next = s->hooks;
    s->hooks = hook;
    if (s->requested)
        hook->wake(hook->arg);
    pthread_mutex_unlock(&s->lock);
}

void cancel_remove_hook(struct cancel *s, struct cancel_hook *hook)
{
    pthread_mutex_lock(&s->lock);
    struct cancel_hook **link = &s->hooks;
    while (*link != hook)
        link = &(*link)->next;
    *link = hook->next;
    pthread_mutex_unlock(&s->lock);
}
