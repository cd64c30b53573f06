/* control_client.h: canalctl's connection to the daemon's control socket, for one command. A
 * function that fails returns false and sets status and error, which control_client_close
 * prints. */
#pragma once

#include "admin/control_protocol.h"

/* Zero it before the first call. */
struct control_client {
    int fd;
    bool open;
    bool absent; /* no daemon runs */
    int status;  /* the exit code for the failure */
    json_t *error;

    /* The last message: reply if it was JSON, and otherwise entries, which points into bytes. */
    json_t *reply;
    struct span entries;
    struct buf bytes;
};

/* Connects to the daemon that runs on conf_dir and sends request, which stays the caller's. */
MUST_CHECK bool control_client_open(struct control_client *c, const char *conf_dir,
                                    json_t *request);
/* Agrees to the seek that the daemon has proposed. */
MUST_CHECK bool control_client_confirm(struct control_client *c);
/* Waits for the next message. An error that the daemon sends is a failure. */
MUST_CHECK bool control_client_receive(struct control_client *c);
/* control_client_open and control_client_receive. */
MUST_CHECK bool control_client_ask(struct control_client *c, const char *conf_dir, json_t *request);

/* Closes c. Returns 0, or prints c->error and returns its exit code. */
int control_client_close(struct control_client *c);
/* Closes c and prints nothing. c can then be opened again. */
void control_client_drop(struct control_client *c);
