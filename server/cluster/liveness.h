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
    SENTRY_MS = 400
};

struct sentry;
struct sentry *sentry_new(void);
void sentry_free(struct sentry *s);
/* Call it every SENTRY_MS. However many ask, an address is tried once in that time. session tells
 * one process at the address from the next. A host name is not tried, since that could wait. */
bool sentry_finds_dead(struct sentry *s, const char *address, int64_t session);
