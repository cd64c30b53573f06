/* module.h: how a source, an output or another part of canald brings its own settings.
 *
 * A module has a table of keys, a struct that the keys fill, and checks of its own. config.c
 * allocates that struct zeroed, fills it, prints it for --check, compares it on a reload and frees
 * it. The hooks get the struct as `own`. Any hook may be NULL. */
#pragma once

#include "config/keys.h"
#include "config/lookup.h"

enum config_module_kind {
    /* A value of canald.source. Its keys are read for every instance, so that a wrong value is
     * always refused. */
    CONFIG_SOURCE,
    /* A value of canald.output. Its keys are read only for the instances that have that output. */
    CONFIG_OUTPUT,
    CONFIG_INSTANCE, /* applies to every instance */
    CONFIG_SERVER,   /* its keys are read once, from canal.properties */
};

struct config_module {
    enum config_module_kind kind;
    const char *name;              /* of a source or an output: the value that chooses it */
    const struct config_key *keys; /* ends with { 0 }; NULL if there are none */
    size_t size;                   /* of the struct that the keys fill */
    bool not_server_mode;          /* an output that canal.serverMode cannot choose */

    /* These run after all keys are read. They refuse wrong values, warn of suspicious ones, and
     * fill in derived ones. validate_server is for CONFIG_SERVER, and with own NULL for
     * the output of canal.serverMode. */
    bool (*validate_server)(const struct lookup *l, struct server_settings *server, void *own,
                            struct error *err);
    bool (*validate_instance)(const struct lookup *l, const struct server_settings *server,
                              struct instance_settings *instance, void *own, struct error *err);
    /* Runs for a follower, after this module's validate_instance. */
    bool (*merge_upstream)(const struct lookup *l, struct instance_settings *follower,
                           const struct instance_settings *upstream, struct error *err);
    /* Runs instead of validate_instance for a source that is not the instance's. */
    bool (*validate_unused)(const struct lookup *l, const void *own, struct error *err);

    /* These are for the members of own that validate_* fills, and that no key points at. */
    void (*print_extra)(const void *own, struct buf *out);
    /* The name to report if those members differ between a and b, or NULL. */
    const char *(*changed_extra)(const void *a, const void *b);
    void (*free_extra)(void *own);
};

/* Call this for every module before the first config_load, while there is one thread. Modules are
 * validated and printed in the order of these calls. */
void config_add_module(const struct config_module *module);

size_t config_module_count(void);
const struct config_module *config_module_at(size_t index);
/* NULL if no module of that kind has the name, in whatever case. */
const struct config_module *config_module_find(enum config_module_kind kind, const char *name);
