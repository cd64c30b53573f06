/* unknown_keys.h: reports the keys that fill no setting, and likely mistakes in values. */
#pragma once

#include "config/lookup.h"

/* Validates each line of layer, which is one of l's.
 * - A key of canal's that canald lacks is refused if it could change what is delivered. The others
 *   are listed in one warning.
 * - An unknown or misplaced key gets a warning. It is refused if it seems meant for TLS,
 *   a filter or a login.
 * - A likely mistake in a value gets a warning, or is refused if the key excludes data. */
MUST_CHECK bool unknown_keys_validate(const struct lookup *l, const struct properties *layer,
                                      struct error *err);
