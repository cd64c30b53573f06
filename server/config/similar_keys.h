/* similar_keys.h: finds the known key that an unknown name was probably meant to be, and tells
 * whether ignoring that name would be unsafe. */
#pragma once

#include <stdbool.h>

/* The known key to suggest for name, or NULL if none is close. */
const char *key_nearest(const char *name);
/* The known key that differs from name only in case, separators and one letter, or NULL. */
const char *key_find_misspelt(const char *name);
/* Whether name differs from known by no more than its case and two letters, or three if long. */
bool key_is_typo(const char *name, const char *known);
/* Whether known is a key for TLS, a filter or a login, which does harm if it is ignored. */
bool key_is_for_safety(const char *known);
/* Whether an unknown name was probably meant as a key for TLS, a filter or a login. */
bool key_is_near_miss(const char *name);
/* Whether a part of name, between dots, starts with a word for TLS or SASL. */
bool key_mentions_tls(const char *name);
