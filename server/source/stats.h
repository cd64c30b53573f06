/* stats.h: a running source's state and counters, for the status and the metrics. The reader thread
 * writes them, and any thread reads. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct source_stats {
    atomic_bool streaming;  /* connected and reading; cleared by the instance when run returns */
    atomic_bool connected;  /* a login has succeeded; cleared by whoever reads it */
    atomic_bool on_standby; /* reading from standby.address */
    atomic_bool idle;       /* between transactions, in a wait that may last seconds */
    atomic_uint_fast64_t received_bytes;
    atomic_int_fast64_t contact_ms; /* clock_wall_ms() when the source last sent anything */
    /* Everything that the source logged before this time has been read: the time of the newest
     * event, or the present when the source says that it has nothing more. */
    atomic_int_fast64_t read_until_ms;
    /* Set while read_until_ms is out of date because no change after the position has been read
     * yet. The oldest unread change is then looked up, as for a reader that is not running. */
    atomic_bool before_first_change;
    /* At the last poll: for how long the source had had changes that it could not hand out yet, or
     * 0. */
    atomic_int_fast64_t unarchived_ms;
    atomic_uint_fast64_t skips;        /* rows events or gaps skipped at an operator's request */
    atomic_uint_fast64_t statements;   /* changes logged as statements, without their rows */
    atomic_uint_fast64_t held;         /* transactions open or prepared, and not yet delivered */
    atomic_int_fast64_t held_since_ms; /* when the oldest of them began, or 0 */
};
