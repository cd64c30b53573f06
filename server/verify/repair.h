/* repair.h: what canalctl verify wants of the daemon: its lag, and repairs. */
#pragma once

#include "admin/control_protocol.h"
#include "verify/options.h"

/* The instance as canalctl status has it, or NULL if no daemon says. The caller releases it. */
json_t *verify_stream_status(const struct verify_options *o);
/* Waits until all that the source has logged so far is acknowledged, and then lets the copy settle.
 * Returns false, having said why, if the stream is known not to get there. */
bool verify_stream_catch_up(const struct verify_options *o);

/* Notes a difference's key for the next. */
MUST_CHECK bool verify_stream_note(const struct verify *v, const struct pair *p,
                                   const struct difference *d, struct error *err);
/* Has the daemon send the keys of each table again. Returns an exit code, having said what failed.
 */
int verify_stream_repair(const struct verify_options *o, struct verify *v);
