#include "base/cancel.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"

struct stop {
    atomic_bool requested;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct stop_hook *hooks;
};

struct stop *stop_new(void)
{
    struct stop *s = xcalloc(1, sizeof *s);
    pthread_mutex_init(&s->lock, NULL);
    clock_cond_init(&s->changed);
    return s;
}

void stop_free(struct stop *s)
{
    if (!s)
        return;
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

void stop_request(struct stop *s)
{
    pthread_mutex_lock(&s->lock);
    s->requested = true;
    for (struct stop_hook *hook = s->hooks; hook; hook = hook->next)
        hook->wake(hook->arg);
    pthread_cond_broadcast(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

void stop_clear(struct stop *s)
{
    s->requested = false;
}

bool stop_requested(struct stop *s)
{
    return s->requested;
}

bool stop_sleep(struct stop *s, int64_t ms)
{
    int64_t deadline = clock_ms() + ms;
    pthread_mutex_lock(&s->lock);
    while (!s->requested && clock_cond_wait(&s->changed, &s->lock, deadline))
        continue;
    pthread_mutex_unlock(&s->lock);
    return !s->requested;
}

void stop_add_hook(struct stop *s, struct stop_hook *hook)
{
    pthread_mutex_lock(&s->lock);
    hook->next = s->hooks;
    s->hooks = hook;
    if (s->requested)
        hook->wake(hook->arg);
    pthread_mutex_unlock(&s->lock);
}

void stop_remove_hook(struct stop *s, struct stop_hook *hook)
{
    pthread_mutex_lock(&s->lock);
    struct stop_hook **link = &s->hooks;
    while (*link != hook)
        link = &(*link)->next;
    *link = hook->next;
    pthread_mutex_unlock(&s->lock);
}
