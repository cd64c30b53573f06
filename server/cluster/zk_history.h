/* zk_history.h: a schema history in ZooKeeper, whose nodes and transactions hold a megabyte at
 * most.
 *
 * The history is a list of changes (base/write_batch.h), cut into numbered nodes, each compressed.
 * A node is never changed, and counts only once a range that includes it has been stored with the
 * cursor. So any amount can be written first, and takes effect in one small step. */
#pragma once

#include "cluster/zk.h"

struct zk_history_range {
    uint64_t first, end;
};

struct zk_history {
    const struct zk_fence *fence;
    const char *path; /* of the nodes' parent */
    struct zk_history_range range;
    uint64_t bytes;                  /* in the range, as far as this process wrote it */
    uint64_t base_nodes, base_bytes; /* of its beginning, which has each record once */
};

/* Appends each record of the range once. A node that is missing or damaged is an error that is
 * not transient. */
MUST_CHECK bool zk_history_read(const struct zk_history *zh, struct buf *records,
                                struct error *err);
/* These write nodes after the range, and move the range only in zh. */
MUST_CHECK bool zk_history_replace(struct zk_history *zh, struct span records, struct error *err);
/* Writes the history anew if it has come to consist mostly of what later changes undo. */
MUST_CHECK bool zk_history_append(struct zk_history *zh, struct span changes, struct error *err);
/* Removes the nodes outside the range. */
MUST_CHECK bool zk_history_prune(const struct zk_history *zh, struct error *err);
