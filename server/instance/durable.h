/* durable.h: reports to an instance's source which position is safely stored (source_ops.durable).
 * Event loop only.
 *
 * The cursor is usually written without a sync, and to ZooKeeper a little later. So a timer asks
 * for a synced write whenever the cursor has moved, and reports the cursor once that write is
 * confirmed. With followers, "the cursor" is the earliest of all. */
#pragma once

#include "instance/consumer.h"

struct durable;

/* Returns NULL for a follower, and if the source has no `durable`, so that it causes no syncs. The
 * arguments must outlive the result. */
struct durable *durable_new(struct event_base *loop, struct consumer *consumer,
                            struct reader *reader, struct changelog *log);
/* d may be NULL. */
void durable_free(struct durable *d);
