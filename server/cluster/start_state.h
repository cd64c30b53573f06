/* start_state.h: which ledger a newly elected server goes on with: ZooKeeper's, or its own. */
#pragma once

#include "cluster/zk_state.h"
#include "state/state.h"

/* Makes found->ledger the whole ledger of the new term, and returns a phrase that says where it
 * came from. follows says that another server has been seen active. Changes nothing in local.
 * Waits for the disk, as does the next. */
const char *choose_start_state(struct instance_state *local, const char *meta_path,
                               struct zk_state_contents *found, bool follows, struct error *err);

/* Fails if the cluster began without a cursor while this server had one, in local or in canal's
 * meta.dat: the changes between the two were skipped. node is the vault's `first-start`, at path.
 */
MUST_CHECK bool validate_cluster_first_start(struct instance_state *local, const char *meta_path,
                                             const struct zk_node *node, const char *path,
                                             struct error *err);
