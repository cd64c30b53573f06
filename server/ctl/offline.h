/* offline.h: an instance as canalctl sees it by itself, without the daemon. */
#pragma once

#include "admin/source_query.h"
#include "config/config.h"

/* Start with a zeroed one, and close it after a failure too. */
struct offline_instance {
    struct config *config;
    struct instance_settings *settings;
    const char *state_dir;
    struct state *state;
    struct state_row facts;
    struct source_query probe;
};

/* These return 0, or an exit code with err set. */

/* Reads the instance's settings. */
int offline_open(struct offline_instance *l, const char *conf_dir, const char *instance,
                 struct error *err);
/* Locks the state against a daemon, and reads the facts. Root first becomes the owner of the state
 * directory, for good, so that the daemon can open whatever is created there. Fails in a cluster,
 * where the state file does not count. */
int offline_lock(struct offline_instance *l, struct error *err);

void offline_unlock(struct offline_instance *l);
void offline_close(struct offline_instance *l);
