/* cancel.h: how one thread asks another to give up what it is waiting for. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stop;
struct stop *stop_new(void);
void stop_free(struct stop *s);

/* The request stands until stop_clear. */
void stop_request(struct stop *s);
void stop_clear(struct stop *s);
/* Cheap enough to ask for each event. */
bool stop_requested(struct stop *s);
/* Returns false, as soon as it is made, if there is a request. */
bool stop_sleep(struct stop *s, int64_t ms);

/* Ends a wait of another kind: wake(arg) runs on the requesting thread, and must not block. */
struct stop_hook {
    void (*wake)(void *arg);
    void *arg;
    struct stop_hook *next;
};

/* hook stays the caller's. If a request stands already, wake is called at once. */
void stop_add_hook(struct stop *s, struct stop_hook *hook);
/* After this returns, wake is not running and will not be called. */
void stop_remove_hook(struct stop *s, struct stop_hook *hook);
