/* acl.h: what a server with a login leaves open to canal's cluster clients, which have none.
 *
 * A client lists D/cluster, reads D/running, and creates and deletes D/1001/running. Everything
 * else is private. But whoever may delete D/1001/running may delete the nodes beside it, and then
 * create a cursor or filter of their own. ZooKeeper deletes no node that has a child, so with a
 * login D/1001/cursor and D/1001/filter always exist, empty if need be, and each has one.
 *
 * To close a node is to give it the ACL of acl_access. Without a login these functions do nothing.
 * destination is the path of a D. */
#pragma once

#include "cluster/zk.h"

/* For zk_setup. */
enum zk_access acl_access(const char *path);

/* Makes a destination that does not exist, with the node D/1001, which the clients cannot make. */
MUST_CHECK bool acl_make_destination(struct zk *z, const char *destination, struct error *err);
/* Closes the nodes of a destination for which this session has been elected. A server without the
 * login must not be shut out while it is the active one, so nobody else may do that. */
MUST_CHECK bool acl_close_destination(struct zk *z, const char *destination, struct error *err);
/* After acl_close_destination: closes the nodes that all destinations share, and the destinations
 * that no server is registered for. */
MUST_CHECK bool acl_close_rest(struct zk *z, struct error *err);
