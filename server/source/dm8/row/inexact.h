/* inexact.h: values whose text in the redo may differ from what the table stores.
 *
 * Builds up to 2024 round floats to six decimals, the build of 2022 drops the fraction of TIME WITH
 * TIME ZONE, and all give TIMESTAMP WITH LOCAL TIME ZONE in the writer's zone without naming it.
 * build is as in struct dm8_session. */
#pragma once

#include "source/dm8/row/redo.h"

/* Whether that build is expected to write inexact values for column c. */
bool dm8_inexact_column(const struct column *c, uint32_t build);
/* Whether `logged`, a value of column c from the redo, may differ from the stored one. */
bool dm8_inexact_value(const struct column *c, const struct entry_value *logged, uint32_t build);
/* Sets redo->unlogged for each inexact value of the after image. The value keeps its text. */
void dm8_inexact_set_unlogged(struct dm8_redo *redo, const struct dm8_table *t, uint32_t build);
/* Whether `read`, selected from the table, can be the value that the redo gave inexactly as
 * `logged`, rather than a later value. A float that the redo lacks is an infinity or a NaN. */
bool dm8_inexact_fits(const struct column *c, const struct entry_value *logged,
                      const struct entry_value *read);
