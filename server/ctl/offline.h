/* offline.h: an instance as canalctl sees it by itself, without the daemon. */
#pragma once

#include "admin/source_query.h"
#include "config/config.h"

/* Start with a zeroed one, and close it after a failure too. */
struct local {
    struct config *config;
    struct instance_settings *settings;
    const char *state_dir;
    struct state *state;
    struct ledger_facts facts;
    struct probe probe;
};

/* These return 0, or an exit code with err set. */

/* Reads the instance's settings. */
int local_open(struct local *l, const char *conf_dir, const char *instance, struct error *err);
/* Locks the state against a daemon, and reads the facts. Root first becomes the owner of the state
 * directory, for good, so that the daemon can open whatever is created there. Fails in a cluster,
 * where the state file does not count. */
int local_lock(struct local *l, struct error *err);

void local_unlock(struct local *l);
void local_close(struct local *l);
