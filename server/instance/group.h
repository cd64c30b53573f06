/* group.h: an instance and its followers, and what they share: the change log, its writer and the
 * shared reader. Event loop only. Nothing here waits.
 *
 * The shared reader runs while the instance has followers or no output, and while its only consumer
 * does not keep up. Otherwise the instance's own reader has the source to itself. */
#pragma once

#include "instance/instance.h"

struct group;
/* name is the instance's, and settings are any member's. env must outlive the group. */
struct group *group_new(const struct instance_env *env, const char *name,
                        const struct instance_settings *settings);
/* For a group without members. Asks its threads to end, and returns whether they have. The change
 * log's writer is the last: it waits until readers_ended is set. */
bool group_close(struct group *g, bool readers_ended);
void group_free(struct group *g);

/* Call it before a member with those settings is made: its reader then waits for group_update. */
void group_prepare(struct group *g, const struct instance_settings *settings);
/* i is the instance, or one of its followers. These take effect with group_update. */
void group_add(struct group *g, struct instance *i);
void group_remove(struct group *g, struct instance *i);
/* Starts or stops the threads, as the members need them now. Call it a few times a second.
 * Returns false if it is an idle instance without followers, which needs that less often. */
bool group_update(struct group *g);
/* Has a shared reader that is failing try again at once. */
void group_retry(struct group *g);
/* After an override of i's table definitions: the shared reader starts again from i's. */
void group_adopt_history(struct group *g, struct instance *i);

struct shared_reader *group_shared_reader(const struct group *g);

/* For canalctl while no daemon runs: a destination's change log, only to be read. */
struct changelog *group_open_changelog(const char *state_dir,
                                       const struct instance_settings *settings);
