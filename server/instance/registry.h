/* registry.h: the daemon's instances, by name. Event loop only, but for instance_config_load. */
#pragma once

#include "config/config.h"
#include "instance/instance.h"
#include "instance/subscribers.h"

/* Reads an instance's files, canal's meta.dat included, which may be damaged only if the state has
 * a cursor already. Waits for the disk. */
MUST_CHECK bool instance_config_load(const struct config *config, const char *name,
                                     struct state *state, struct instance_config *out,
                                     struct error *err);
void instance_config_free(struct instance_config *plan);

struct registry;
struct registry *registry_new(const struct instance_env *env);
/* Retires every instance. Returns false if a reader has not ended within that time; the fleet and
 * what it uses must then be left as they are. */
bool registry_close(struct registry *f, int64_t patience_ms);
void registry_free(struct registry *f);

/* Starts an instance, in the place of one with the same name. Takes over what plan holds. */
void registry_put(struct registry *f, struct instance_config plan);
/* Replaces an instance by one with the same plan. */
void registry_renew(struct registry *f, const char *name);
void registry_remove(struct registry *f, const char *name);

/* An instance may go whenever the loop runs, so keep its name rather than the pointer. */
struct instance *registry_find(const struct registry *f, const char *name);
size_t registry_count(const struct registry *f);
/* In the order of their names. */
struct instance *registry_at(const struct registry *f, size_t index);
bool registry_ready(const struct registry *f);
struct subscribers *registry_subscribers(struct registry *f);
/* The requests that were for no instance. */
struct request_stats *registry_unmatched_requests(struct registry *f);
