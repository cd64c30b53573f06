/* stats.h: the counters of an instance and its consumer, for status and metrics. Event loop only.
 */
#pragma once

#include <sys/queue.h>

#include "source/source.h"

enum request_stats_packet {
    REQUEST_STATS_SUBSCRIBE,
    REQUEST_STATS_UNSUBSCRIBE,
    REQUEST_STATS_GET, /* one that brought a batch */
    REQUEST_STATS_ACK,
    REQUEST_STATS_ROLLBACK,
    REQUEST_STATS_PACKETS,
};

enum {
    REQUEST_STATS_FIRST_ERROR = 400,
    REQUEST_STATS_ERRORS = 2,
    REQUEST_STATS_BUCKETS = 5,
};

/* The longest latency of each bucket. */
static const int64_t request_stats_bucket_us[REQUEST_STATS_BUCKETS] = { 2500, 10000, 25000, 100000,
                                                                        INT64_MAX };

/* Clients' requests, counted as canal counts them. */
struct request_stats {
    uint64_t packets[REQUEST_STATS_PACKETS], errors[REQUEST_STATS_ERRORS];
    uint64_t bytes, empty_batches;
    uint64_t latencies[REQUEST_STATS_BUCKETS], latency_us;
};

/* A connection, listed with the consumer that its last request was for. */
struct client_info {
    const char *peer;
    int16_t client;
    int64_t seen_ms; /* by clock_ms */
    LIST_ENTRY(client_info) link;
    bool listed;
};

static inline void client_info_unlink(struct client_info *client)
{
    if (client->listed)
        LIST_REMOVE(client, link);
    client->listed = false;
}

/* The last backlog query of the source. Times are by clock_ms, and 0 is never. */
struct backlog_status {
    int64_t queued_since_ms, running_since_ms;
    int64_t asked_ms; /* when the last query that has ended began */
    struct backlog result;
    /* Whether the source has the cursor or, if the change log goes on from that, its end. */
    bool finds_cursor, misses_cursor;
    char *failure;
};

/* What backlog queries have found after the position of a reader that is not reading. */
struct unread_status {
    uint64_t position_hash;
    int64_t bytes;       /* that were unread when oldest_ms was looked for */
    int64_t oldest_ms;   /* the time of the first change, or 0 if none has been found */
    int64_t empty_at_ms; /* by the wall clock: when there last was none; or 0 */
    int64_t retry_ms;    /* by clock_ms: after a search that failed */
    bool empty;          /* the last query found none */
};

struct consumer_stats {
    struct request_stats requests;
    LIST_HEAD(, client_info) clients;
    uint64_t seeks, skipping_seeks;
};

struct instance_stats {
    int64_t started_ms; /* of the reader, by the wall clock */
    struct backlog_status backlog;
    struct unread_status unread;
};
