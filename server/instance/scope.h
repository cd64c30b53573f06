/* scope.h: the text that says which entries a reader gives under its settings: which tables,
 * statements and columns, and values in which form. It is stored with each sequence of the change
 * log, so that a consumer replays only records that have all that it wants. Any thread. */
#pragma once

#include "config/settings.h"

/* client_filter is as for filter_new. The caller frees the result. */
char *scope_new(const struct instance_settings *settings, const char *client_filter, bool routing);
/* Whether filtering the entries of `scope` is certain to give those of `wanted`. */
bool scope_covers(const char *scope, const char *wanted);
/* Whether the two have the same field filters. */
bool scope_has_same_columns(const char *scope, const char *wanted);
