/* registry.h: the daemon's instances, by name. Event loop only, but for fleet_plan. */
#pragma once

#include "config/config.h"
#include "instance/instance.h"
#include "instance/subscribers.h"

/* Reads an instance's files, canal's meta.dat included, which may be damaged only if the state has
 * a cursor already. Waits for the disk. */
MUST_CHECK bool fleet_plan(const struct config *config, const char *name, struct state *state,
                           struct instance_plan *out, struct error *err);
void fleet_plan_free(struct instance_plan *plan);

struct fleet;
struct fleet *fleet_new(const struct instance_home *home);
/* Retires every instance. Returns false if a reader has not ended within that time; the fleet and
 * what it uses must then be left as they are. */
bool fleet_close(struct fleet *f, int64_t patience_ms);
void fleet_free(struct fleet *f);

/* Starts an instance, in the place of one with the same name. Takes over what plan holds. */
void fleet_put(struct fleet *f, struct instance_plan plan);
/* Replaces an instance by one with the same plan. */
void fleet_renew(struct fleet *f, const char *name);
void fleet_remove(struct fleet *f, const char *name);

/* An instance may go whenever the loop runs, so keep its name rather than the pointer. */
struct instance *fleet_find(const struct fleet *f, const char *name);
size_t fleet_count(const struct fleet *f);
/* In the order of their names. */
struct instance *fleet_at(const struct fleet *f, size_t index);
bool fleet_settled(const struct fleet *f);
struct subscribers *fleet_subscribers(struct fleet *f);
/* The requests that were for no instance. */
struct traffic *fleet_stray_traffic(struct fleet *f);
