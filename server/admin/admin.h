/* admin.h: what an operator reaches the daemon by: the control socket that canalctl talks to, and
 * the metrics port. Event loop only. */
#pragma once

#include "admin/context.h"

struct admin;
/* Opens both. The state's lock must be held, and the instances must have been started. */
struct admin *admin_new(const struct admin_setup *setup, struct error *err);
/* After the loop has ended and before registry_close: ends every command. Returns false if a thread
 * is stuck in a library call; a must then be left as it is. Both of these take NULL. */
bool admin_close(struct admin *a);
void admin_free(struct admin *a);
