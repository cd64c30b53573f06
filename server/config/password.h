/* password.h: the source's password, from wherever the settings say it is. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Replaces *password with what the file or the credential holds, if either is set. Their keys are
 * key.file and key.credential. */
MUST_CHECK bool password_fetch(const struct lookup *l, const char *key, const char *file,
                               const char *credential, char **password, struct error *err);
/* Leaves the password in clear, and not NULL, in v's settings. */
MUST_CHECK bool password_resolve(const struct lookup *l, struct instance_values *v,
                                 struct error *err);
