/* backoff.h: the growing pause between two attempts to read a source. A zeroed one is new. */
#pragma once

#include "base/cancel.h"
#include "base/clock.h"
#include "protocol/attributes.h"

enum {
    BACKOFF_FIRST_MS = 100,
    BACKOFF_LAST_MS = 5000,
};

struct backoff {
    int64_t began_ms; /* of the attempt */
    int64_t pause_ms; /* after the last one */
};

static inline void backoff_begin_attempt(struct backoff *b)
{
    b->began_ms = clock_ms();
}

/* worked says that the attempt got as far as reading. */
static inline void backoff_sleep(struct backoff *b, bool worked, struct cancel *cancel)
{
    b->pause_ms = MIN(MAX(b->pause_ms * 2, BACKOFF_FIRST_MS), BACKOFF_LAST_MS);
    if (worked && clock_ms() - b->began_ms > b->pause_ms)
        b->pause_ms = BACKOFF_FIRST_MS;
    cancel_sleep(cancel, b->pause_ms);
}
