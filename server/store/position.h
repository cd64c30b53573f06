/* position.h: the order of a source's positions, which are otherwise opaque text. */
#pragma once

#include <stdbool.h>

/* How a first position compares with a second. */
enum position_order {
    POSITION_BEFORE,
    POSITION_SAME,
    POSITION_AFTER,
    POSITION_INCOMPARABLE, /* of different or diverged logs, or not a position at all */
};

static inline bool position_is_reached(enum position_order order)
{
    return order == POSITION_SAME || order == POSITION_AFTER;
}
