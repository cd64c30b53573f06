/* verify_repair.h: the requests of canalctl verify to the daemon: for its lag, and for repairs. */
#pragma once

#include "admin/control_protocol.h"
#include "ctl/verify_options.h"

/* The instance's object in canalctl status, or NULL if no daemon answers for it. The caller
 * releases it. */
json_t *repair_instance_status(const struct verify_options *o);
/* Waits until all that the source has logged so far is acknowledged, and then for --settle. Returns
 * false, having printed why, if the instance is paused or stopped, or --wait has run out. */
bool repair_wait_for_stream(const struct verify_options *o);

/* Stores the key of a difference for repair_resend, if it can be repaired. */
MUST_CHECK bool repair_add_key(const struct verify *v, const struct table_pair *p,
                               const struct verify_difference *d, struct error *err);
/* Has the daemon send the rows of the stored keys again. Prints any failure, and returns an exit
 * code. */
int repair_resend(const struct verify_options *o, struct verify *v);
