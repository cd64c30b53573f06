/* verify_repair.h: what canalctl verify wants of the daemon: its lag, and repairs. */
#pragma once

#include "admin/control_protocol.h"
#include "ctl/verify_options.h"

/* The instance as canalctl status has it, or NULL if no daemon says. The caller releases it. */
json_t *repair_instance_status(const struct verify_options *o);
/* Waits until all that the source has logged so far is acknowledged, and then lets the copy settle.
 * Returns false, having said why, if the stream is known not to get there. */
bool repair_wait_for_stream(const struct verify_options *o);

/* Notes a difference's key for the next. */
MUST_CHECK bool repair_add_key(const struct verify *v, const struct table_pair *p,
                               const struct verify_difference *d, struct error *err);
/* Has the daemon send the keys of each table again. Returns an exit code, having said what failed.
 */
int repair_resend(const struct verify_options *o, struct verify *v);
