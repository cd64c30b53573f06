/* liveness.h: finds out that another server's process has died, long before its session expires.
 * One thread; nothing here waits.
 *
 * Until then ZooKeeper would send clients to a closed port, where old Java clients wait for ever.
 * A port that has accepted connections and now keeps refusing them has lost its process. Silence
 * proves nothing, and neither does a port that was never reached. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    LIVENESS_INTERVAL_MS = 400
};

struct liveness;
struct liveness *liveness_new(void);
void liveness_free(struct liveness *l);
/* Returns whether the process at address has died. Call it every LIVENESS_INTERVAL_MS: an address
 * is probed once in that time, however many ask. session tells one process at the address from the
 * next. A host name is not probed, since that could wait. */
bool liveness_is_dead(struct liveness *l, const char *address, int64_t session);
