/* output.h: a consumer inside the daemon, which takes the place of an instance's clients.
 * It uses the instance as they do. Event loop only. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct instance;
struct output;

struct output_status {
    uint64_t waiting_messages, waiting_bytes; /* sent or to be sent, and not confirmed */
    int64_t waiting_ms;                       /* without the oldest being confirmed */
    uint64_t confirmed_messages, confirmed_bytes, errors;
    bool blocked;         /* messages wait because of failure */
    struct error failure; /* its cause is empty if there has been a confirmation since */
};

struct output_ops {
    struct output *(*open)(struct instance *i);
    /* Once the loop has ended: waits for what is on its way, until that time by clock_ms. */
    void (*drain)(struct output *o, int64_t deadline_ms);
    /* Acknowledges what has arrived, and gives the rest up. */
    void (*close)(struct output *o);
    bool (*ended)(struct output *o);
    void (*free)(struct output *o);
    void (*status)(struct output *o, struct output_status *out);
};
