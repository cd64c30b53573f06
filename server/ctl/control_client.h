/* control_client.h: canalctl's connection to the daemon, for one command.
 * A call that fails returns false, and link_close then says why. */
#pragma once

#include "admin/control_protocol.h"

/* Start with a zeroed one. */
struct link {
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
MUST_CHECK bool link_open(struct link *l, const char *conf_dir, json_t *request);
MUST_CHECK bool link_confirm(struct link *l);
/* Waits for the next message. An error that the daemon sends is a failure. */
MUST_CHECK bool link_receive(struct link *l);
/* link_open and link_receive. */
MUST_CHECK bool link_ask(struct link *l, const char *conf_dir, json_t *request);

/* Returns 0, or reports the failure and returns its exit code. */
int link_close(struct link *l);
/* Closes it without a word. */
void link_drop(struct link *l);
