/* cluster.h: failover through ZooKeeper, as canald-cluster(7) describes it. Event loop only.
 *
 * A thread of this module holds the session, stands for election for each instance, and copies to
 * ZooKeeper what the state writes of the instances that it has won. */
#pragma once

#include "instance/registry.h"

struct cluster;

#ifdef WITH_ZOOKEEPER

/* Sets instance_env->election_ops. Call it before anything else uses the state. */
struct cluster *cluster_new(const struct server_settings *settings,
                            struct instance_env *instance_env, struct error *err);
/* Begins the elections, for the registry that was made with that instance_env. */
MUST_CHECK bool cluster_start(struct cluster *c, struct registry *registry, struct error *err);
/* After state_finish: stores the last cursors, and ends the session. Returns false if the thread
 * is stuck in a library call; c must then be left as it is. Both of these take NULL. */
bool cluster_close(struct cluster *c);
/* After registry_free. */
void cluster_free(struct cluster *c);

#else /* The settings are refused, so there is never a cluster. */

static inline struct cluster *cluster_new(const struct server_settings *settings,
                                          struct instance_env *instance_env, struct error *err)
{
    (void)settings;
    (void)instance_env;
    error_set(err, "this canald was built without ZooKeeper");
    return NULL;
}

static inline bool cluster_start(struct cluster *c, struct registry *registry, struct error *err)
{
    (void)registry;
    (void)err;
    return !c;
}

static inline bool cluster_close(struct cluster *c)
{
    return !c;
}

static inline void cluster_free(struct cluster *c)
{
    (void)c;
}

#endif
