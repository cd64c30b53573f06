/* admin.h: the operator's two ways into the daemon: the control socket, which canalctl talks to,
 * and the HTTP port with /metrics and /healthz. Event loop only. */
#pragma once

#include "admin/context.h"

struct admin;
/* Opens the control socket and the HTTP port. The state file must be locked, and the instances must
 * have been started. */
struct admin *admin_new(const struct admin_setup *setup, struct error *err);
/* Ends every command. Call it after the loop has ended and before registry_close. Returns false if
 * a thread is stuck in a library call; admin_free must then not be called. Both functions accept
 * NULL. */
bool admin_close(struct admin *a);
void admin_free(struct admin *a);
