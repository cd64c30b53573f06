#include "output/canal/request_metrics.h"

#include <time.h>

int64_t meter_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void meter_count(struct traffic *t, const struct request *r, struct outcome outcome,
                 int64_t began_us)
{
    static const enum traffic_packet packets[] = {
        [REQUEST_UNSUPPORTED] = TRAFFIC_PACKETS,
        [REQUEST_LOGIN] = TRAFFIC_PACKETS,
        [REQUEST_SUBSCRIBE] = TRAFFIC_SUBSCRIBE,
        [REQUEST_UNSUBSCRIBE] = TRAFFIC_UNSUBSCRIBE,
        [REQUEST_GET] = TRAFFIC_GET,
        [REQUEST_ACK] = TRAFFIC_ACK,
        [REQUEST_ROLLBACK] = TRAFFIC_ROLLBACK,
    };
    if (outcome.error)
        t->errors[outcome.error - TRAFFIC_FIRST_ERROR]++;
    if (packets[r->type] == TRAFFIC_PACKETS || (r->type == REQUEST_ACK && r->batch_id == -1))
        return;
    if (outcome.empty)
        t->empty_batches++;
    else
        t->packets[packets[r->type]]++;
    t->bytes += outcome.bytes > 0 ? outcome.bytes : FRAME_LENGTH_SIZE;

    int64_t latency_us = meter_now_us() - began_us;
    size_t bucket = 0;
    while (latency_us > traffic_bucket_us[bucket])
        bucket++;
    t->latencies[bucket]++;
    t->latency_us += (uint64_t)latency_us;
}
