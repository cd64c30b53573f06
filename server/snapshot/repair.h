/* repair.h: turns the keys that an operator has given into keys to read again. */
#pragma once

#include "snapshot/task.h"

/* For a job whose order is a repair, and a scanner that is prepared for its table. */
MUST_CHECK bool snapshot_repair_begin(struct snapshot_task *j, const struct table_reader_ops *ops,
                                      struct table_reader *scanner,
                                      const struct table_reader_info *shape, struct error *err);
