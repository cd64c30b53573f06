/* cursor_history.h: a copy of an instance's stored schema history, for `canalctl check`. */
#pragma once

#include "state/state.h"

/* Replaces *row with the instance's, and returns the history at its cursor, which the caller
 * frees. Returns NULL if the disk cannot be read. */
struct history *cursor_history_read(struct instance_state *in, struct state_row *row);
