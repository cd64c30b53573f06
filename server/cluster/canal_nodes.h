/* canal_nodes.h: the paths and the JSON that canal's servers and clients expect in ZooKeeper. */
#pragma once

#include "instance/leadership.h"
#include "protocol/buf.h"

#define FORMS_TOP "/otter"
#define FORMS_ROOT FORMS_TOP "/canal"
#define FORMS_SERVERS FORMS_ROOT "/cluster"
#define FORMS_DESTINATIONS FORMS_ROOT "/destinations"

/* The body of a destination's `running`. The caller frees it. */
char *forms_running(const char *address);
/* Sets address, to "?" if the body has none. Returns false if the body asks its owner to resign. */
bool forms_read_running(struct span body, char address[SEAT_ADDRESS_SIZE]);

/* Where an instance reads from. */
struct forms_origin {
    enum source_kind kind;
    struct {
        char host[256];
        int64_t port;
    } master, standby;
};

struct forms_origin forms_origin(const struct instance_settings *settings);
/* A source's position as a cursor of canal's, which also holds all of its text. The caller frees
 * it. Returns NULL if the position is not that source's. */
char *forms_cursor(const struct forms_origin *origin, const char *position);
