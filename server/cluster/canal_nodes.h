/* canal_nodes.h: the paths and the JSON that canal's servers and clients expect in ZooKeeper. */
#pragma once

#include "instance/leadership.h"
#include "protocol/buf.h"
#include "source/source.h"

#define CANAL_NODES_TOP "/otter"
#define CANAL_NODES_ROOT CANAL_NODES_TOP "/canal"
#define CANAL_NODES_SERVERS CANAL_NODES_ROOT "/cluster"
#define CANAL_NODES_DESTINATIONS CANAL_NODES_ROOT "/destinations"

/* The body of a destination's `running`. The caller frees it. */
char *canal_nodes_running(const char *address);
/* Sets address, to "?" if the body has none. Returns false if the body asks its owner to resign. */
bool canal_nodes_read_running(struct span body, char address[LEADERSHIP_ADDRESS_SIZE]);

/* Where an instance reads from. */
struct canal_nodes_origin {
    const struct source_ops *source;
    struct {
        char host[256];
        int64_t port;
    } master, standby;
};

struct canal_nodes_origin canal_nodes_origin(const struct instance_settings *settings);
/* A source's position as a cursor of canal's, which also holds all of its text. The caller frees
 * it. Returns NULL if the position is not that source's. */
char *canal_nodes_cursor(const struct canal_nodes_origin *origin, const char *position);
