/* request_metrics.h: counts clients' requests for the metrics. Event loop only. */
#pragma once

#include "instance/stats.h"
#include "protocol/frame.h"

/* What a request has been answered with. A zeroed one is no answer. */
struct reply_info {
    size_t bytes;
    enum frame_error error;
    bool empty;
};

int64_t request_metrics_now_us(void);
void request_metrics_count(struct request_stats *t, const struct request *r,
                           struct reply_info reply_info, int64_t began_us);
