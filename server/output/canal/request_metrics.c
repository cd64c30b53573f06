#include "output/canal/request_metrics.h"

#include <time.h>

int64_t request_metrics_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void request_metrics_count(struct request_stats *t, const struct request *r,
                           struct reply_info reply_info, int64_t began_us)
{
    static const enum request_stats_packet packets[] = {
        [REQUEST_UNSUPPORTED] = REQUEST_STATS_PACKETS,
        [REQUEST_LOGIN] = REQUEST_STATS_PACKETS,
        [REQUEST_SUBSCRIBE] = REQUEST_STATS_SUBSCRIBE,
        [REQUEST_UNSUBSCRIBE] = REQUEST_STATS_UNSUBSCRIBE,
        [REQUEST_GET] = REQUEST_STATS_GET,
        [REQUEST_ACK] = REQUEST_STATS_ACK,
        [REQUEST_ROLLBACK] = REQUEST_STATS_ROLLBACK,
    };
    if (reply_info.error)
        t->errors[reply_info.error - REQUEST_STATS_FIRST_ERROR]++;
    if (packets[r->type] == REQUEST_STATS_PACKETS || (r->type == REQUEST_ACK && r->batch_id == -1))
        return;
    if (reply_info.empty)
        t->empty_batches++;
    else
        t->packets[packets[r->type]]++;
    t->bytes += reply_info.bytes > 0 ? reply_info.bytes : FRAME_LENGTH_SIZE;

    int64_t latency_us = request_metrics_now_us() - began_us;
    size_t bucket = 0;
    while (latency_us > request_stats_bucket_us[bucket])
        bucket++;
    t->latencies[bucket]++;
    t->latency_us += (uint64_t)latency_us;
}
