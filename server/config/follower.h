/* follower.h: the rules for canald.upstream, and for what a follower's file may hold. */
#pragma once

#include "config/lookup.h"

#define FOLLOWER_KEY "canald.upstream"

/* Sets *upstream, which the caller frees, to the name of l's upstream, or to NULL if l is not a
 * follower's. Fails if the key is set outside the instance's file, or cannot name an upstream. */
MUST_CHECK bool follower_find_upstream(const struct lookup *l, char **upstream, struct error *err);
/* Fails if the upstream is a follower too, or if l's file has a key that is the upstream's.
 * l->upstream is set, and has read its file. */
MUST_CHECK bool follower_validate(const struct lookup *l, struct error *err);
