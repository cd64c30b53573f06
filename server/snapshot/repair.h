/* repair.h: turns the keys that an operator has given into keys to read again. */
#pragma once

#include "snapshot/task.h"

/* For a job whose order is a repair, and a scanner that is prepared for its table. */
MUST_CHECK bool repair_begin(struct job *j, const struct scan_ops *ops, struct scanner *scanner,
                             const struct scan_shape *shape, struct error *err);
