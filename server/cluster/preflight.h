/* preflight.h: the part of `canalctl check` that asks ZooKeeper. It waits, and changes no node. */
#pragma once

#include "source/source.h"

/* Only in a build with ZooKeeper. */
void cluster_preflight(const struct server_settings *settings, const char *instance,
                       struct cancel *cancel, const struct check_report *report);
/* Sets *out to the instance's oldest cursor in canal's form, or to NULL if it has none. */
MUST_CHECK bool cluster_read_cursor(const struct server_settings *settings, const char *instance,
                                    struct cancel *cancel, struct canal_cursor **out,
                                    struct error *err);
