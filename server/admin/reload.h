/* reload.h: keeps the instances in step with the configuration directory. Event loop only.
 *
 * The files are read on a thread of its own, at each auto scan interval and on request. An instance
 * whose settings are as before is not touched, and a broken edit leaves it as it was. */
#pragma once

#include <sys/queue.h>

#include "instance/registry.h"

struct reload;
/* Starts all instances or none: if a file is invalid, it logs each error and returns NULL.
 * Afterwards only the reload may use config, except for the server settings that need a restart. */
struct reload *reload_start(struct config *config, const struct instance_env *env,
                            struct registry *registry);
void reload_free(struct reload *r);

/* What a reload did about canal.properties or an instance. */
struct reload_result {
    const char *instance; /* NULL for canal.properties */
    enum reload_action {
        RELOAD_UNCHANGED,
        RELOAD_CHANGED, /* canal.properties */
        RELOAD_ADDED,
        RELOAD_RESTARTED, /* without keys, because it had stopped */
        RELOAD_REMOVED,
        RELOAD_REFUSED,
    } action;
    const char *keys;          /* a comma list of the keys whose new values are in force */
    const struct error *error; /* for RELOAD_REFUSED, else NULL */
};

/* Gets the results of the first reload that reads the files after reload_request. The observer is
 * detached before done is called. */
struct reload_observer {
    void (*result)(void *arg, const struct reload_result *result);
    void (*done)(void *arg);
    void *arg;

    uint64_t request; /* from here on, private to reload.c */
    LIST_ENTRY(reload_observer) link;
};

/* Reads everything again, and tells the service manager when that is done. observer may be NULL. */
void reload_request(struct reload *r, struct reload_observer *observer);
/* Stops the calls to observer. The reload continues. */
void reload_detach(struct reload_observer *observer);

/* Calls visit for each edit that is not in force. instance is NULL for canal.properties, and need
 * not be running. */
void reload_problems(const struct reload *r,
                     void (*visit)(void *arg, const char *instance, const struct error *err),
                     void *arg);
