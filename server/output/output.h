/* output.h: a consumer inside the daemon, which takes the place of an instance's clients.
 * It uses the instance as they do. Event loop only. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct instance;
struct outlet;

struct outlet_status {
    uint64_t waiting_messages, waiting_bytes; /* sent or to be sent, and not confirmed */
    int64_t waiting_ms;                       /* without the oldest being confirmed */
    uint64_t confirmed_messages, confirmed_bytes, errors;
    bool blocked;         /* messages wait because of failure */
    struct error failure; /* its cause is empty if there has been a confirmation since */
};

struct outlet_ops {
    struct outlet *(*open)(struct instance *i);
    /* Once the loop has ended: waits for what is on its way, until that time by clock_ms. */
    void (*drain)(struct outlet *o, int64_t deadline_ms);
    /* Acknowledges what has arrived, and gives the rest up. */
    void (*close)(struct outlet *o);
    bool (*ended)(struct outlet *o);
    void (*free)(struct outlet *o);
    void (*status)(struct outlet *o, struct outlet_status *out);
};
