/* temporal.h: dates and times in every form that a server has stored them, to text. */
#pragma once

#include "base/timezone.h"
#include "protocol/buf.h"

enum temporal_kind {
    TEMPORAL_DATE,
    TEMPORAL_TIME,
    TEMPORAL_DATETIME,
    TEMPORAL_TIMESTAMP,
};

struct temporal_shape {
    enum temporal_kind kind;
    uint8_t decimals;
    bool old; /* as stored before MySQL 5.6, or with decimals as MariaDB 5.3 stored it */
};

enum {
    TEMPORAL_MAX_DECIMALS = 6,
    TEMPORAL_MAX_TEXT = 32,
};

size_t temporal_size(struct temporal_shape shape);

/* These return the end of the text, or NULL if the value is none that a server would store. */

/* A column's value. zone is for TIMESTAMP. */
uint8_t *temporal_write(uint8_t *to, struct span stored, struct temporal_shape shape,
                        struct zone *zone);
/* A value in the 64-bit form that JSON documents hold, in which a TIMESTAMP is a DATETIME. */
uint8_t *temporal_write_packed(uint8_t *to, int64_t packed, struct temporal_shape shape);
