/* role.h: what an instance's place in a cluster means to its operator. Event loop only. */
#pragma once

#include "admin/control_protocol.h"
#include "instance/instance.h"

/* For the status: null outside a cluster. */
json_t *role_describe(const struct instance *i);
/* Whether this server may change the instance's ledger. */
MUST_CHECK bool role_require_leader(const struct instance *i, struct error *err);
/* Whether it still may, so that an order that has been given can be taken for stored. */
MUST_CHECK bool role_confirm_leader(const struct instance *i, struct error *err);
