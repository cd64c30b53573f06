/* listener.h: the port that canal clients connect to, and their connections. Event loop only. */
#pragma once

#include "instance/registry.h"

struct listener;
/* Binds the port. settings and fleet must outlive the listener. */
struct listener *listener_new(struct event_base *loop, const struct server_settings *settings,
                              struct registry *registry, struct error *err);
MUST_CHECK bool listener_open(struct listener *l, struct error *err);
/* From now on, only acknowledgements are taken. Returns whether any client is connected. */
bool listener_drain(struct listener *l);
void listener_free(struct listener *l);
