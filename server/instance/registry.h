/* registry.h: the daemon's instances, by name. Event loop only, but for instance_config_load. */
#pragma once

#include "config/config.h"
#include "instance/group.h"

/* Reads an instance's files, canal's meta.dat included, which may be damaged only if the state has
 * a cursor already. Waits for the disk. */
MUST_CHECK bool instance_config_load(const struct config *config, const char *name,
                                     struct state *state, struct instance_config *out,
                                     struct error *err);
void instance_config_free(struct instance_config *config);

struct registry;
struct registry *registry_new(const struct instance_env *env);
/* Retires every instance. Returns false if a thread has not ended within timeout_ms; the registry
 * and what it uses must then be left as they are. */
bool registry_close(struct registry *r, int64_t timeout_ms);
void registry_free(struct registry *r);

/* Starts an instance, replacing any with the same name. Takes over what config holds. */
void registry_put(struct registry *r, struct instance_config config);
/* Replaces an instance by one with the same configuration. */
void registry_renew(struct registry *r, const char *name);
void registry_remove(struct registry *r, const char *name);

/* NULL if there is none. The result may be freed whenever the event loop runs, so keep the name
 * rather than the pointer. */
struct instance *registry_find(const struct registry *r, const char *name);
struct consumer *registry_find_consumer(const struct registry *r, const char *name);
/* The result lives as long as the registry. */
struct group *registry_group(struct registry *r, const struct instance *i);
size_t registry_count(const struct registry *r);
/* In the order of their names. */
struct instance *registry_at(const struct registry *r, size_t index);
/* Whether consumer_ready is true of every consumer. */
bool registry_ready(const struct registry *r);
/* Calls consumer_abandon for every consumer. */
void registry_abandon(struct registry *r, const void *owner);
/* The counters of requests that named no known instance. */
struct request_stats *registry_unmatched_requests(struct registry *r);
