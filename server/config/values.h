/* values.h: moves values between text and the fields that the table of keys points at.
 * values is a struct server_values, instance_values or kafka_settings, as the scope says. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

/* Fills k's field from the key called name, or else with the default. */
MUST_CHECK bool values_load_key(const struct lookup *l, const struct config_key *k,
                                const char *name, void *values, struct error *err);
bool values_same(const struct config_key *k, const void *a, const void *b);
/* k is a number, a boolean or a text. */
void values_swap(const struct config_key *k, void *a, void *b);

/* values starts zeroed, and needs values_free even after a failure. */
MUST_CHECK bool values_load(const struct lookup *l, enum key_scope scope, void *values,
                            struct error *err);
void values_free(enum key_scope scope, void *values);
void values_print(enum key_scope scope, const void *values, struct buf *out);

/* A host name, or an IP address without brackets. */
bool values_is_host(const char *text);
