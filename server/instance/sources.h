/* sources.h: the list of sources. source_ops_of finds an instance's own. */
#pragma once

#include "source/source.h"

/* Ends with NULL. */
extern const struct source_ops *const sources[];
