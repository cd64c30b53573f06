/* offline.h: an instance's settings and stored state, read by canalctl itself for the commands that
 * work without the daemon. */
#pragma once

#include "admin/source_query.h"
#include "config/config.h"

/* Zero it before offline_open, and call offline_close after a failure too. */
struct offline_instance {
    struct config *config;
    struct instance_settings *settings;
    const char *state_dir;
    struct state *state;
    struct state_row stored;
    struct source_query query;
};

/* These return 0, or an exit code with err set. */

/* Reads the instance's settings. */
int offline_open(struct offline_instance *o, const char *conf_dir, const char *instance,
                 struct error *err);
/* Opens and locks the state file, so that no daemon can start, and reads the instance's row. A
 * process of root first becomes the owner of the state directory, for good, so that the daemon can
 * open whatever is created there. Fails in a cluster, where the cursor is kept in ZooKeeper. */
int offline_lock(struct offline_instance *o, struct error *err);

void offline_unlock(struct offline_instance *o);
void offline_close(struct offline_instance *o);
