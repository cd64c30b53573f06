/* unknown_keys.h: what becomes of the keys that fill no setting. */
#pragma once

#include "config/lookup.h"

/* Refuses the keys of canal's that could change what is delivered. Warns of those that could not,
 * all in one line, and of unknown and misplaced keys, unless they are meant for TLS, a filter or a
 * login: these it refuses too. layer is one of l's. */
MUST_CHECK bool unknown_keys_validate(const struct lookup *l, const struct properties *layer,
                                      struct error *err);
