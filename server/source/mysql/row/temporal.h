/* temporal.h: converts dates and times, in every form that MySQL or MariaDB has stored, to text. */
#pragma once

#include "base/timezone.h"
#include "protocol/buf.h"

enum mysql_temporal_kind {
    MYSQL_TEMPORAL_DATE,
    MYSQL_TEMPORAL_TIME,
    MYSQL_TEMPORAL_DATETIME,
    MYSQL_TEMPORAL_TIMESTAMP,
};

struct mysql_temporal_type {
    enum mysql_temporal_kind kind;
    uint8_t decimals;
    bool old; /* as stored before MySQL 5.6, or with decimals as MariaDB 5.3 stored it */
};

enum {
    MYSQL_TEMPORAL_MAX_DECIMALS = 6,
    MYSQL_TEMPORAL_MAX_TEXT = 32,
};

size_t mysql_temporal_size(struct mysql_temporal_type type);

/* The functions below write at to, which has room for MYSQL_TEMPORAL_MAX_TEXT bytes. They return
 * the end of the text, or NULL if the value is invalid. */

/* A column's value. zone is for TIMESTAMP. */
uint8_t *mysql_temporal_write(uint8_t *to, struct span stored, struct mysql_temporal_type type,
                              struct time_zone *zone);
/* A value in the 64-bit form that JSON documents hold, in which a TIMESTAMP is a DATETIME. */
uint8_t *mysql_temporal_write_packed(uint8_t *to, int64_t packed, struct mysql_temporal_type type);
