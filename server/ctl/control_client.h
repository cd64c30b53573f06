/* control_client.h: canalctl's connection to the daemon, for one command.
 * A call that fails returns false, and control_client_close then says why. */
#pragma once

#include "admin/control_protocol.h"

/* Start with a zeroed one. */
struct control_client {
    int fd;
    bool open;
    bool absent; /* no daemon runs */
    int status;  /* the exit code for the failure */
    json_t *error;

    /* The last message is one of these. */
    json_t *reply;
    struct span entries;
    struct buf bytes;
};

/* Connects and sends the request, which stays the caller's. */
MUST_CHECK bool control_client_open(struct control_client *l, const char *conf_dir,
                                    json_t *request);
MUST_CHECK bool control_client_confirm(struct control_client *l);
/* Waits for the next message. An error that the daemon sends is a failure. */
MUST_CHECK bool control_client_receive(struct control_client *l);
/* control_client_open and control_client_receive. */
MUST_CHECK bool control_client_ask(struct control_client *l, const char *conf_dir, json_t *request);

/* Returns 0, or reports the failure and returns its exit code. */
int control_client_close(struct control_client *l);
/* Closes it without a word. */
void control_client_drop(struct control_client *l);
