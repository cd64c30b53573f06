/* counter_source.h: the example source of canald-extending(7). */
#pragma once

#include "source/source.h"

extern const struct source_ops counter_source;

/* The number of the last transaction before position, or -1 if position is NULL or not a counter's.
 */
int64_t counter_position_count(const char *position);
