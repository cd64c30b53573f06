/* config_watch.h: finds what has changed in the configuration directory. It waits for the disk. */
#pragma once

#include "instance/registry.h"

/* One thing for the event loop to do. */
struct config_change {
    enum {
        CONFIG_CHANGE_PUT,
        CONFIG_CHANGE_REMOVE,
        CONFIG_CHANGE_BROKEN,
        CONFIG_CHANGE_SERVER_GOOD
    } kind;
    char *name; /* of the instance; NULL for canal.properties itself */
    struct instance_config
        plan;         /* CONFIG_CHANGE_PUT: its settings may be those that it runs with */
    struct error err; /* CONFIG_CHANGE_BROKEN */
    struct buf keys;  /* of canal.properties: a comma list of those that have been applied */
    struct config_change *next;
};

void config_change_free(struct config_change *c);

/* One thread at a time, which then owns config. */
struct config_watch;
struct config_watch *config_watch_new(struct config *config, struct state *state);
void config_watch_free(struct config_watch *s);
/* Returns the changes since the last call, in order. With `everything`, canal.properties and each
 * instance are read again even if their files look the same, since a password file may not. */
struct config_change *config_watch_poll(struct config_watch *s, bool everything);
