/* control_server.h: the control socket, and the connections to it. Event loop only. */
#pragma once

#include "admin/control_protocol.h"

struct evbuffer;
struct event_base;
struct control_conn;

struct control_server;
/* serve gets each new connection and its request, which lives as long as the connection. Before
 * serve returns, it must call control_conn_finish, control_conn_fail or control_conn_listen. */
struct control_server *control_server_new(struct event_base *loop, const char *state_dir,
                                          void (*serve)(void *arg, struct control_conn *c,
                                                        json_t *request),
                                          void *arg, struct error *err);
/* Closes every connection, with CONTROL_GONE, and removes the socket. */
void control_server_free(struct control_server *server);

enum control_event {
    CONTROL_CONFIRMED, /* canalctl has confirmed what it was sent */
    CONTROL_DRAINED,   /* all output has been written to the socket */
    CONTROL_GONE,      /* the connection is being freed */
};

void control_conn_listen(struct control_conn *c,
                         void (*on_event)(void *arg, enum control_event event), void *arg);
/* The peer's uid and pid, for the log. */
const char *control_conn_peer(const struct control_conn *c);
struct evbuffer *control_conn_output(struct control_conn *c);
/* Sends message, and frees it. */
void control_conn_send(struct control_conn *c, json_t *message);

/* These send the last message. Afterwards c must not be used, and on_event is not called again. */
void control_conn_finish(struct control_conn *c, json_t *result);
/* status is canalctl's exit code. */
void control_conn_fail(struct control_conn *c, int status, const struct error *err);
