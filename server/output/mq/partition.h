/* partition.h: finds each row's partition, and rewrites an UPDATE so that every partition's
 * consumer can keep a right copy of its rows. Each e is from view_entry, and has rows. */
#pragma once

#include "output/mq/routes.h"
#include "protocol/entry.h"

/* It is a fatal error if e's images lack a column that the route hashes. */
MUST_CHECK bool mq_check_hash_columns(const struct entry *e, const struct route *route,
                                      struct error *err);
/* Whether e is a snapshot's DELETE, which has only the key, and the route hashes other columns. */
bool mq_needs_all_partitions(const struct entry *e, const struct route *route);
/* Whether the table's rows may be on several partitions. row is one of them, or empty. */
bool mq_spreads_table(const struct route *route, struct span row);
/* The partition of one of e's rows. Sets *rekeyed if the route hashes columns and the row is an
 * UPDATE of one of those or of a key column. */
int32_t mq_row_partition(const struct entry *e, const struct route *route, struct span row,
                         bool *rekeyed);

/* Appends entries that take the place of the UPDATE e: after images are completed as in update.h,
 * and a rekeyed row becomes a DELETE and an INSERT. It is a fatal error if a row moves
 * to another partition and the log lacks some of its columns. */
MUST_CHECK bool mq_rewrite_update(const struct entry *e, const struct route *route,
                                  struct buf *entries, struct error *err);
