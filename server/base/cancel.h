/* cancel.h: how one thread asks another to give up what it is waiting for. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cancel;
struct cancel *cancel_new(void);
void cancel_free(struct cancel *s);

/* The request stands until cancel_clear. */
void cancel_request(struct cancel *s);
void cancel_clear(struct cancel *s);
/* Cheap enough to ask for each event. */
bool cancel_requested(struct cancel *s);
/* Returns false, as soon as it is made, if there is a request. */
bool cancel_sleep(struct cancel *s, int64_t ms);

/* Ends a wait of another kind: wake(arg) runs on the requesting thread, and must not block. */
struct cancel_hook {
    void (*wake)(void *arg);
    void *arg;
    struct cancel_hook *next;
};

/* hook stays the caller's. If a request stands already, wake is called at once. */
void cancel_add_hook(struct cancel *s, struct cancel_hook *hook);
/* After this returns, wake is not running and will not be called. */
void cancel_remove_hook(struct cancel *s, struct cancel_hook *hook);
