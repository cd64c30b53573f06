/* server.h: the life of a session, and the faults that can befall it. */
#pragma once

#include "store.h"

struct login {
    const char *server, *port, *user, *password;
    bool admin;
};

/* s starts zeroed. server_disconnect is due whether or not this fails. */
void server_connect(struct session *s, const struct login *login);
void server_disconnect(struct session *s);

/* Opens every call: reloads the settings, and hangs or fails if they say so. call is a statement's
 * text, or the word CONNECT or FETCH. */
void server_enter(struct session *s, const char *call);
void server_lose(struct session *s);
/* Obeys HANG_ON, as it stood at the last server_enter. */
void server_hang_if_told(struct session *s, const char *call);
