/* password.h: the source's password, from wherever the settings say it is. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Replaces *password with what the file or the credential holds, if either is set. Messages call
 * their keys KEY.file and KEY.credential. */
MUST_CHECK bool password_fetch(const struct lookup *l, const char *key, const char *file,
                               const char *credential, char **password, struct error *err);
/* Sets v->settings.password to the clear text, never NULL: reads its file or credential, and
 * decrypts it if canal.instance.enableDruid is set. */
MUST_CHECK bool password_resolve(const struct lookup *l, struct instance_values *v,
                                 struct error *err);
