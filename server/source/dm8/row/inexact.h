/* inexact.h: values that the log holds, but not as they are stored.
 *
 * Builds up to 2024 round floats to six decimals, the build of 2022 drops the fraction of TIME WITH
 * TIME ZONE, and all give TIMESTAMP WITH LOCAL TIME ZONE in the writer's zone without naming it.
 * build is as in struct dm8_session. */
#pragma once

#include "source/dm8/row/redo.h"

/* Whether that build is to be expected to log the column's values so. */
bool dm8_inexact_column(const struct column *c, uint32_t build);
/* Whether this value from the log may differ from the stored one. */
bool dm8_inexact_value(const struct column *c, const struct entry_value *logged, uint32_t build);
/* Makes a gap of each such value of the after image, which keeps its text. */
void dm8_inexact_set_unlogged(struct dm8_redo *redo, const struct dm8_table *t, uint32_t build);
/* Whether what has been read back can be the value that was logged so, and not a later one.
 * A float that is absent from the log is an infinity or a NaN. */
bool dm8_inexact_fits(const struct column *c, const struct entry_value *logged,
                      const struct entry_value *read);
