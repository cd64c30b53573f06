/* config_watch.h: finds what has changed in the configuration directory. It waits for the disk. */
#pragma once

#include "instance/registry.h"

/* One thing for the event loop to do. */
struct change {
    enum {
        CHANGE_PUT,
        CHANGE_REMOVE,
        CHANGE_BROKEN,
        CHANGE_SERVER_GOOD
    } kind;
    char *name;                /* of the instance; NULL for canal.properties itself */
    struct instance_plan plan; /* CHANGE_PUT: its settings may be those that it runs with */
    struct error err;          /* CHANGE_BROKEN */
    struct buf keys; /* of canal.properties: a comma list of those that have been applied */
    struct change *next;
};

void change_free(struct change *c);

/* One thread at a time, which then owns config. */
struct scan;
struct scan *scan_new(struct config *config, struct state *state);
void scan_free(struct scan *s);
/* Returns the changes since the last call, in order. With `everything`, canal.properties and each
 * instance are read again even if their files look the same, since a password file may not. */
struct change *scan_run(struct scan *s, bool everything);
