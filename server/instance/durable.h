/* durable.h: reports to an instance's source which position is safely stored (source_ops.durable).
 * Event loop only.
 *
 * The cursor is usually written without a sync, and to ZooKeeper a little later. So a timer asks
 * for a synced write whenever the cursor has moved, and reports the cursor once that write is
 * confirmed. */
#pragma once

#include "instance/consumer.h"

struct durable;

/* Returns NULL if the source has no `durable`, so that it causes no syncs. consumer and reader must
 * outlive the result. */
struct durable *durable_new(struct event_base *loop, struct consumer *consumer,
                            struct reader *reader);
/* d may be NULL. */
void durable_free(struct durable *d);
