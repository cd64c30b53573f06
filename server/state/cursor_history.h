/* cursor_history.h: a copy of an instance's stored schema history, for `canalctl check`. */
#pragma once

#include "state/state.h"

/* Replaces *facts with the ledger's, and returns the history of their cursor, which the caller
 * frees. Returns NULL if the disk cannot be read. */
struct history *cursor_history_read(struct instance_state *l, struct state_summary *facts);
