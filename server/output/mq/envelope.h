/* envelope.h: what a message has beside its value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mq_envelope {
    const char *topic;
    int32_t partition;
    const char *const *headers; /* NULL, or names and values in turn and then NULL */
    bool reducible; /* smaller messages would do: it has several rows, or text that may be left out
                     */
};
