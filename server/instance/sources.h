/* sources.h: the list of sources. source_ops_of finds an instance's own. */
#pragma once

#include "source/source.h"

/* Ends with NULL. The order is that of the choices in messages, and of the keys in --check. */
extern const struct source_ops *const sources[];
