/* cancel.h: a cancellation token, by which one thread asks another to stop waiting. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cancel;
struct cancel *cancel_new(void);
void cancel_free(struct cancel *cancel);

/* The request stands until cancel_clear. */
void cancel_request(struct cancel *cancel);
void cancel_clear(struct cancel *cancel);
/* Cheap enough to ask for each event. */
bool cancel_requested(struct cancel *cancel);
/* Sleeps for ms. Returns false, without further delay, if there is a request. */
bool cancel_sleep(struct cancel *cancel, int64_t ms);

/* Ends a wait of another kind: wake(arg) runs on the requesting thread, and must not block. */
struct cancel_hook {
    void (*wake)(void *arg);
    void *arg;
    struct cancel_hook *next;
};

/* hook stays the caller's. If a request stands already, wake is called at once. */
void cancel_add_hook(struct cancel *cancel, struct cancel_hook *hook);
/* After this returns, wake is not running and will not be called. */
void cancel_remove_hook(struct cancel *cancel, struct cancel_hook *hook);
