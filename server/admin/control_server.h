/* control_server.h: the control socket, and the connections to it. Event loop only. */
#pragma once

#include "admin/control_protocol.h"

struct evbuffer;
struct event_base;
struct call;

/* serve gets each new call and its request, which lives as long as the call. Before it returns it
 * must end the call or listen to it. */
struct calls;
struct calls *calls_new(struct event_base *loop, const char *state_dir,
                        void (*serve)(void *arg, struct call *c, json_t *request), void *arg,
                        struct error *err);
/* Removes the socket. Every call is gone. */
void calls_free(struct calls *all);

enum call_event {
    CALL_CONFIRMED, /* the peer has said yes to what it was sent */
    CALL_DRAINED,   /* it has taken all that it was sent */
    CALL_GONE,      /* the call is being freed */
};

void call_listen(struct call *c, void (*notice)(void *arg, enum call_event event), void *arg);
/* Who is calling, for the log. */
const char *call_peer(const struct call *c);
struct evbuffer *call_output(struct call *c);
/* Takes message over. */
void call_send(struct call *c, json_t *message);

/* These send the last message. Afterwards c is not to be used, and nothing more is noticed. */
void call_finish(struct call *c, json_t *result);
/* status is canalctl's exit code. */
void call_fail(struct call *c, int status, const struct error *err);
