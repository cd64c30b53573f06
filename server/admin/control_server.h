/* control_server.h: the control socket, and the connections to it. Event loop only. */
#pragma once

#include "admin/control_protocol.h"

struct evbuffer;
struct event_base;
struct control_conn;

/* serve gets each new call and its request, which lives as long as the call. Before it returns it
 * must end the call or listen to it. */
struct control_server;
struct control_server *control_server_new(struct event_base *loop, const char *state_dir,
                                          void (*serve)(void *arg, struct control_conn *c,
                                                        json_t *request),
                                          void *arg, struct error *err);
/* Removes the socket. Every call is gone. */
void control_server_free(struct control_server *all);

enum control_event {
    CONTROL_CONFIRMED, /* the peer has said yes to what it was sent */
    CONTROL_DRAINED,   /* it has taken all that it was sent */
    CONTROL_GONE,      /* the call is being freed */
};

void control_conn_listen(struct control_conn *c,
                         void (*notice)(void *arg, enum control_event event), void *arg);
/* Who is calling, for the log. */
const char *control_conn_peer(const struct control_conn *c);
struct evbuffer *control_conn_output(struct control_conn *c);
/* Takes message over. */
void control_conn_send(struct control_conn *c, json_t *message);

/* These send the last message. Afterwards c is not to be used, and nothing more is noticed. */
void control_conn_finish(struct control_conn *c, json_t *result);
/* status is canalctl's exit code. */
void control_conn_fail(struct control_conn *c, int status, const struct error *err);
