/* values.h: moves values between text and the fields that the table of keys points at.
 * values is the struct that the key's table fills. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Fills k's field from the key called name, or else with the default. */
MUST_CHECK bool values_load_key(const struct lookup *l, const struct config_key *k,
                                const char *name, void *values, struct error *err);
bool values_same(const struct config_key *k, const void *a, const void *b);
/* Exchanges the values of k in a and b. k is a number, a boolean or a text. */
void values_swap(const struct config_key *k, void *a, void *b);

/* These take a table of keys, or NULL for none.
 * values starts zeroed, and needs values_free even after a failure. */
MUST_CHECK bool values_load(const struct lookup *l, const struct config_key *table, void *values,
                            struct error *err);
void values_free(const struct config_key *table, void *values);
/* For a follower, leaves out the keys that are its upstream's. */
void values_print(const struct config_key *table, const void *values, bool follower,
                  struct buf *out);

/* The values that k takes, between commas, or NULL if it has no such list. The caller frees it. */
char *values_choices(const struct config_key *k);

/* Whether text is a host name, or an IP address without brackets. */
bool values_is_host(const char *text);
