/* stats.h: what is kept with an instance for its operator alone. Event loop only. */
#pragma once

#include <sys/queue.h>

#include "source/source.h"

enum traffic_packet {
    TRAFFIC_SUBSCRIBE,
    TRAFFIC_UNSUBSCRIBE,
    TRAFFIC_GET, /* one that brought a batch */
    TRAFFIC_ACK,
    TRAFFIC_ROLLBACK,
    TRAFFIC_PACKETS,
};

enum {
    TRAFFIC_FIRST_ERROR = 400,
    TRAFFIC_ERRORS = 2,
    TRAFFIC_BUCKETS = 5,
};

/* The longest latency of each bucket. */
static const int64_t traffic_bucket_us[TRAFFIC_BUCKETS] = { 2500, 10000, 25000, 100000, INT64_MAX };

/* Clients' requests, counted as canal counts them. */
struct traffic {
    uint64_t packets[TRAFFIC_PACKETS], errors[TRAFFIC_ERRORS];
    uint64_t bytes, empty_batches;
    uint64_t latencies[TRAFFIC_BUCKETS], latency_us;
};

/* A connection, listed with the instance that its last request was for. */
struct visitor {
    const char *peer;
    int16_t client;
    int64_t seen_ms; /* by clock_ms */
    LIST_ENTRY(visitor) link;
    bool listed;
};

static inline void visitor_leave(struct visitor *v)
{
    if (v->listed)
        LIST_REMOVE(v, link);
    v->listed = false;
}

/* The last survey of the source's log. Times are by clock_ms, and 0 is never. */
struct survey_note {
    int64_t queued_since_ms, running_since_ms;
    int64_t asked_ms; /* when the one that has ended began */
    struct survey result;
    bool misses_cursor;
    char *failure;
};

/* What the surveys have found after the position of a reader that is not reading. */
struct unread_note {
    uint64_t position_hash;
    int64_t bytes;       /* that were unread when oldest_ms was looked for */
    int64_t oldest_ms;   /* the time of the first change, or 0 if none has been found */
    int64_t empty_at_ms; /* by the wall clock: when there last was none; or 0 */
    int64_t retry_ms;    /* by clock_ms: after a search that failed */
    bool empty;          /* the last survey found none */
};

struct notes {
    int64_t started_ms; /* of the reader, by the wall clock */
    struct traffic traffic;
    LIST_HEAD(, visitor) visitors;
    uint64_t seeks, skipping_seeks;
    struct survey_note survey;
    struct unread_note unread;
};
